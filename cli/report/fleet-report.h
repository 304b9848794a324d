/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Works out the report on a real fleet: what it did, and while a host only advises, what acting would have
 * saved. "larsctl report" writes this as a page, and larsd-report gives it to the agent for GetReport. */

#include "cli/client/fleet.h"
#include "cli/report/alternatives.h"

/* What Mode=act would save depends on whether the tool that creates VMs keeps them off closed hosts, so both
 * cases are replayed. */
enum {
        CLOSINGS_HEEDED,
        CLOSINGS_IGNORED,
        N_SCENARIOS,
};

typedef struct FleetReport {
        FleetHistory *history;
        GPtrArray *gaps;  /* sentences on what is missing or assumed */
        usec_t cost_usec; /* MigrationCost= of the first host that advises, or else of the first host */
        bool advising;
        uint32_t min_busy_hosts; /* of the first host that advises */

        /* From fleet_report_replay(). */
        bool replayed;       /* false if there were no VMs */
        ReplayResult replay; /* with no moves */
        Alternative no_moves;
        Ladder ladders[N_SCENARIOS];
        size_t n_ladders;         /* 0 unless a host advises */
        FleetHistory *acting;     /* of the replay with closings heeded at the cost in force, or NULL */
        usec_t acting_begin_usec; /* the real time at which that begins; it has a clock of its own */
} FleetReport;

/* Returns a report with an empty history. */
FleetReport *fleet_report_new(void);
void fleet_report_free(FleetReport *report);
DEFINE_CLEANUP(FleetReport *, fleet_report_free)

/* Asks the hosts for their records. A `since_usec` of 0 is a week before the end, and the end is now at the
 * latest. Returns 0, or -ENODATA if nothing is known of that time. */
int fleet_report_collect(
        FleetReport *report, FleetQuery *fleet, usec_t since_usec, usec_t until_usec, Error *error);

/* Replays the history without moves, which scores the predictions. If a host only advises, it also replays
 * each scenario with moves, for comparison. This is the slow part. */
void fleet_report_replay(FleetReport *report);
