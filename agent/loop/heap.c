/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Has glibc's allocator give freed memory back.
 *
 * By itself it gives back only the heap's top. A move's checks parse up to a megabyte of libvirt's XML, and
 * whatever is allocated meanwhile lies above that. So the daemon would stay as large as at its busiest.
 *
 * Only the environment can turn off the cache that it keeps for each thread, so larsd.service does that. */

#include "agent/loop/heap.h"

#include <malloc.h>

#include "agent/loop/clock.h"
#include "base/macro.h"

#ifdef __GLIBC__

/* Trimming takes a system call for each free run of pages. */
#define TRIM_USEC (10 * USEC_PER_SEC)

static int on_timer(sd_event_source *source, _unused_ uint64_t usec, _unused_ void *userdata) {
        (void) malloc_trim(0);
        timer_start(source, TRIM_USEC);
        return 0;
}

void heap_keep_small(sd_event *loop) {
        _cleanup_(sd_event_source_unrefp) sd_event_source *timer = timer_new(loop, on_timer, NULL);

        /* It would keep freed memory apart for each worker. They mostly wait, so they can share. */
        (void) mallopt(M_ARENA_MAX, 1);
        must_succeed(sd_event_source_set_floating(timer, true), "keep a timer");
        timer_start(timer, TRIM_USEC);
}

#else

void heap_keep_small(_unused_ sd_event *loop) {
}

#endif
