/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the handover tells mover.c. The parts above move/ use mover.h instead. */

#include "policy/core/context.h"

/* Takes note of how an outgoing move ended: counts it for the fuse, learns from its duration, cancels the
 * rest of its plan if it fell through, runs Script=, and sends NOTICE_MOVE_ENDED. */
void mover_ended(Agent *agent, Move *move);

/* Notes in the Vm the dirty rate that a TASK_MEASURE or TASK_INSPECT has found. */
void mover_measured(Agent *agent, const TaskResult *result);
