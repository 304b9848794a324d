/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Writes counts with their nouns, and rounded durations in words. */

#include "base/words.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* From this count on, a duration is rounded to steps of five: 22 minutes are "about 20". */
#define COARSE_FROM 15
#define COARSE_STEP 5

const char *format_quantity(char buffer[static FORMAT_MAX], uint64_t count, const char *noun) {
        (void) snprintf(buffer, FORMAT_MAX, "%" PRIu64 " %s%s", count, noun, plural(count));
        return buffer;
}

const char *format_roughly(char buffer[static FORMAT_MAX], usec_t usec) {
        static const struct {
                usec_t from_usec, unit_usec;
                const char *noun;
        } units[] = {
                { 23 * USEC_PER_MONTH, USEC_PER_YEAR, "year" },
                { 55 * USEC_PER_DAY, USEC_PER_MONTH, "month" },
                { 22 * USEC_PER_HOUR, USEC_PER_DAY, "day" },
                { 55 * USEC_PER_MINUTE, USEC_PER_HOUR, "hour" },
                { 55 * USEC_PER_SEC, USEC_PER_MINUTE, "minute" },
                { 10 * USEC_PER_SEC, USEC_PER_SEC, "second" },
        };

        if (usec > 10 * USEC_PER_YEAR)
                return "many years";
        for (size_t i = 0; i < ELEMENTSOF(units); i++) {
                if (usec < units[i].from_usec)
                        continue;

                double exact = (double) usec / (double) units[i].unit_usec;
                /* Rounding 80 minutes to an hour would be off by a quarter. */
                if (exact >= 1.25 && exact < 1.75) {
                        (void) snprintf(buffer, FORMAT_MAX, "about 1.5 %ss", units[i].noun);
                        return buffer;
                }

                double step = exact >= COARSE_FROM ? COARSE_STEP : 1;
                uint64_t count = (uint64_t) (round(exact / step) * step);
                (void) snprintf(
                        buffer, FORMAT_MAX, "about %" PRIu64 " %s%s", count, units[i].noun, plural(count));
                return buffer;
        }
        return "a few seconds";
}
