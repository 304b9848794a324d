/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps a small file for each VM that names its latest move, by which a database that was restored from a
 * backup is noticed. */

#include "agent/store/move-mark.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/store/state-file.h"
#include "base/alloc.h"
#include "hooks/guard.h"

#define GROUP "Move"

char *move_marks_directory(const char *state_directory) {
        return xasprintf("%s/moves", strempty(state_directory));
}

static char *mark_path(const char *state_directory, const char *vm_id, bool incoming, bool retired) {
        _cleanup_free_ char *directory = move_marks_directory(state_directory);

        return xasprintf("%s/%s%s",
                         directory,
                         vm_id,
                         incoming  ? ".arriving"
                         : retired ? ".left"
                                   : LEAVING_SUFFIX);
}

/* A full disk has no room for a new file, but a mark that exists can still be changed in place. It is
 * smaller than a sector, so a crash can't tear it. */
static int write_file(const char *path, GKeyFile *file, Error *error) {
        gsize length;
        g_autofree char *text = g_key_file_to_data(file, &length, NULL);

        int r = state_file_write(path, text, error);
        int fd = r < 0 ? open(path, O_WRONLY | O_CLOEXEC) : -1;
        if (fd < 0)
                return r;

        if (write(fd, text, length) == (ssize_t) length && ftruncate(fd, (off_t) length) == 0 &&
            fsync(fd) == 0)
                r = 0;
        (void) close(fd);
        return r;
}

static bool read_file(const char *path, uint64_t move_id, MoveMark *ret) {
        g_autoptr(GKeyFile) file = g_key_file_new();

        if (!g_key_file_load_from_file(file, path, G_KEY_FILE_NONE, NULL) ||
            g_key_file_get_uint64(file, GROUP, "Id", NULL) != move_id)
                return false;

        g_autofree char *passwords = g_key_file_get_string(file, GROUP, "Passwords", NULL);
        *ret = (MoveMark){ .move_id = move_id,
                           .log_bytes = g_key_file_get_uint64(file, GROUP, "LogBytes", NULL),
                           .loading = g_key_file_get_boolean(file, GROUP, "Loading", NULL),
                           .loaded = g_key_file_get_boolean(file, GROUP, "Loaded", NULL),
                           .was_defined = g_key_file_get_boolean(file, GROUP, "WasDefined", NULL),
                           .has_run = g_key_file_get_boolean(file, GROUP, "HasRun", NULL) };
        g_strlcpy(ret->passwords, strempty(passwords), sizeof ret->passwords);
        return true;
}

bool move_mark_read(
        const char *state_directory, const char *vm_id, bool incoming, uint64_t move_id, MoveMark *ret) {
        for (int retired = 0; retired <= !incoming; retired++) {
                _cleanup_free_ char *path = mark_path(state_directory, vm_id, incoming, retired);
                MoveMark mark;

                if (!read_file(path, move_id, &mark))
                        continue;
                mark.retired = retired;
                if (ret)
                        *ret = mark;
                return true;
        }
        return false;
}

int move_mark_write(
        const char *state_directory, const char *vm_id, bool incoming, const MoveMark *mark, Error *error) {
        _cleanup_free_ char *path = mark_path(state_directory, vm_id, incoming, mark->retired);
        g_autoptr(GKeyFile) file = g_key_file_new();

        g_key_file_set_uint64(file, GROUP, "Id", mark->move_id);
        g_key_file_set_uint64(file, GROUP, "LogBytes", mark->log_bytes);
        g_key_file_set_boolean(file, GROUP, "Loading", mark->loading);
        g_key_file_set_boolean(file, GROUP, "Loaded", mark->loaded);
        g_key_file_set_boolean(file, GROUP, "WasDefined", mark->was_defined);
        g_key_file_set_boolean(file, GROUP, "HasRun", mark->has_run);
        g_key_file_set_string(file, GROUP, "Passwords", mark->passwords);
        return write_file(path, file, error);
}

int move_mark_retire(const char *state_directory, const char *vm_id, Error *error) {
        _cleanup_free_ char *from = mark_path(state_directory, vm_id, false, false);
        _cleanup_free_ char *to = mark_path(state_directory, vm_id, false, true);

        int r = rename(from, to) < 0 ? -errno : state_file_sync_directory(to);
        return r < 0 && r != -ENOENT ? error_set(error, r, "Cannot rename %s: %s.", from, g_strerror(-r))
                                     : 0;
}

int move_mark_remove(
        const char *state_directory, const char *vm_id, bool incoming, uint64_t move_id, Error *error) {
        for (int retired = 0; retired <= !incoming; retired++) {
                _cleanup_free_ char *path = mark_path(state_directory, vm_id, incoming, retired);

                if (move_id != 0 && !read_file(path, move_id, &(MoveMark){ 0 }))
                        continue;

                int r = unlink(path) < 0 ? -errno : state_file_sync_directory(path);
                if (r < 0 && r != -ENOENT)
                        return error_set(error, r, "Cannot remove %s: %s.", path, g_strerror(-r));
        }
        return 0;
}

int move_marks_expire(const char *state_directory,
                      bool (*remembers)(uint64_t move_id, void *userdata),
                      void *userdata,
                      Error *error) {
        _cleanup_free_ char *directory = move_marks_directory(state_directory);
        g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
        int r = 0;

        for (const char *name; r >= 0 && entries && (name = g_dir_read_name(entries));) {
                g_autofree char *path = g_build_filename(directory, name, NULL);
                g_autoptr(GKeyFile) file = g_key_file_new();

                if (!g_key_file_load_from_file(file, path, G_KEY_FILE_NONE, NULL) ||
                    g_key_file_get_boolean(file, GROUP, "HasRun", NULL) ||
                    remembers(g_key_file_get_uint64(file, GROUP, "Id", NULL), userdata))
                        continue;

                g_key_file_set_boolean(file, GROUP, "HasRun", true);
                r = write_file(path, file, error);
        }
        return r;
}
