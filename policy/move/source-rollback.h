/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The source of a move that has failed or was withdrawn. It takes back what the move itself did to the
 * VM, and nothing that somebody else did. */

#include "policy/core/context.h"

/* In MOVE_RETURNING: loads, resumes and defines the VM here again, as far as that is safe, and then
 * enters MOVE_ABORTING. */
void source_advance_returning(Agent *agent, Move *move);
/* In MOVE_ABORTING: repeats the abort until the target has dropped its copy, and then ends the move. */
void source_advance_aborting(Agent *agent, Move *move);

/* Sets, in a TASK_ADOPT on the source, whether it defines the VM and turns its autostart on. */
void source_plan_adoption(const Move *move, Task *task);
