/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How "larsctl train" sees and steers an agent's choices. */

#include "policy/core/context.h"
#include "policy/neural/network.h"

typedef struct TrainingHook {
        /* Picks one of the scored actions, in place of the best. The agent then never falls back on the
         * rule. */
        size_t (*choose)(void *userdata, const Agent *agent, FeatureGraph *features);
        void *userdata;
} TrainingHook;
