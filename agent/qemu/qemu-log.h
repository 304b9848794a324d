/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* libvirt forgets a transient VM when it ends, and why any VM ended when it is restarted itself. But it
 * leaves lines in the log of the VM's QEMU, which are the only lasting record of what was done to the VM. */

#include <libvirt/libvirt.h>

#include "policy/records/task.h"

/* All zero if the log can't be read, or has been rotated. */
typedef struct LogHistory {
        unsigned starts;
        unsigned migrations; /* that began to send */
        StopCause stop;      /* of the last process */
} LogHistory;

/* Lines from before `since_usec`, on the real-time clock, are skipped. A size is the better bookmark, since
 * the clock may be set. */
LogHistory qemu_log_parse(const char *log, usec_t since_usec);
LogHistory
qemu_log_read(virConnectPtr connection, const char *vm_name, uint64_t skip_bytes, usec_t since_usec);
/* 0 if there is no log. */
uint64_t qemu_log_size(virConnectPtr connection, const char *vm_name);

char *qemu_log_path(const char *vm_name);

/* Whether one migration began, and libvirt has irrevocably decided that it succeeded. */
static inline bool qemu_log_shows_migrated(LogHistory history) {
        return history.stop == STOP_MIGRATED && history.migrations == 1 && history.starts == 0;
}
