/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The rule takes demand for a random walk. Real demand has bursts that pass and swings that last, so the
 * network is shown where it has come from. */

#include <math.h>

#include "policy/reasons/consolidate/state.h"

/* In multiples of MigrationCost=. */
static const double span_costs[TREND_SPANS] = { 1, 4, 16, 64 };
#define FALL_SPAN 2
#define UNREST_SPAN 1

static void advance(Trend *trend, const double kept[static TREND_SPANS]) {
        for (size_t i = 0; i < TREND_SPANS; i++)
                trend->rise[i] = (trend->rise[i] + trend->pending) * kept[i];
        trend->fall = fmax(trend->fall - trend->pending, 0) * kept[FALL_SPAN];
        trend->unrest = (trend->unrest + trend->pending * trend->pending) * kept[UNREST_SPAN];
        trend->pending = 0;
}

void trend_update(Agent *agent) {
        Learned *learned = &agent->planner->learned;
        double seconds = usec_to_seconds(usec_sub(agent->now_usec, learned->trend_usec)), kept[TREND_SPANS];

        for (size_t i = 0; i < TREND_SPANS; i++)
                kept[i] = exp(-seconds / (span_costs[i] * agent->planner->cost_seconds));
        advance(&learned->vcpus, kept);
        advance(&learned->memory, kept);
        learned->trend_usec = agent->now_usec;
}

void trend_change(Agent *agent, Resources from, Resources to) {
        Planner *planner = agent->planner;
        Learned *learned = &planner->learned;

        /* The VMs that an agent finds when it starts are no change. */
        if (agent->settings->policy == DECISION_POLICY_RULE || !planner->started)
                return;

        if (agent->now_usec >= learned->trend_usec + planner->pace_usec)
                trend_update(agent);
        learned->vcpus.pending +=
                ((double) to.vcpus - (double) from.vcpus) / (double) MAX(agent->room.vcpus, 1);
        learned->memory.pending += ((double) to.memory_bytes - (double) from.memory_bytes) /
                                   (double) MAX(agent->room.memory_bytes, 1);
}
