/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Which hosts close, and where this host's VMs would go. Every agent ranks the same summaries by the same
 * rule, so they agree without negotiating. */

#include "policy/fleet/targets.h"
#include "policy/reasons/consolidate/demand.h"
#include "policy/reasons/consolidate/learned/inference.h"
#include "policy/reasons/consolidate/rationale.h"

/* Where this host stands among the busy hosts. */
typedef struct ClosingRank {
        bool surplus;        /* the fleet can do without it */
        Rationale rationale; /* if it can't */
        size_t n_busy;
        size_t n_ahead;     /* that close before it */
        double distance;    /* how many more hosts the fleet would have to spare for it to close, roughly */
        double spare_hosts; /* the fleet's free room without it */
} ClosingRank;

/* A value, which lasts no longer than its Plan may. */
typedef struct Closing {
        ClosingRank rank;
        Plan *plan;
        GPtrArray *hosts;  /* Target: the busy hosts that trade VMs, this one too; if surplus, in closing
                              order */
        GPtrArray *spared; /* Target: those of them that the fleet can do without, up to this one */
} Closing;

/* Ranks the hosts. It changes nothing. */
Closing closing_rank(const Agent *agent, const FleetDemand *demand);
void closing_done(Closing *closing);

/* For a surplus host: assigns every VM a target in closing->plan, in place of any earlier ones. Returns
 * false if some VM has none. */
bool closing_assign_targets(Closing *closing);
/* The same by the model, after it has given its opinion. */
bool closing_assign_learned_targets(Closing *closing, LearnedPolicy *learned);
