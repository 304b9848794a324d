/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps the XML of a moving VM's snapshots and checkpoints in the state directory. */

#include "agent/store/snapshot-files.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "agent/store/state-file.h"
#include "base/alloc.h"
#include "base/record.h"

char *snapshot_files_directory(const char *state_directory, const char *vm_id, uint64_t move_id) {
        return xasprintf("%s/snapshots/%s-%016" PRIx64, strempty(state_directory), vm_id, move_id);
}

char *snapshot_file_path(const char *directory, const GPtrArray *snapshots, size_t index) {
        const Snapshot *snapshot = snapshots->pdata[index];

        return xasprintf("%s/%05zu-%s%s.xml",
                         directory,
                         index + 1,
                         snapshot->current ? "current-" : "",
                         snapshot_noun(snapshot));
}

int snapshot_files_write(const char *directory, const GPtrArray *snapshots, Error *error) {
        g_autofree char *parent = g_path_get_dirname(directory);

        LIST_FOREACH(const Snapshot, snapshot, snapshots) {
                _cleanup_free_ char *path = snapshot_file_path(directory, snapshots, snapshot_index);

                int r = state_file_write(path, snapshot->xml, error);
                if (r < 0)
                        return r;
        }

        int r = state_file_sync_directory(directory);
        if (r >= 0)
                r = state_file_sync_directory(parent);
        return r < 0 ? error_set(error, r, "Cannot write %s: %s.", directory, g_strerror(-r)) : 0;
}

int snapshot_files_remove(const char *directory, Error *error) {
        g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);

        for (const char *name; entries && (name = g_dir_read_name(entries));) {
                g_autofree char *path = g_build_filename(directory, name, NULL);

                (void) unlink(path);
        }

        int r = rmdir(directory) < 0 ? -errno : state_file_sync_directory(directory);
        return r < 0 && r != -ENOENT
                       ? error_set(error, r, "Cannot remove %s: %s.", directory, g_strerror(-r))
                       : 0;
}
