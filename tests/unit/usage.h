/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Measures this process's processor time and heap. */

#include <malloc.h>
#include <time.h>

/* The processor time that this process has used. */
static inline double cpu_usec(void) {
        struct timespec now = { 0 };

        (void) clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
        return 1e6 * (double) now.tv_sec + (double) now.tv_nsec / 1e3;
}

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void);
#endif

/* The bytes that this process has allocated and not freed. */
static inline double heap_bytes(void) {
#ifdef __SANITIZE_ADDRESS__
        return (double) __sanitizer_get_current_allocated_bytes();
#else
        struct mallinfo2 info = mallinfo2();

        return (double) (info.uordblks + info.hblkhd);
#endif
}
