/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The mover books and carries out the moves that a reason proposes. This is all that the parts above move/
 * see of it. docs/design/handover.md describes the protocol. */

#include "policy/core/context.h"
#include "policy/fleet/targets.h"

/* A job of many moves keeps this many open for each slot. Some are then inspected and booked while others
 * transfer, and no slot stands idle. */
#define MOVES_PER_SLOT 3

/* --- For the reasons --- */

typedef struct PlannedMove {
        Vm *vm; /* without an open move */
        TargetChoice target;
} PlannedMove;

/* Books room for all, and only then moves them in the order given, as slots allow. The rules and the reason
 * are asked again before each starts. If one is refused or fails, those that haven't started are cancelled.
 * Every move ends with NOTICE_MOVE_ENDED, never from within this call. */
void mover_propose(
        Agent *agent, Reason reason, uint64_t decision_id, const PlannedMove *moves, size_t count);

/* Asks `target` whether it could take the VM, which books and changes nothing. Returns the trial's id. The
 * reasons run when it has ended. Without a `manifest` it inspects the VM first. */
uint64_t mover_begin_trial(Agent *agent,
                           Vm *vm,
                           const Peer *target,
                           Reason reason,
                           const Estimate *estimate,
                           const VmManifest *manifest);
/* Has the VM inspected for trials, and with `measure` its dirty rate too. Returns the move_id that the
 * TaskResult will have. */
uint64_t mover_inspect(Agent *agent, const Vm *vm, bool measure);

/* Give up one outgoing move, or all of a reason's, unless the transfer has started. */
void mover_cancel_move(Agent *agent, Move *move, const char *why);
void mover_cancel(Agent *agent, Reason reason, const char *why);

/* Gives up an outgoing move even during its transfer. Returns false if it is too late for that. It may yet
 * prove too late, and the move then ends as usual. */
bool mover_withdraw(Agent *agent, Move *move, const char *why);

/* Has the VM's dirty rate measured, unless that was done lately. A review follows. */
void mover_measure(Agent *agent, Vm *vm);
/* Has the clock of a guest set, which has just been resumed from an image. Nothing waits for that. */
void mover_set_guest_clock(Agent *agent, const char *vm_id);

/* Returns how many outgoing moves are open, trials aside. */
size_t mover_outgoing(const Agent *agent);
/* Returns for how long an outgoing move has been waiting for a slot on its target, or 0. */
usec_t mover_queued_usec(const Agent *agent, const Move *move);
/* Returns what the target of an outgoing move or trial has found out. */
const TargetFindings *mover_target_findings(const Move *move);
/* Returns whether an incoming move has made its copy a VM of this host. */
bool mover_has_handed_over(const Move *move);

/* Returns whether the journal knows that this move has begun. If it doesn't, as when it comes from a backup,
 * nobody looks after the move's VM, and people may start it elsewhere. So a mark that such a move has left
 * must no longer let it start the VM, should a later backup bring the move back. */
bool mover_remembers(const Agent *agent, uint64_t move_id);

/* Ends the VM's move, if this host's death has cut one short. Returns true once the VM has no open move. */
bool mover_end_recovered(Agent *agent, const Recovery *recovery);

/* --- For the operator's requests --- */

/* Pausing cancels the moves that haven't started. Resuming also resets the fuse. */
void mover_set_paused(Agent *agent, bool paused);
/* Settles an unsettled move: this host keeps its copy of the VM, or gives it up. */
void mover_resolve(Agent *agent, Move *move, bool keep);

/* --- For agent.c --- */

void move_free(void *pointer);
/* Takes what concerns moves from an event: stored rows, finished tasks, and the peers' orders and reports.
 */
void mover_on_event(Agent *agent, const Event *event);
/* Repeats what the moves last told a peer that has come or gone. */
void mover_peer_changed(Agent *agent, const Peer *peer);

/* libvirt's reports, which go on to the inventory unless they are about a move's own copy. */
void mover_vm_seen(Agent *agent, const VmInfo *info, usec_t at_usec);
void mover_vm_gone(Agent *agent, const char *id, Ending ending, usec_t at_usec);
/* Ends the restored lives that libvirt didn't report. */
void mover_drop_unconfirmed_vms(Agent *agent);

/* Advances every move, if agent->mover_wake_usec has come, and sets that anew. */
void mover_run(Agent *agent);
