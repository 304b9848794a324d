/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What takes an emptied host back: the fleet's demand, as it rises and falls, and a scheduler that doesn't
 * heed closings. Both are learned. What is learned of the scheduler is kept in agent->status, since peers
 * share it. */

#include "policy/core/context.h"
#include "policy/lifetime/payoff.h"

typedef struct FleetDemand FleetDemand;

/* Squared rises in the fleet's demand, in hosts, and the time that they took. The sums fade, and are stored.
 */
typedef struct DemandSwings {
        double squares;
        double seconds;
} DemandSwings;

/* Release it with free(). */
FleetDemand *demand_new(void);
DemandSwings demand_swings(const FleetDemand *demand);
void demand_restore_swings(FleetDemand *demand, DemandSwings swings);

/* Notes that one host's VMs have gone from the size `from` to `to`. */
void demand_note_change(FleetDemand *demand, Resources from, Resources to);
/* Notes that a VM has come to this host, which says something about the scheduler if it is a new one. */
void demand_note_arrival(Agent *agent, FleetDemand *demand, const Vm *vm);
/* Notes that this host has gone from closed to open. */
void demand_note_opened(const Agent *agent, FleetDemand *demand);
/* Brings all the sums up to now. */
void demand_update(Agent *agent, FleetDemand *demand);

/* Returns whether some arrivals are yet to be judged, which takes another update after a while. */
bool demand_has_open_question(const FleetDemand *demand);
/* Returns whether a new VM came to this closed or empty host so lately that summaries may not show why. */
bool demand_just_needed(const Agent *agent, const FleetDemand *demand);
/* Returns what may undo the emptying of this host, if that leaves so much room in the fleet. */
RefillRisk demand_refill_risk(const Agent *agent, const FleetDemand *demand, double spare_hosts);
/* Returns how many new VMs a closed host gets in a second. */
double demand_closed_arrival_rate(const Agent *agent);
/* Returns the share of the hosts in line that the scheduler can bear to see closed ahead of need. */
double demand_closable_share(const Agent *agent);
