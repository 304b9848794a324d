/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A spool that lasts as long as the process, for the targets of the hook. */

#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#include "hooks/spool.h"

typedef struct ScratchSpool {
        char *path;
        int fd;
} ScratchSpool;

static ScratchSpool the_scratch_spool;

static inline void scratch_spool_remove(void) {
        (void) rmdir(the_scratch_spool.path);
}

static inline const ScratchSpool *scratch_spool(void) {
        ScratchSpool *spool = &the_scratch_spool;

        if (!spool->path) {
                spool->path = g_dir_make_tmp("larsd-fuzz-XXXXXX", NULL);
                g_assert_nonnull(spool->path);
                spool->fd = spool_create(spool->path);
                g_assert_true(spool->fd >= 0 && atexit(scratch_spool_remove) == 0);
        }
        return spool;
}

/* Returns a descriptor that reads the new file from its start. */
static inline int
scratch_spool_put(const ScratchSpool *spool, const char *name, const void *data, size_t size) {
        int fd = openat(spool->fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

        g_assert_true(fd >= 0 && pwrite(fd, data, size, 0) == (ssize_t) size);
        return fd;
}

/* Exactly one event must wait, and the agent must be able to read it. */
static inline SpoolEvent *scratch_spool_take(const ScratchSpool *spool) {
        _cleanup_(spool_list_freep) char **files = NULL;
        SpoolEvent *event = NULL;

        g_assert_true(spool_list(spool->fd, &files) == 1);
        g_assert_true(spool_read(spool->fd, files[0], &event) == 0);
        g_assert_true(spool_remove(spool->fd, files[0]) == 0);
        return event;
}
