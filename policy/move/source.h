/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The source's half of a move: it sends the orders, takes the target's reports and libvirt's events, and
 * runs the file for the move's state. The source decides the outcome, by three rules:
 *
 *   Commit only when this move has ended the copy here, and it can never run again.
 *   Start or resume the VM here only when this move has stopped it, and nobody has touched it since.
 *   Whatever somebody else has done to the VM stands.
 *
 * Each rests on what libvirt shows, and never on the journal alone, which may come from a backup. */

#include "policy/core/context.h"
#include "policy/move/message.h"

/* Does whatever is due for an outgoing move, in any state. */
void source_advance(Agent *agent, Move *move);

/* Returns whether an outgoing move goes forward, and has yet to reach the point of no return. */
bool source_can_withdraw(const Move *move);

/* --- Events. Each updates the move that it concerns, if there is one. --- */

/* A task of the move has ended. */
void source_observed(Agent *agent, Move *move, const TaskResult *result);
/* A target has reported. If the move is over or unknown here, the target is told so. */
void source_report(Agent *agent, Peer *peer, const Report *report);
/* The operator says whether this host keeps the VM of an unsettled move. */
void source_resolve(Agent *agent, Move *move, bool keep);
/* See EVENT_VM_MIGRATED_OUT. */
void source_migrated_out(Agent *agent, const char *vm_id);
/* libvirt reports the VM as active here. */
void source_vm_seen(Agent *agent, const VmInfo *info);
/* libvirt reports that the VM has ended. Returns whether a move's transfer accounts for that. */
bool source_vm_gone(Agent *agent, const char *vm_id, Ending ending, usec_t at_usec);

/* --- For the files that handle the source's states --- */

/* Send an order now: to the move's target, or to another peer that has its offer. */
void source_send(Agent *agent, const Move *move, OrderStep step);
void source_send_to(Agent *agent, const Move *move, const char *peer, OrderStep step);
/* Sends the order to the target if handover_send_due() says so. */
void source_repeat(Agent *agent, Move *move, OrderStep step);

/* Notes that the move is to be given up. The operator is told the first cause that was given. */
void source_fail(Move *move, Refusal refusal, const char *why);
/* Notes that the move is to be given up because of what somebody did, which doesn't count as a failure.
 * `clause` says what, such as "destroyed the VM". */
void source_withdraw(Move *move, const char *clause);
/* Returns the clause for somebody's starting the VM again on the source. */
const char *source_restart_clause(const Move *move);

/* Enters MOVE_DONE, and tells the mover. */
void source_finish(Agent *agent, Move *move, Outcome outcome);
