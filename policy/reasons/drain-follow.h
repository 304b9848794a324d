/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The part of a drain that acts on its plan. Only drain.c uses it. */

#include "policy/reasons/drain-watch.h"

/* The state of the reason "drain". */
typedef struct Drainer {
        Drain *drain;        /* the last, as it is stored */
        usec_t due_usec;     /* of the next plan */
        usec_t stuck_usec;   /* since when it has had nothing that it could do, or 0 */
        usec_t stopped_usec; /* when a VM last stopped */
        usec_t limit_usec;   /* while the host shuts down, when the drain must give up; else 0 */
        bool halted;         /* it has given up, and leaves the remaining VMs to the shutdown */
        DrainWatch *watch;
        GString *recalled; /* which agent->status borrows */
} Drainer;

static inline Drainer *drainer_of(const Agent *agent) {
        return agent->reason_states[REASON_DRAIN];
}

/* Takes the steps of `plan` that are due, sets when to plan again, and returns how the drain stands. */
DrainState drain_follow(Agent *agent, const Drain *plan);
/* Withdraws the drain's moves, and returns DRAIN_RUNNING until no VM is on its way or being saved. */
DrainState drain_wind_down(Agent *agent);
