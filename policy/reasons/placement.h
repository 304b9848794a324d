/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Where a new VM should start: NILAS and LAVA from Ling et al., "LAVA: Lifetime-Aware VM Allocation with
 * Learned Distributions and Adaptation to Mispredictions" (MLSys 2025), and plain packing. */

#include "policy/fleet/targets.h"

typedef struct PlacementState PlacementState;

/* For "larsctl place": reserves room on the best host that the VM's rules allow, that has what it needs and
 * that still has the room, and sets answer->job_id. Nothing makes way. Returns -EINVAL for a bad VM, and
 * -EPERM if no host will do. */
int placement_reserve(Agent *agent, const VmInfo *info, const RequestOptions *options, Answer *answer);

/* Gives a RankedHost for each host that answers, the best first, and changes nothing. Where the VM's size is
 * 0, it counts as one of the fleet's larger VMs. Returns -EINVAL for a bad VM. */
int placement_rank_all(
        const Agent *agent, usec_t now_usec, const VmInfo *info, GPtrArray **ret, Error *error);

/* Names the best hosts for a new VM without rules, the best first, and returns how many there are. This host
 * may be one. It changes nothing. */
size_t placement_rank_hosts(const Agent *agent,
                            usec_t now_usec,
                            Resources size,
                            const char *group,
                            Declaration declared,
                            const char **ret,
                            size_t limit);
/* Returns the first of those, or NULL if no host has room. */
const char *placement_best_host(const Agent *agent, usec_t now_usec, Resources size, const char *group);

/* Returns a new array with the names of the hosts for a dormant VM of this host, the best first. They rank
 * as for a new VM, but this host wins a tie, and if a move is `costly` it comes first unless it is closed.
 */
GPtrArray *placement_rank_for_start(Plan *plan, const Vm *vm, bool costly);

PlacementState *placement_new(void);
void placement_free(PlacementState *placement);
/* Keep this host's LAVA class, in agent->status, in step with its VMs and with time. */
void placement_on_notice(Agent *agent, const Notice *notice);
void placement_update_class(Agent *agent);
