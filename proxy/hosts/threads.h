/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Locks, time and threads, over GLib. The proxy has a thread for each socket that it reads, and one for each
 * call that has to wait for something before it can be sent on. */

#include <glib.h>

#include "base/units.h"

/* Holds the mutex until the end of the block. */
#define HOLD_LOCK(mutex) \
        _unused_ g_autoptr(GMutexLocker) G_PASTE(locker_, __LINE__) = g_mutex_locker_new(mutex)

static inline usec_t monotonic_usec(void) {
        return g_get_monotonic_time();
}

/* Waits for a signal, or for that long. */
static inline void cond_wait_for(GCond *cond, GMutex *mutex, usec_t usec) {
        (void) g_cond_wait_until(cond, mutex, (gint64) (monotonic_usec() + usec));
}

/* Runs the function on a thread that nobody joins. Returns false if the system allows no more threads. */
static inline bool run_on_thread(const char *name, GThreadFunc function, void *data) {
        GThread *thread = g_thread_try_new(name, function, data, NULL);

        if (thread)
                g_thread_unref(thread);
        return thread != NULL;
}
