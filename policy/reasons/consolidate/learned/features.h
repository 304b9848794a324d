/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the network is shown: this host's VMs, and its peers' summaries. Sizes are in hosts and times in
 * multiples of MigrationCost=, so that one model suits many fleets. */

#include "policy/fleet/targets.h"
#include "policy/lifetime/payoff.h"
#include "policy/neural/network.h"
#include "policy/reasons/consolidate/learned/trend.h"

/* What the hand-made rule knows of a host that the fleet can do without. */
typedef struct SurplusHost {
        const GPtrArray *hosts; /* Target: the busy hosts that trade VMs, this one too, in closing order */
        size_t n_ahead;         /* that close before this one */
        Payoff payoff;
        RefillRisk refill_risk;
        double stray_rate;         /* how many new VMs a closed host gets in a second */
        const double *stays_empty; /* the chance that it would, at each time of the grid */
        double kept_share;         /* see promises_kept_share() */
} SurplusHost;

/* Fills in the VMs, the hosts and the fleet, and two actions: to wait, and to empty the host. */
void features_for_emptying(const Agent *agent,
                           const SurplusHost *host,
                           const Trends *trends,
                           FeatureGraph *features);

/* After that: replaces the actions by one for each host that the VM may go to. `scores` are the rule's for
 * each of `hosts`, lower for better, and infinite where it may not. */
void features_for_targets(const Agent *agent,
                          const GPtrArray *hosts,
                          const Vm *vm,
                          const double *scores,
                          FeatureGraph *features);
