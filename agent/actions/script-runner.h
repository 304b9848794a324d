/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Runs Script= and MoveCommand= when the agent asks, with the arguments and the environment that the manual
 * lists. The runs for one VM take turns. */

#include "agent/loop/agent-handle.h"
#include "policy/move/script.h"

typedef struct ScriptRunner ScriptRunner;

ScriptRunner *script_runner_new(const AgentHandle *handle);
/* Kills what still runs. */
void script_runner_free(ScriptRunner *runner);

/* Starts or queues the command, and feeds the agent EVENT_SCRIPT_DONE when it has ended. */
void script_runner_start(ScriptRunner *runner, const ScriptRun *run);
