/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Runs FenceCommand= for ACTION_FENCE. */

#include "agent/config/config.h"
#include "agent/loop/agent-handle.h"

typedef struct FenceRunner FenceRunner;

FenceRunner *fence_runner_new(const AgentHandle *handle);
/* Kills the commands that still run. */
void fence_runner_free(FenceRunner *runner);

/* Feeds EVENT_FENCE_ENDED with that token, later. */
void fence_runner_start(FenceRunner *runner, const Config *config, const char *host, uint64_t token);
