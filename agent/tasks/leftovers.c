/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Gathers the facts about leftovers' files, and removes those that are proved to be unused. */

#include "agent/tasks/leftovers.h"

#include "agent/preflight/storage-facts.h"
#include "agent/qemu/qemu-log.h"
#include "agent/storage/digest.h"
#include "agent/storage/file-users.h"
#include "agent/storage/volume.h"
#include "base/alloc.h"

/* libvirt logs a VM's end just before it stops the VM's swtpm, which may then write once more. */
#define TPM_SLACK_USEC (30 * USEC_PER_SEC)

static usec_t modified_usec(const HostFile *file) {
        return (usec_t) file->status.st_mtim.tv_sec * USEC_PER_SEC +
               (usec_t) file->status.st_mtim.tv_nsec / 1000;
}

/* The last thing in the VM's log is its end, and by then QEMU had let go of its disks. */
static bool is_untouched(const Work *work, const Leftover *leftover, usec_t file_usec) {
        LogHistory history = qemu_log_read(work->connection, leftover->vm_name, leftover->log_bytes, 0);
        _cleanup_free_ char *path = qemu_log_path(leftover->vm_name);
        _cleanup_host_file_ HostFile log = { 0 };

        if (history.starts > 0 ||
            (history.migrations == 0 && (leftover->kind == LEFTOVER_DISK || history.stop == STOP_UNKNOWN)))
                return false;
        return host_file_open(&log, work->connection, path, NULL) >= 0 &&
               file_usec <= modified_usec(&log) + (leftover->kind == LEFTOVER_TPM ? TPM_SLACK_USEC : 0);
}

static Leftover *failed(const Leftover *leftover, const Error *error) {
        return leftover_judge(leftover, &(LeftoverFacts){ .error = error->message });
}

static Leftover *
judge(const Work *work, const Leftover *leftover, const char *path, const FileUsers *users) {
        _cleanup_host_file_ HostFile file = { 0 };
        Error error;

        int r = host_file_open(&file, work->connection, path, &error);
        host_file_release(&file);
        if (r < 0 && r != -ENOENT)
                return failed(leftover, &error);

        bool needs_digest =
                r >= 0 && leftover_was_fetched(leftover) && (leftover->orphaned || !file_user(users, path));
        _cleanup_free_ char *digest = needs_digest ? file_digest(&file) : NULL;
        LeftoverFacts facts = {
                .error = needs_digest && !digest ? "It can't be read." : NULL,
                .path = path,
                .exists = r >= 0,
                .plain = S_ISREG(file.status.st_mode) && !g_file_test(path, G_FILE_TEST_IS_SYMLINK) &&
                         host_file_system(&file).sharing == SHARING_NONE,
                .version = digest ?: file.version,
                .bytes = file.allocated_bytes,
                .untouched = r >= 0 && isempty(leftover->version) &&
                             is_untouched(work, leftover, modified_usec(&file)),
                .vm_is_here = file_is_used_by(
                        users, leftover->kind == LEFTOVER_TPM ? NULL : path, leftover->vm_id),
                .user = file_user(users, path),
        };
        /* What was looked for while libvirtd went away is not missing. */
        if (virConnectIsAlive(work->connection) != 1)
                facts.error = "The connection to libvirt was lost.";
        return leftover_judge(leftover, &facts);
}

/* With its directories gone too, libvirt would set a new TPM up, as for any VM that has none. */
static void remove_tpm_directories(const Work *work, const char *path) {
        g_autofree char *version = g_path_get_dirname(path), *vm = g_path_get_dirname(version);
        _cleanup_free_ char *lock = xasprintf("%s/.lock", version);

        if (volume_remove(work->connection, lock, NULL) >= 0 &&
            volume_remove(work->connection, version, NULL) >= 0)
                (void) volume_remove(work->connection, vm, NULL);
}

