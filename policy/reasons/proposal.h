/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the reasons share that move one VM at a time, together with the VMs that it is kept with. Such a
 * reason finds its best Proposal, and passes it to proposal_decide(). */

#include "policy/fleet/targets.h"

/* A move that a reason would make or, without a target, why it makes none. */
typedef struct Proposal {
        GPtrArray *vms; /* Vm, from affinity_group_of(); may be NULL without a target */
        Peer *target;
        double gain_seconds;
        double cost_seconds;
        Error why; /* for the operator, in plain words. The decision's explanation adds the figures. */
} Proposal;

void proposal_done(Proposal *proposal);
#define _cleanup_proposal_ _cleanup_(proposal_done)

/* Returns whether the reason should look for a proposal now: no move out of this host is open, and it hasn't
 * just decided. */
bool proposal_is_due(Agent *agent, Reason reason);

/* Returns its `why` and, if it has a target, its gain and cost, as a new string. */
char *proposal_explain(const Proposal *proposal);

/* Puts the decision in force, records it if it is a new one and, if the host may act, begins the moves. */
void proposal_decide(Agent *agent, Reason reason, const Proposal *proposal);

/* Begins the moves of VMs that are kept together, with no decision of their own. Returns the first one's id.
 */
uint64_t propose_moves(
        Agent *agent, Reason reason, uint64_t decision_id, const GPtrArray *vms, const TargetChoice *target);

/* Returns for how many seconds of the next day the VM is expected to live, which is how long a move's gain
 * lasts. If `weight` is given, it says what share of the gain is left so many seconds ahead. */
double gain_lasts_seconds(const Agent *agent,
                          const Vm *vm,
                          double (*weight)(const void *data, double seconds),
                          const void *data);
