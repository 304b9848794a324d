/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Runs Script= and MoveCommand= when the agent asks, with the arguments and the environment that
 * docs/integration.md lists. */

#include "agent/daemon.h"
#include "policy/move/script.h"

ScriptRunner *script_runner_new(Daemon *daemon);
/* Kills what still runs. */
void script_runner_free(ScriptRunner *runner);

void script_runner_start(ScriptRunner *runner, const ScriptRun *run);
