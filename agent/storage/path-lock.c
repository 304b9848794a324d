/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A list of the locks that are held, under one mutex. */

#include "agent/storage/path-lock.h"

#include <glib.h>

#include "base/alloc.h"
#include "base/text.h"

struct PathLock {
        char *purpose;
        char *path;
};

static GMutex mutex;
static GCond changed;
static GList *held;

static bool is_held(const char *purpose, const char *path) {
        for (const GList *each = held; each; each = each->next) {
                const PathLock *lock = each->data;

                if (streq(lock->purpose, purpose) && streq(lock->path, path))
                        return true;
        }
        return false;
}

PathLock *path_lock(const char *purpose, const char *path) {
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&mutex);
        PathLock *lock = new0(PathLock, 1);

        *lock = (PathLock){ xstrdup(purpose), xstrdup(path) };
        while (is_held(purpose, path))
                g_cond_wait(&changed, &mutex);
        held = g_list_prepend(held, lock);
        return lock;
}

void path_unlock(PathLock *lock) {
        if (!lock)
                return;

        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&mutex);
        held = g_list_remove(held, lock);
        g_cond_broadcast(&changed);
        free(lock->purpose);
        free(lock->path);
        free(lock);
}

bool path_is_locked(const char *purpose, const char *path) {
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&mutex);

        return is_held(purpose, path);
}
