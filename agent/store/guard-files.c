/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads and writes the marks that the agent and the hook leave for each other. */

#include "agent/store/guard-files.h"

#include <errno.h>
#include <unistd.h>

#include "agent/store/state-file.h"
#include "base/alloc.h"
#include "hooks/guard.h"

#define CLEARED_PATH GUARD_BOOT_DIRECTORY "/" CLEARED_MARK

/* An empty file needs no room on a full disk. */
static int set_mark(const char *path, bool wanted, Error *error) {
        if ((access(path, F_OK) == 0) == wanted)
                return 0;
        if (wanted)
                return state_file_write(path, "", error);

        int r = unlink(path) < 0 ? -errno : state_file_sync_directory(path);
        return r < 0 ? error_set(error, r, "Cannot remove %s: %s.", path, g_strerror(-r)) : 0;
}

int guard_files_set_strict(bool strict, Error *error) {
        return set_mark(STRICT_MARK, strict, error);
}

static char *recovered_path(const char *vm_id) {
        return xasprintf(RECOVERED_MARKS_DIRECTORY "/%s", vm_id);
}

int guard_files_set_recovered(GHashTable *vm_ids, Error *error) {
        g_autoptr(GDir) directory = g_dir_open(RECOVERED_MARKS_DIRECTORY, 0, NULL);
        GHashTableIter iterator;
        const char *vm_id;
        int r = 0;

        while (r >= 0 && directory && (vm_id = g_dir_read_name(directory))) {
                _cleanup_free_ char *path = recovered_path(vm_id);

                if (!g_hash_table_contains(vm_ids, vm_id))
                        r = set_mark(path, false, error);
        }

        g_hash_table_iter_init(&iterator, vm_ids);
        while (r >= 0 && g_hash_table_iter_next(&iterator, (void **) &vm_id, NULL)) {
                _cleanup_free_ char *path = recovered_path(vm_id);

                r = set_mark(path, true, error);
        }
        return r;
}

bool guard_files_is_recovered(const char *vm_id) {
        _cleanup_free_ char *path = recovered_path(vm_id);

        return access(path, F_OK) == 0 || errno != ENOENT;
}

bool guard_files_is_cleared(void) {
        return access(CLEARED_PATH, F_OK) == 0;
}

int guard_files_set_cleared(Error *error) {
        return set_mark(CLEARED_PATH, true, error);
}

GStrv guard_files_list_held(void) {
        g_autoptr(GDir) directory = g_dir_open(GUARD_BOOT_DIRECTORY, 0, NULL);
        g_autoptr(GStrvBuilder) ids = g_strv_builder_new();

        for (const char *name; directory && (name = g_dir_read_name(directory));)
                if (g_str_has_suffix(name, HELD_SUFFIX)) {
                        g_autofree char *vm_id = g_strndup(name, strlen(name) - strlen(HELD_SUFFIX));

                        g_strv_builder_add(ids, vm_id);
                }
        return g_strv_builder_end(ids);
}

void guard_files_forget_held(const char *vm_id) {
        _cleanup_free_ char *path = xasprintf(GUARD_BOOT_DIRECTORY "/%s" HELD_SUFFIX, vm_id);

        (void) unlink(path);
}
