/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Where the planner's lifetimes come from. Replacing them, and nothing else, shows what prediction is worth.
 * A zeroed Predictor is the learned model, which is what an agent starts with. */

#include "policy/agent.h"

typedef struct Predictor {
        /* Ignore groups, shapes and use: one lifetime curve serves all VMs, each at its own age. */
        bool one_curve;

        /* If set, this replaces the model: when the VM ends, on the agent's clock, or USEC_INFINITY.
         * `vm_id` is NULL for the new VM that placement_best_host() is being asked about. */
        usec_t (*end_of)(void *userdata, const char *vm_id);
        void *userdata;
} Predictor;

/* Call it before the agent's first step. */
void lifetime_set_predictor(Agent *agent, const Predictor *predictor);
