/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A year of churn. Prints a line of JSON for each month, for tests/bench/run. */

#include <inttypes.h>
#include <stdio.h>

#include "tests/unit/churn.h"

/* The default of KeepHistory=. */
#define HISTORY_USEC (90 * USEC_PER_DAY)

int main(void) {
        _cleanup_(churn_freep) Churn *churn = churn_new(HISTORY_USEC);

        for (unsigned month = 0; month < 12; month++) {
                Footprint footprint = churn_run(churn, 365 * (month + 1) / 12 - 365 * month / 12);

                printf("{\"vms\": %" PRIu64
                       ", \"heap_bytes\": %.0f, \"database_bytes\": %.0f, \"log_bytes\": %.0f}\n",
                       footprint.vms,
                       footprint.heap_bytes,
                       footprint.database_bytes,
                       footprint.log_bytes);
        }
        return 0;
}
