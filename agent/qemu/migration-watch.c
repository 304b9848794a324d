/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Notices early that a live migration has succeeded, by polling the VM's log. */

#include "agent/qemu/migration-watch.h"

#include <sys/stat.h>

#include "agent/qemu/qemu-log.h"
#include "agent/qemu/qemu-process.h"
#include "base/alloc.h"

/* Only root may read the log, or have inotify watch it. A look at its size takes a few microseconds. */
#define POLL_USEC (2 * USEC_PER_MSEC)

bool migration_watch(virConnectPtr connection,
                     const VmManifest *manifest,
                     uint64_t log_bytes,
                     const atomic_bool *stop) {
        _cleanup_free_ char *path = qemu_log_path(manifest->name);
        QemuProcess process = { 0 };
        struct stat status = { 0 };

        /* Some distributions hide even the size. There the sign is that QEMU begins to exit. */
        bool visible = stat(path, &status) >= 0;
        if (!visible && qemu_process_find(manifest->vm_id, manifest->name, &process) < 0)
                return false;

        for (off_t size = status.st_size; !*stop; g_usleep(POLL_USEC)) {
                if (visible ? stat(path, &status) < 0 || status.st_size == size
                            : !qemu_process_is_exiting(process.pid))
                        continue;

                LogHistory history = qemu_log_read(connection, manifest->name, log_bytes, 0);
                if (history.stop != STOP_UNKNOWN || !visible)
                        return qemu_log_shows_migrated(history);
                size = status.st_size;
        }
        return false;
}
