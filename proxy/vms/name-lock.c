/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* A list of the locks that are held, which is as long as the creations under way. */

#include "proxy/vms/name-lock.h"

#include "base/alloc.h"
#include "proxy/hosts/threads.h"

struct NameLock {
        char *name;
        char *uuid;
};

static GMutex mutex;
static GCond released;
static GList *held;

static bool is_held(const char *name, const char *uuid) {
        for (const GList *item = held; item; item = item->next) {
                const NameLock *lock = item->data;

                if (streq(lock->name, name) || (uuid && streq(lock->uuid, uuid)))
                        return true;
        }
        return false;
}

NameLock *name_lock_take(const char *name, const char *uuid) {
        HOLD_LOCK(&mutex);
        NameLock *lock = new0(NameLock, 1);

        while (is_held(name, uuid))
                g_cond_wait(&released, &mutex);
        *lock = (NameLock){ xstrdup(name), xstrdup(uuid) };
        held = g_list_prepend(held, lock);
        return lock;
}

void name_lock_release(NameLock *lock) {
        HOLD_LOCK(&mutex);

        held = g_list_remove(held, lock);
        g_cond_broadcast(&released);
        free(lock->name);
        free(lock->uuid);
        free(lock);
}
