/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The share of the event loop that one peer, one user, or all strangers together may take. It counts CPU
 * time, since the cost of a message depends far more on what it asks for than on its size. */

#include <glib.h>

#include "dbus/loop/timer.h"

/* A second at once, and then one part in five. */
#define BUDGET_BURST_USEC USEC_PER_SEC
#define BUDGET_PARTS 5

/* A zeroed one is whole. */
typedef struct Budget {
        usec_t refilled_usec; /* when it will be so again */
} Budget;

static inline usec_t budget_clock(void) {
        return clock_usec(CLOCK_THREAD_CPUTIME_ID);
}

static inline void budget_spend(Budget *budget, usec_t usec) {
        budget->refilled_usec =
                MAX(budget->refilled_usec, clock_usec(CLOCK_MONOTONIC)) + usec * BUDGET_PARTS;
}

/* For the work since budget_clock() gave `began_usec`. */
static inline void budget_charge(Budget *budget, usec_t began_usec) {
        budget_spend(budget, budget_clock() - began_usec);
}

static inline usec_t budget_spent_usec(const Budget *budget) {
        return usec_sub(budget->refilled_usec, clock_usec(CLOCK_MONOTONIC)) / BUDGET_PARTS;
}

/* How long until there is some left; 0 if there is. */
static inline usec_t budget_wait_usec(const Budget *budget) {
        return usec_sub(budget_spent_usec(budget), BUDGET_BURST_USEC) * BUDGET_PARTS;
}
