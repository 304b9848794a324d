/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The target's half of a move: it takes the source's orders and libvirt's events, and runs the file for
 * the move's state. Its copy arrives paused, and runs only once the source's can never run again: on the
 * source's commit or, if the source's agent is silent, on the word of its libvirtd that this very
 * migration ended it. Whatever the target reports is in its journal first. */

#include "policy/core/context.h"
#include "policy/move/message.h"

/* Does whatever is due for an incoming move, in any state, and reports to the source. */
void target_advance(Agent *agent, Move *move);

/* --- Events. Each updates the move that it concerns, if there is one. --- */

/* A task of the move has ended. */
void target_observed(Agent *agent, Move *move, const TaskResult *result);
/* A source has sent an order. An offer begins a new move; any other order for an unknown move is answered
 * with TARGET_UNKNOWN. */
void target_order(Agent *agent, const Peer *peer, const Order *order);
/* The operator says whether this host keeps its copy in an unsettled move. */
void target_resolve(Agent *agent, Move *move, bool keep);
/* libvirt reports an active VM. Returns true if it is a copy that a move hasn't handed over, and so no VM
 * of this host. The move then keeps the report. */
bool target_claims_copy(Agent *agent, const VmInfo *info);
/* libvirt reports that the VM has ended. */
void target_copy_gone(Agent *agent, const char *vm_id);

/* --- For the files that handle the target's states --- */

/* Notes the transfer's duration, and enters MOVE_DONE. */
void target_finish(Agent *agent, Move *move, Outcome outcome);
/* The same for a move that has no copy of its own here. If the move has kept the report of somebody
 * else's copy, that goes on to the inventory. */
void target_finish_without_copy(Agent *agent, Move *move, Outcome outcome);
