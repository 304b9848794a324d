/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The target in MOVE_ADOPTING: the source's copy can never run again, so the copy here becomes the VM. */

#include "policy/core/context.h"

/* Resumes the copy, defines it, adds it to the inventory and ends the move. If the copy is gone, it is
 * loaded again where that is safe; otherwise the move is dropped, or ends as stopped. */
void target_advance_adopting(Agent *agent, Move *move);

/* Sets, in a TASK_ADOPT on the target, whether it defines the VM and turns its autostart on. */
void target_plan_adoption(const Move *move, Task *task);
