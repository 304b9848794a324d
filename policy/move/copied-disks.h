/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The part that copied disks play in a move: their size beforehand, the space for them on the target, and
 * the bytes that they took. */

#include "policy/core/context.h"
#include "policy/move/message.h"

/* Source. Keeps what the target has found, and adds what it must fetch to a trial's estimate. */
void copied_disks_note_findings(Move *move, const Report *report);

/* Has the local disks of a VM with CopyDisks=yes measured, unless that was done lately. */
void copied_disks_measure(Agent *agent, Vm *vm);
void copied_disks_measured(Agent *agent, const TaskResult *result);

/* Target. Notes the findings of the move's probe, and refuses unless the copies fit beside those of the
 * other open moves. */
Refusal copied_disks_book(const Agent *agent, Move *move, const TaskResult *probe, Error *why);

/* Returns the bytes that the move has really sent, by this observation of its copy. */
uint64_t copied_disks_count(const Move *move, const Observation *copy);
