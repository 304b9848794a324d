/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The source's half of a move until its transfer starts: inspect the VM, offer it, and wait for the rest
 * of the plan and for a slot. Nothing has touched the VM yet, so a move can be given up at any point
 * here, and none is taken up again after a restart. */

#include "policy/core/context.h"
#include "policy/move/message.h"

/* Returns a new outgoing move, which agent->moves owns. Unless it is a trial, it becomes vm->move. The
 * caller starts it with handover_enter(). */
Move *
offer_create(Agent *agent, Vm *vm, const Peer *target, Reason reason, const Estimate *estimate, bool trial);

/* Does whatever is due in the states from MOVE_INSPECTING to MOVE_STARTING. */
void offer_advance(Agent *agent, Move *move);

/* Takes the result of TASK_INSPECT. Makes the offer, tries another mechanism, or ends the move. */
void offer_inspected(Agent *agent, Move *move, const TaskResult *result);
/* Makes the offer of a new trial, for a VM that has been inspected already and may be a stand-in. */
void offer_try(Agent *agent, Move *move, const Vm *vm, const VmManifest *manifest);
/* Takes the target's answer. It may book the move, start its transfer, or end it. */
void offer_report(Agent *agent, Move *move, const Report *report);
/* Takes the answer of a peer that isn't the move's target. Its booking is kept in reserve if the move may
 * still need it, and is released otherwise. */
void offer_alternate_report(Agent *agent, Move *move, Peer *alternate, const Report *report);

/* Ends the move as refused, and keeps the VM from being offered to that target again for a while. */
void offer_refuse(Agent *agent, Move *move, Refusal refusal, const char *detail);