static const Leftover *
look_at(const Work *work, const Leftover *leftover, const char *path, const FileUsers *users, bool remove) {
        _cleanup_record_ Leftover *now = judge(work, leftover, path, users);
        Leftover *result = record_ref(now);
        Error error;

        if (remove && now->state == LEFTOVER_UNUSED) {
                int r = volume_remove(work->connection, path, &error);

                if (r >= 0 && leftover->kind == LEFTOVER_TPM)
                        remove_tpm_directories(work, path);
                record_unref(result);
                result = r < 0 ? failed(now, &error)
                               : leftover_judge(now, &(LeftoverFacts){ .exists = false });
        }
        list_append(&work->result->leftovers, result);
        return result;
}

static char *locate(const Work *work, const Leftover *leftover, Error *error) {
        char *path = xstrdup(leftover->path);

        if (isempty(path)) {
                free(TAKE_PTR(path));
                (void) storage_locate_file(work->connection, leftover->name, &path, error);
        }
        return path;
}

const Leftover *leftover_look_at(const Work *work, const char *path, bool remove) {
        LIST_FOREACH(const Leftover, leftover, work->task->leftovers) {
                _cleanup_free_ char *its_path = locate(work, leftover, NULL);
                _cleanup_(file_users_freep) FileUsers *users = NULL;
                g_autoptr(GPtrArray) beside = g_ptr_array_new();
                Error error;

                if (!streq(its_path, path))
                        continue;
                g_ptr_array_add(beside, its_path);
                if (g_path_is_absolute(leftover->name))
                        g_ptr_array_add(beside, leftover->name);
                if (file_users_find(work->connection, beside, &users, &error) >= 0)
                        return look_at(work,
                                       leftover,
                                       path,
                                       users,
                                       remove && leftover_yields_to(leftover, work->task->vm_id));

                Leftover *unknown = failed(leftover, &error);
                list_append(&work->result->leftovers, unknown);
                return unknown;
        }
        return NULL;
}

bool leftover_add_facts(const Work *work, const char *path, char **facts) {
        const Leftover *leftover = leftover_look_at(work, path, false);

        if (!leftover || leftover->state == LEFTOVER_GONE ||
            !(leftover_is_listed(leftover) || leftover->state == LEFTOVER_UNUSED))
                return false;

        facts_add(facts, FACT_LEFTOVER, name_of(&leftover_state_names, (int) leftover->state));
        facts_add_number(facts, FACT_REPLACES, leftover->bytes);
        if (!leftover_yields_to(leftover, work->task->vm_id))
                facts_add(facts, FACT_LEFT_BY, strempty(leftover->vm_name));
        return true;
}

static int find_users(const Work *work, FileUsers **ret) {
        g_autoptr(GPtrArray) disks = g_ptr_array_new_with_free_func(free);

        LIST_FOREACH(const Leftover, leftover, work->task->leftovers) {
                char *path = leftover->kind == LEFTOVER_DISK || leftover->kind == LEFTOVER_BASE
                                     ? locate(work, leftover, NULL)
                                     : NULL;

                if (path)
                        g_ptr_array_add(disks, path);
                if (path && g_path_is_absolute(leftover->name))
                        g_ptr_array_add(disks, xstrdup(leftover->name));
        }
        return file_users_find(work->connection, disks, ret, work->error);
}

int task_check_leftovers(const Work *work) {
        _cleanup_(file_users_freep) FileUsers *users = NULL;
        usec_t found_usec = 0;

        LIST_FOREACH(const Leftover, leftover, work->task->leftovers) {
                Error error;
                _cleanup_free_ char *path = locate(work, leftover, &error);
                if (!path) {
                        list_append(&work->result->leftovers, failed(leftover, &error));
                        continue;
                }

                /* Removing a large file takes a while, in which somebody may have begun to use the next. */
                _cleanup_path_lock_ PathLock *lock = path_lock(LOCK_CHANGE, path);
                if (!users ||
                    (leftover->remove && (usec_t) g_get_monotonic_time() > found_usec + USEC_PER_SEC)) {
                        file_users_freep(&users);
                        users = NULL;

                        int r = find_users(work, &users);
                        if (r < 0)
                                return r;
                        found_usec = (usec_t) g_get_monotonic_time();
                }
                (void) look_at(work, leftover, path, users, leftover->remove);
        }
        return 0;
}
