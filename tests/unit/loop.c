/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Lets a test of the event loop pretend that processor time was spent. */

#include "tests/unit/loop.h"

#include <time.h>

static time_t spent_seconds;

/* The linker's --wrap sends the code under test here. */
int __real_clock_gettime(clockid_t clock, struct timespec *ret);
int __wrap_clock_gettime(clockid_t clock, struct timespec *ret);

int __wrap_clock_gettime(clockid_t clock, struct timespec *ret) {
        int r = __real_clock_gettime(clock, ret);

        if (clock == CLOCK_THREAD_CPUTIME_ID)
                ret->tv_sec += spent_seconds;
        return r;
}

void seem_to_work(unsigned seconds) {
        spent_seconds += seconds;
}
