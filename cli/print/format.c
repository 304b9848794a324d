/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Writes numbers and times into buffers. */

#include "cli/print/format.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

const char *format_number(char buffer[static FORMAT_MAX], uint64_t number) {
        snprintf(buffer, FORMAT_MAX, "%" PRIu64, number);
        return buffer;
}

const char *format_timestamp(char buffer[static FORMAT_MAX], usec_t usec) {
        time_t seconds = (time_t) (usec / USEC_PER_SEC);
        struct tm local;

        if (usec == 0 || !localtime_r(&seconds, &local) ||
            strftime(buffer, FORMAT_MAX, "%F %T", &local) == 0)
                return "never";
        return buffer;
}

const char *format_seconds(char buffer[static FORMAT_MAX], double seconds) {
        snprintf(buffer,
                 FORMAT_MAX,
                 "%s%s",
                 seconds < 0 ? "-" : "",
                 FORMAT_DURATION(usec_from_seconds(fabs(seconds))));
        return buffer;
}
