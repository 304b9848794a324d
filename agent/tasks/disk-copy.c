/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* For CopyDisks=: makes the target's disk files, in place of any that the VM left there earlier. */

#include "agent/tasks/disk-copy.h"

#include "agent/preflight/storage-facts.h"
#include "agent/tasks/leftovers.h"
#include "agent/tasks/medium-fetch.h"
#include "agent/tasks/new-files.h"
#include "base/alloc.h"

char *disk_copy_find(const Work *work, const Need *need) {
        _cleanup_host_file_ HostFile file = { 0 };
        _cleanup_free_ char *path = NULL, *facts = NULL;
        Error error;

        int r = storage_locate(work->connection, need->name, &path, &error);
        if (r < 0)
                return facts_from_error(&error);

        _cleanup_free_ char *source_path = facts_text(need->value, FACT_PATH);
        if (source_path && !streq(source_path, path))
                return xasprintf("!it would be %s there, and a VM with an overlay needs its pools at the "
                                 "same paths on both hosts",
                                 path);

        free(TAKE_PTR(path));
        r = storage_locate_file(work->connection, need->name, &path, &error);
        if (r < 0)
                return facts_from_error(&error);

        r = host_file_open(&file, work->connection, path, &error);
        host_file_release(&file);
        if (r < 0 && r != -ENOENT)
                return facts_from_error(&error);
        facts = r < 0 ? xstrdup(FACT_ROOM) : file_facts(&file);

        if (r >= 0)
                (void) leftover_add_facts(work, path, &facts);
        return new_file_add_space(&file, &facts, &error) < 0 ? facts_from_error(&error) : TAKE_PTR(facts);
}

/* Only a file that the pre-flight has proved to be the same on both hosts can be the base. */
static int locate_base(const Work *work, const Need *need, char **ret_path, Error *error) {
        _cleanup_free_ char *name = facts_text(need->value, FACT_BASE);

        if (!name)
                return 0;
        if (!needs_find(work->task->manifest->needs, NEED_MEDIUM, name))
                return error_set(error, -EBADMSG, "Its base %s is not among the VM's files.", name);
        return storage_locate(work->connection, name, ret_path, error);
}

static int create(const Work *work, const Need *need, Error *error) {
        _cleanup_free_ char *format = facts_get(need->value, FACT_FORMAT),
                            *base_format = facts_get(need->value, FACT_BASE_FORMAT), *path = NULL,
                            *base = NULL;
        _cleanup_host_file_ HostFile file = { 0 };

        int r = storage_locate_file(work->connection, need->name, &path, error);
        if (r >= 0)
                r = locate_base(work, need, &base, error);
        if (r < 0)
                return r;

        _cleanup_path_lock_ PathLock *lock = path_lock(LOCK_CHANGE, path);
        bool own = new_file_is_noted(work, NEW_DISK, path) ||
                   new_file_is_noted(work, NEW_DISK_OF_FIRST_RELEASE, path);
        const Leftover *leftover = own ? NULL : leftover_look_at(work, path, true);

        r = host_file_open(&file, work->connection, path, error);
        if (r >= 0 && !own && leftover && !isempty(leftover->detail))
                return error_set(error, -EEXIST, "A leftover is in the way. %s", leftover->detail);
        if (r >= 0 && !own)
                return error_set(error, -EEXIST, "Something else has just made that file.");
        if (r != -ENOENT)
                return r;

        NewVolume volume = {
                strempty(format), facts_number(need->value, FACT_BYTES), base, base_format, .mode = 0600
        };
        return new_file_create(work, NEW_DISK, &file, volume, error);
}

static int failed(const Work *work, int r, const Need *need, const Error *cause) {
        return error_set(
                work->error, r, "The file %s can't be copied. %s", strempty(need->name), cause->message);
}

/* An overlay can only be made once its base is there. */
int disk_copy_create(const Work *work) {
        const Task *task = work->task;
        Error cause;

        LIST_FOREACH(const Need, need, task->manifest->needs) {
                int r = need_may_be_fetched(need, task->settings) ? medium_fetch(work, need, &cause) : 0;
                if (r < 0)
                        return failed(work, r, need, &cause);
        }
        LIST_FOREACH(const Need, need, task->manifest->needs) {
                int r = need_is_copied(need, task->settings, task->mechanism) ? create(work, need, &cause)
                                                                              : 0;
                if (r < 0)
                        return failed(work, r, need, &cause);
        }
        return 0;
}

int disk_copy_keep(const Work *work) {
        int r = new_files_keep(work, NEW_DISK, work->error);
        if (r >= 0)
                r = new_files_keep(work, NEW_DISK_OF_FIRST_RELEASE, work->error);

        /* Half a base is of no use to anybody. */
        return r < 0 ? r : new_files_drop(work, NEW_MEDIUM, work->error);
}

int disk_copy_drop(const Work *work) {
        int r = new_files_drop(work, NEW_DISK_OF_FIRST_RELEASE, work->error);

        /* A journal that doesn't know of the transfer comes from a backup, and the guest may have run on
         * them. */
        if (r >= 0 && work->task->started_usec > 0)
                r = new_files_drop(work, NEW_DISK, work->error);
        return r < 0 ? r : new_files_drop(work, NEW_MEDIUM, work->error);
}
