/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Fading sums of the changes in the fleet's demand. */

#include "policy/reasons/consolidate/learned/trend.h"

#include <math.h>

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

void trends_update(const Agent *agent, Trends *trends) {
        double seconds = usec_to_seconds(usec_sub(agent->now_usec, trends->updated_usec)), kept[TREND_SPANS];

        for (size_t i = 0; i < TREND_SPANS; i++)
                kept[i] = exp(-seconds / (span_costs[i] * agent_migration_cost_seconds(agent)));
        advance(&trends->vcpus, kept);
        advance(&trends->memory, kept);
        trends->updated_usec = agent->now_usec;
}

void trends_note_change(const Agent *agent, Trends *trends, Resources from, Resources to) {

        /* The VMs that an agent finds when it starts are no change. */
        if (agent->settings->policy == DECISION_POLICY_RULE || !agent->started)
                return;

        if (agent->now_usec >= trends->updated_usec + agent->pace_usec)
                trends_update(agent, trends);
        trends->vcpus.pending +=
                ((double) to.vcpus - (double) from.vcpus) / (double) MAX(agent->room.vcpus, 1);
        trends->memory.pending += ((double) to.memory_bytes - (double) from.memory_bytes) /
                                  (double) MAX(agent->room.memory_bytes, 1);
}
