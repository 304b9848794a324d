/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps the hook's marks in step with what the agent knows of recoveries, and tells the agent what the hook
 * and the operator have done with them. See hooks/guard.h. */

#include "agent/log/health.h"
#include "agent/loop/agent-handle.h"
#include "agent/loop/workers.h"

typedef struct GuardMarks GuardMarks;

/* It does nothing until guard_marks_start(). */
GuardMarks *
guard_marks_new(const AgentHandle *handle, Workers *workers, Health *health, const char *state_directory);
void guard_marks_free(GuardMarks *marks);

/* Call it once the agent is restored and the hook's questions are answered. It feeds the agent. */
void guard_marks_start(GuardMarks *marks);
/* Call it after TOPIC_OWNERSHIP and after a reload. It doesn't feed the agent before it returns. */
void guard_marks_update(GuardMarks *marks);
