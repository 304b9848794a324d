/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Trains a network by policy gradient, a round at a time. It has no clock: all follows from the options, and
 * from the work done so far. So a training repeats exactly, however often it is stopped and resumed. */

#include "sim/train/episode.h"
#include "sim/train/rollout.h"

#define CURVE_POINTS 8

typedef struct TrainingOptions {
        ReplayOptions replay; /* the seed is the training's */
        const GPtrArray *traces;
        Baseline baseline;
        uint64_t work; /* in all, as a Score counts it */
        unsigned jobs;
} TrainingOptions;

#define HELD_OUT_EPISODES_MAX 32

/* The result of a policy on the held-out episodes, which stay the same throughout a training. */
typedef struct Validation {
        size_t count;
        double overhead_seconds[HELD_OUT_EPISODES_MAX]; /* the objective, less the lower bound */
} Validation;

/* Returns the overhead, summed over the episodes. */
double validation_overhead_seconds(const Validation *validation);
/* Returns whether its overhead is below the alternate's, by more than the standard error of the
 * difference. */
bool validation_wins(const Validation *validation, const Validation *alternate);

/* All that changes from round to round, beside the network. */
typedef struct TrainingProgress {
        uint64_t rounds;
        uint64_t work;
        double first_moments[WEIGHT_COUNT];
        double second_moments[WEIGHT_COUNT];
        size_t n_points;
        double curve_seconds[CURVE_POINTS]; /* the validated overhead after each equal part of the work */
} TrainingProgress;

typedef struct Trainer {
        TrainingOptions options;
        GArray *sources;     /* TrainingTrace */
        GPtrArray *held_out; /* Trace */
        Network *network;
        TrainingProgress progress;
        Validation rule;
        Validation latest; /* of the present network, or empty */
} Trainer;

/* Makes a new network, cuts the held-out episodes, and validates the hand-made rule on them. Returns
 * -ENODATA if a trace has too few VMs. */
int trainer_new(const TrainingOptions *options, Trainer **ret, Error *error);
void trainer_free(Trainer *trainer);
DEFINE_CLEANUP(Trainer *, trainer_free)

/* Runs one round of training, or the validation for the curve's next point. */
void trainer_advance(Trainer *trainer);

static inline bool trainer_is_done(const Trainer *trainer) {
        return trainer->progress.n_points >= CURVE_POINTS;
}

/* Returns the share of the work that is done, from 0 to 1. */
static inline double trainer_share_done(const Trainer *trainer) {
        return MIN((double) trainer->progress.work / (double) trainer->options.work, 1);
}

/* Returns the validation of the present network, which it runs unless that is in `latest` already. */
const Validation *trainer_validate_latest(Trainer *trainer);
/* Runs the held-out episodes as the daemon would, with its fallbacks, and returns the result. Without a
 * network it validates the hand-made rule. */
Validation trainer_validate(const Trainer *trainer, const Network *network);
