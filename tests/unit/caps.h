/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A test program that includes this is ended if it takes more memory or processor time than any refusal
 * should. The tests of limits feed it input that would take far more if a limit were missing. */

#include <glib.h>
#include <sys/resource.h>

#define CAP_MIB 400
#define CAP_CPU_SECONDS 30

#if defined(__SANITIZE_ADDRESS__)
#define HAS_ASAN 1
#elif defined(__has_feature)
#define HAS_ASAN __has_feature(address_sanitizer)
#else
#define HAS_ASAN 0
#endif

#if HAS_ASAN
/* ASan reserves terabytes, which no rlimit would allow, so it watches the resident size itself. */
const char *__asan_default_options(void);
const char *__asan_default_options(void) {
        return "quarantine_size_mb=32:hard_rss_limit_mb=" G_STRINGIFY(CAP_MIB);
}
#endif

__attribute__((constructor)) static void set_caps(void) {
        const rlim_t bytes = (rlim_t) CAP_MIB << 20;

        (void) setrlimit(RLIMIT_CPU, &(struct rlimit){ CAP_CPU_SECONDS, CAP_CPU_SECONDS });
        if (!HAS_ASAN)
                (void) setrlimit(RLIMIT_DATA, &(struct rlimit){ bytes, bytes });
}
