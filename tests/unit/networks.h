/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Networks that no training would give. Each claims to have seen every input, so that it is trusted. */

#include "policy/neural/network.h"

/* Adds `bias` to the rule's score for emptying a host. */
static inline Network *network_biased(double bias) {
        Network *network = network_new(&(Random){ 1 });

        for (NetworkInput input = 0; input < INPUT_COUNT; input++) {
                network->low[input] = -2;
                network->high[input] = 2;
        }
        network->weights[layer_offset(LAYER_EMPTY_SCORE + 1) - 1] = bias;
        return network;
}

static inline Network *network_random(uint64_t seed, double scale) {
        Network *network = network_biased(0);
        Random random = { seed };

        for (size_t i = 0; i < WEIGHT_COUNT; i++)
                network->weights[i] = scale * random_normal(&random);
        return network;
}
