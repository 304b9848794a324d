/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Creates and removes an incoming move's files, and keeps the list of them. */

#include "agent/tasks/new-files.h"

#include <inttypes.h>
#include <unistd.h>

#include "agent/preflight/host-facts.h"
#include "agent/store/state-file.h"
#include "base/alloc.h"

/* Then one path a line, with C's escapes. */
#define NOTE_HEADER "larsd new disks 1\n"

static char *note_path(const Work *work, NewFileKind kind) {
        static const char *const words[] = {
                [NEW_DISK] = "copies", [NEW_MEDIUM] = "media", [NEW_DISK_OF_FIRST_RELEASE] = "disks"
        };

        return xasprintf("%s/new-%s-%016" PRIx64,
                         strempty(work->context->state_directory),
                         words[kind],
                         work->task->move_id);
}

/* The lines after the header. */
static char *note_read(const Work *work, NewFileKind kind) {
        _cleanup_free_ char *path = note_path(work, kind);
        g_autofree char *text = NULL;

        if (!g_file_get_contents(path, &text, NULL, NULL) || !g_str_has_prefix(text, NOTE_HEADER))
                return xstrdup("");
        return xstrdup(text + strlen(NOTE_HEADER));
}

bool new_file_is_noted(const Work *work, NewFileKind kind, const char *path) {
        _cleanup_free_ char *text = note_read(work, kind);
        g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
        g_autofree char *line = g_strescape(path, NULL);

        return g_strv_contains((const char *const *) lines, line);
}

static int note_add(const Work *work, NewFileKind kind, const char *file, Error *error) {
        _cleanup_free_ char *path = note_path(work, kind), *lines = note_read(work, kind);
        g_autofree char *line = g_strescape(file, NULL);
        _cleanup_free_ char *text = xasprintf(NOTE_HEADER "%s%s\n", lines, line);

        return state_file_write(path, text, error);
}

int new_file_add_space(HostFile *file, char **facts, Error *error) {
        g_autofree char *directory = g_path_get_dirname(file->path);
        uint64_t free_bytes;
        struct stat status;

        int r = host_file_free_bytes(file, &free_bytes, error);
        if (r < 0)
                return r;

        /* Directories that this process can't see count as one file system. */
        facts_add_number(facts, FACT_MOUNT, stat(directory, &status) < 0 ? 0 : status.st_dev);
        facts_add_number(facts, FACT_FREE, free_bytes);
        return 0;
}

/* The file comes before the note: a crash in between leaves an empty file, and never a claim on another's.
 */
int new_file_create(const Work *work, NewFileKind kind, HostFile *file, NewVolume volume, Error *error) {
        /* With dynamic_ownership = 0, QEMU couldn't open a file of root's. */
        _cleanup_hypervisor_ Hypervisor hypervisor = { work->connection };
        _cleanup_free_ char *owner =
                xml_string(hypervisor_capabilities(&hypervisor), "host/secmodel[model='dac']/baselabel");

        volume.owner = owner;
        int r = volume_create(file, &volume, error);
        if (r < 0)
                return r;

        r = note_add(work, kind, file->path, error);
        if (r < 0)
                (void) virStorageVolDelete(file->volume, 0);
        return r;
}

/* A note that came back after a crash would claim the disks of a VM that has run since. */
int new_files_keep(const Work *work, NewFileKind kind, Error *error) {
        _cleanup_free_ char *path = note_path(work, kind);

        if (access(path, F_OK) < 0)
                return 0;

        int r = unlink(path) < 0 ? -errno : state_file_sync_directory(path);
        return r < 0 ? error_set(error, -EIO, "Can't remove %s: %s.", path, g_strerror(-r)) : 0;
}

int new_files_drop(const Work *work, NewFileKind kind, Error *error) {
        _cleanup_free_ char *text = note_read(work, kind);
        g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

        for (char **line = lines; *line; line++) {
                g_autofree char *file = g_strcompress(*line);
                Error cause;

                int r = isempty(file) ? 0 : volume_remove(work->connection, file, &cause);
                if (r < 0)
                        return error_set(
                                error, r, "The unfinished copy %s is still there. %s", file, cause.message);
        }
        return new_files_keep(work, kind, error);
}
