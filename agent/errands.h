/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Runs Script= and MoveCommand= when the agent asks, with the arguments and the environment that
 * docs/integration.md lists. */

#include "agent/daemon.h"
#include "policy/move/script.h"

Errands *errands_new(Daemon *daemon);
/* Kills what still runs. */
void errands_free(Errands *errands);

void errands_start(Errands *errands, const ScriptRun *errand);
