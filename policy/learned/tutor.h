/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How training sees and steers an agent's choices. */

#include "policy/agent.h"
#include "policy/learned/network.h"

typedef struct Tutor {
        /* Picks one of the scored candidates, in place of the best. The agent then never falls back. */
        size_t (*choose)(void *userdata, const Agent *agent, Scene *scene);
        void *userdata;
} Tutor;

/* Call it before the agent's first step. */
void planner_set_tutor(Agent *agent, const Tutor *tutor);
