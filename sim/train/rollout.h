/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One run of an episode in which the agents draw their choices from the network's scores, and what a few
 * such runs teach: the policy gradient. */

#include "policy/neural/network.h"
#include "sim/replay/replay.h"

#define ROLLOUT_STEPS_MAX 512

/* What a return is compared with. */
typedef enum Baseline {
        BASELINE_INPUT, /* the mean return of the same arrivals' rollouts, at the same time */
        BASELINE_PLAIN, /* their mean over all times */
} Baseline;

extern const Names baseline_names;

typedef struct InputTally {
        double low, high, count, sum, squares;
} InputTally;

/* Time is counted in steps, since all choices within one share their return. */
typedef struct Rollout {
        usec_t step_usec;
        size_t n_steps;
        double objective_seconds[ROLLOUT_STEPS_MAX]; /* that each step added */
        double *gradients[ROLLOUT_STEPS_MAX];        /* of the logarithm of its choices' chance; or NULL */
        InputTally inputs[INPUT_COUNT];
        uint64_t work;
} Rollout;

/* The network is that of the options' settings. */
Rollout *rollout_run(const Trace *episode, ReplayOptions options, uint64_t seed);
void rollout_free(Rollout *rollout);

/* Of rollouts of one episode: adds the direction in which the objective falls, in units of its noise. Later
 * costs count for less, by 1/e after `foresight_usec`. */
void rollouts_add_gradient(Rollout *const *rollouts,
                           size_t count,
                           Baseline baseline,
                           usec_t foresight_usec,
                           double gradient[static WEIGHT_COUNT]);
