/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A file in memory, for the readers that take a path. */

#include <glib.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

typedef struct ScratchFile {
        int fd;
        char path[32];
} ScratchFile;

static inline ScratchFile scratch_file_new(const void *data, size_t size) {
        ScratchFile file = { memfd_create("input", MFD_CLOEXEC) };

        g_assert_true(file.fd >= 0 && write(file.fd, data, size) == (ssize_t) size);
        (void) snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
        return file;
}

static inline void scratch_file_done(const ScratchFile *file) {
        (void) close(file->fd);
}

/* One line of UTF-8, which goes on to the end of its sentence. */
static inline void check_refusal(const Error *error) {
        g_assert_true(g_utf8_validate(error->message, -1, NULL) && !strchr(error->message, '\n'));
        g_assert_true(g_str_has_suffix(error->message, ".") || g_str_has_suffix(error->message, "?"));
}
