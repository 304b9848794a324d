/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Limits how much of the event loop's time one party may take: a peer, a user, or all unidentified
 * connections together. It is a token bucket of CPU time, since the cost of a message depends far more on
 * what it asks for than on its size. */

#include <glib.h>

#include "dbus/loop/timer.h"

/* The allowance is a second of work in a burst, and it refills at a fifth of real time. */
#define BUDGET_BURST_USEC USEC_PER_SEC
#define BUDGET_REFILL_DIVISOR 5

/* A zero-initialised Budget has its full allowance. */
typedef struct Budget {
        usec_t refilled_usec; /* when the allowance will be full again, on the monotonic clock */
} Budget;

/* Returns the CPU time that this thread has used. */
static inline usec_t budget_clock(void) {
        return clock_usec(CLOCK_THREAD_CPUTIME_ID);
}

/* Takes so much time from the allowance, which may overdraw it. */
static inline void budget_spend(Budget *budget, usec_t usec) {
        budget->refilled_usec =
                MAX(budget->refilled_usec, clock_usec(CLOCK_MONOTONIC)) + usec * BUDGET_REFILL_DIVISOR;
}

/* Spends the CPU time used since budget_clock() gave `began_usec`. */
static inline void budget_charge(Budget *budget, usec_t began_usec) {
        budget_spend(budget, budget_clock() - began_usec);
}

/* Returns how much has been spent and not yet refilled. */
static inline usec_t budget_spent_usec(const Budget *budget) {
        return usec_sub(budget->refilled_usec, clock_usec(CLOCK_MONOTONIC)) / BUDGET_REFILL_DIVISOR;
}

/* Returns how long to wait until the budget is no longer overdrawn; 0 if it is not. */
static inline usec_t budget_wait_usec(const Budget *budget) {
        return usec_sub(budget_spent_usec(budget), BUDGET_BURST_USEC) * BUDGET_REFILL_DIVISOR;
}
