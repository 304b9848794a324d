/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Allocations that fail in the middle of an agent's step. The real code answers with abort(), which here
 * ends only that agent: nothing more of it runs, and what it held is lost, as with a process. */

#include "tests/fleet/fleet.h"

/* Calls agent_step() on the host's agent, and returns its result. With `may_fail`, now and then one of its
 * allocations fails, and host->agent is NULL afterwards. It is a violation if the agent goes on. */
int out_of_memory_step(TestHost *host, bool may_fail, const Event *event, Actions *actions, Answer *answer);
