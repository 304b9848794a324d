/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The source gives the VM up. A saved or shut-off VM loses its definition here first, and only then is
 * the target told, so it can stay until that moment. After a live migration the guest stands still, so
 * the target is told first, and edits that come too late to keep the VM here are sent after it. */

#include "policy/core/context.h"

/* Enters MOVE_COMMITTING. With `fresh`, the target may run its copy. Without, it is only told that the
 * copy here has ended, for a cause that isn't known. */
void source_commit(Agent *agent, Move *move, bool fresh);

/* In that state: undefines the VM here, repeats the commit, and ends the move once the VM has arrived.
 * Enters MOVE_RETURNING if the target has dropped its copy, or somebody has touched the VM here. */
void source_advance_committing(Agent *agent, Move *move);
/* Takes a task's result in that state. Clears move->fresh if it can't be told who undefined the VM. */
void source_commit_observed(Agent *agent, Move *move, const TaskResult *result);

/* Sets, in a TASK_DISCARD, which edits of the VM it may pass over and whether it keeps the definition. */
void source_plan_discard(const Move *move, Task *task);
