/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Writes files durably, with their directory entries. */

#include "agent/store/state-file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

int state_file_sync_directory(const char *path) {
        g_autofree char *directory = g_path_get_dirname(path);

        int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        int r = fd < 0 || fsync(fd) < 0 ? -errno : 0;
        if (fd >= 0)
                (void) close(fd);
        return r;
}

int state_file_write(const char *path, const char *text, Error *error) {
        g_autofree char *directory = g_path_get_dirname(path);
        g_autoptr(GError) cause = NULL;

        (void) g_mkdir_with_parents(directory, 0700);
        if (!g_file_set_contents_full(path,
                                      text,
                                      -1,
                                      G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                      0600,
                                      &cause))
                return error_set(error, -EIO, "%s.", cause->message);

        int r = state_file_sync_directory(path);
        return r < 0 ? error_set(error, r, "Cannot write %s: %s.", path, g_strerror(-r)) : 0;
}
