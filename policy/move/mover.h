/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The mover books and carries out what a reason proposes. This is the side of it that reasons use. */

#include "policy/agent.h"

/* Can this host start moves of its own accord? Not if it is paused, its fuse has blown, its store is broken
 * or libvirt is down. The mode is the caller's to consider. */
Refusal mover_ready(const Agent *agent, Error *why);

/* Can the VM go to `target`, as far as is known here, and by which mechanism at what effort? It weighs the
 * VM's settings and needs, the link, the dirty rate, and refusals that are remembered, and takes the
 * cheapest mechanism left. The target's room is the caller's to consider. With a NULL target it asks about a
 * typical one. `why` may be NULL, which is faster. */
Refusal mover_assess(const Agent *agent, const Vm *vm, const Peer *target, Estimate *ret, Error *why);

/* One figure by which to compare moves: the transfer's duration, with downtime weighing heavily. */
double estimate_effort_seconds(const Estimate *estimate);

/* Has the VM's dirty rate measured, unless that was done lately. planner_changed() follows. */
void mover_measure(Agent *agent, Vm *vm);

typedef struct PlannedMove {
        Vm *vm; /* with no open move, and passed by mover_assess() */
        Peer *target;
        Peer *alternates[ALTERNATES_MAX]; /* asked at the same time, in case that refuses or is slow; may be
                                             NULL */
} PlannedMove;

/* Books room for all, and only then moves them in the order given, as slots allow. The rules and, for
 * consolidation, planner_confirm() are asked before each starts. If one is refused or fails, those that
 * haven't started are cancelled. Every move ends with planner_move_ended(), never from within this call. */
void mover_propose(
        Agent *agent, Reason reason, uint64_t decision_id, const PlannedMove *proposals, size_t count);

/* Cancels this reason's moves that haven't started. */
void mover_cancel(Agent *agent, Reason reason, const char *why);

/* How many outgoing moves are open, trials aside. */
size_t mover_outgoing(const Agent *agent);

/* Whether a move of this VM is open, in or out. */
bool mover_has(const Agent *agent, const char *vm_id);

/* Whether the journal knows that this move has begun. If it doesn't, as when it comes from a backup, nobody
 * looks after the move's VM, and people may start it elsewhere. So a mark that such a move has left must no
 * longer let it start the VM, should a later backup bring the move back. */
bool mover_remembers(const Agent *agent, uint64_t move_id);

/* For agent.c. */
void mover_restore(Agent *agent, const Move *stored);
void mover_run(Agent *agent);
