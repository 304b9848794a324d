/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* For CopyDisks=: creates and removes the target's disk files, and keeps the list of them. */

#include "agent/tasks/disk-copy.h"

#include <inttypes.h>
#include <unistd.h>

#include "agent/preflight/storage-facts.h"
#include "agent/storage/host-file.h"
#include "agent/store/state-file.h"
#include "base/alloc.h"
#include "policy/records/disk-copy.h"

/* Then one path a line, with C's escapes. */
#define NOTE_HEADER "larsd new disks 1\n"

static char *note_path(const Work *work) {
        return xasprintf(
                "%s/new-disks-%016" PRIx64, strempty(work->context->state_directory), work->task->move_id);
}

/* The lines after the header. */
static char *note_read(const Work *work) {
        _cleanup_free_ char *path = note_path(work);
        g_autofree char *text = NULL;

        if (!g_file_get_contents(path, &text, NULL, NULL) || !g_str_has_prefix(text, NOTE_HEADER))
                return xstrdup("");
        return xstrdup(text + strlen(NOTE_HEADER));
}

static bool note_lists(const Work *work, const char *disk) {
        _cleanup_free_ char *text = note_read(work);
        g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
        g_autofree char *line = g_strescape(disk, NULL);

        return g_strv_contains((const char *const *) lines, line);
}

static int note_add(const Work *work, const char *disk, Error *error) {
        _cleanup_free_ char *path = note_path(work), *lines = note_read(work);
        g_autofree char *line = g_strescape(disk, NULL);
        _cleanup_free_ char *text = xasprintf(NOTE_HEADER "%s%s\n", lines, line);

        return state_file_write(path, text, error);
}

static int check_space(const Work *work, HostFile *file, Error *error) {
        uint64_t bytes = disk_copy_space(work->task->settings, work->task->manifest->needs), free_bytes;

        int r = host_file_free_bytes(file, &free_bytes, error);
        if (r < 0)
                return r;
        if (free_bytes < bytes)
                return error_set(error,
                                 -ENOSPC,
                                 "The VM's disks take up to %s, and %s are free.",
                                 FORMAT_SIZE(bytes),
                                 FORMAT_SIZE(free_bytes));
        return 0;
}

char *disk_copy_find(const Work *work, const Need *need) {
        _cleanup_host_file_ HostFile file = { 0 };
        _cleanup_free_ char *path = NULL;
        Error error;

        int r = storage_locate(work->connection, need->name, &path, &error);
        if (r < 0)
                return facts_from_error(&error);

        r = host_file_open(&file, work->connection, path, &error);
        if (r >= 0)
                return file_facts(&file);
        if (r == -ENOENT)
                r = check_space(work, &file, &error);
        return r < 0 ? facts_from_error(&error) : xstrdup(FACT_ROOM);
}

/* The file comes before the note: a crash in between leaves an empty file, and never a claim on another's.
 */
static int create(const Work *work, const Need *need, Error *error) {
        _cleanup_free_ char *format = facts_get(need->value, FACT_FORMAT),
                            *size = facts_get(need->value, FACT_BYTES), *path = NULL;
        _cleanup_host_file_ HostFile file = { 0 };

        int r = storage_locate(work->connection, need->name, &path, error);
        if (r < 0)
                return r;

        r = host_file_open(&file, work->connection, path, error);
        if (r >= 0)
                return note_lists(work, path)
                               ? 0
                               : error_set(error, -EEXIST, "Something else has just made that file.");
        if (r == -ENOENT)
                r = host_file_create(&file, strempty(format), g_ascii_strtoull(size, NULL, 10), error);
        if (r < 0)
                return r;

        r = note_add(work, path, error);
        if (r < 0)
                (void) virStorageVolDelete(file.volume, 0);
        return r;
}

int disk_copy_create(const Work *work) {
        const Task *task = work->task;

        LIST_FOREACH(const Need, need, task->manifest->needs) {
                Error cause;

                int r = need_is_copied(need, task->settings, task->mechanism) ? create(work, need, &cause)
                                                                              : 0;
                if (r < 0)
                        return error_set(work->error,
                                         r,
                                         "The disk %s can't be copied. %s",
                                         strempty(need->name),
                                         cause.message);
        }
        return 0;
}

int disk_copy_keep(const Work *work) {
        _cleanup_free_ char *path = note_path(work);

        if (access(path, F_OK) >= 0 && unlink(path) < 0)
                return error_set(work->error, -EIO, "Can't remove %s: %s.", path, g_strerror(errno));
        return 0;
}

int disk_copy_drop(const Work *work) {
        _cleanup_free_ char *text = note_read(work);
        g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

        for (char **line = lines; *line; line++) {
                g_autofree char *disk = g_strcompress(*line);
                Error cause;

                int r = isempty(disk) ? 0 : host_file_remove(work->connection, disk, &cause);
                if (r < 0)
                        return error_set(work->error,
                                         r,
                                         "The unfinished copy %s is still there. %s",
                                         disk,
                                         cause.message);
        }
        return disk_copy_keep(work);
}
