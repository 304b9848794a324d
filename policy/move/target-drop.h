/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The target in MOVE_DROPPING: it gives the move up, and leaves nothing of the VM that could be started. */

#include "policy/core/context.h"

/* --- Each enters MOVE_DROPPING, with the sentence that the operator is told. --- */

void target_drop(Agent *agent, Move *move, const char *why);
/* For a copy that has disappeared. Any disks that were copied here are kept. */
void target_drop_vanished(Agent *agent, Move *move, const char *why);
/* For a move of which the source has no record. Sets move->taken. */
void target_drop_forgotten(Agent *agent, Move *move);
/* For a copy that somebody has started, deleted or destroyed. Sets move->taken if the VM may have run. */
void target_drop_for_operator(Agent *agent, Move *move);

/* --- In that state --- */

/* Discards the copy, and then ends the move as failed. A copy that somebody has resumed is adopted
 * instead. */
void target_advance_dropping(Agent *agent, Move *move);
