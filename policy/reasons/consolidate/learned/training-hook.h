/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How training sees and steers an agent's choices. */

#include "policy/agent.h"
#include "policy/neural/network.h"

typedef struct TrainingHook {
        /* Picks one of the scored candidates, in place of the best. The agent then never falls back. */
        size_t (*choose)(void *userdata, const Agent *agent, FeatureGraph *features);
        void *userdata;
} TrainingHook;

/* Call it before the agent's first step. */
void learned_set_training_hook(Agent *agent, const TrainingHook *training_hook);
