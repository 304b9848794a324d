/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A rollout is one run of an episode in which the agents draw their choices at random from the network's
 * scores. Several rollouts of one episode give an estimate of the policy gradient. */

#include "policy/neural/network.h"
#include "sim/replay/replay.h"

#define ROLLOUT_STEPS_MAX 512

/* What a return is compared with. */
typedef enum Baseline {
        BASELINE_INPUT, /* the mean return of the same arrivals' rollouts, at the same time */
        BASELINE_PLAIN, /* their mean over all times */
} Baseline;

extern const Names baseline_names;

/* The range and the moments of one input of the network. */
typedef struct InputTally {
        double low, high, count, sum, squares;
} InputTally;

/* Time is counted in steps, since all choices within one share their return. */
typedef struct Rollout {
        usec_t step_usec;
        size_t n_steps;
        double objective_seconds[ROLLOUT_STEPS_MAX]; /* what each step added to the objective */
        double *gradients[ROLLOUT_STEPS_MAX]; /* of the log-probability of the step's choices, or NULL */
        InputTally inputs[INPUT_COUNT];
        uint64_t work;
} Rollout;

/* Runs the episode with the network in the options' settings. The caller frees the result. */
Rollout *rollout_run(const Trace *episode, ReplayOptions options, uint64_t seed);
void rollout_free(Rollout *rollout);

/* Adds to `gradient` the direction in which the objective falls, divided by its noise. The rollouts must be
 * of one episode. Later costs are discounted, by 1/e after `horizon_usec`. */
void rollouts_add_gradient(Rollout *const *rollouts,
                           size_t count,
                           Baseline baseline,
                           usec_t horizon_usec,
                           double gradient[static WEIGHT_COUNT]);
