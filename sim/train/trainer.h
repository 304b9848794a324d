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

/* A policy on the held-out episodes, which are the same for every trial of a training. */
#define HELD_OUT_EPISODES_MAX 32
typedef struct Validation {
        size_t count;
        double overhead_seconds[HELD_OUT_EPISODES_MAX]; /* the objective, less the lower bound */
} Validation;

double validation_overhead_seconds(const Validation *validation);
/* Is its overhead less, by more than the standard error of the difference? */
bool validation_wins(const Validation *validation, const Validation *alternate);

/* All that changes from round to round, beside the network. */
typedef struct TrainingProgress {
        uint64_t rounds;
        uint64_t work;
        double first_moments[WEIGHT_COUNT];
        double second_moments[WEIGHT_COUNT];
        size_t n_points;
        double curve_seconds[CURVE_POINTS]; /* the overhead in a trial after each equal part of the work */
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

/* Tries the hand-made rule. Fails if the traces have too few VMs. */
int trainer_new(const TrainingOptions *options, Trainer **ret, Error *error);
void trainer_free(Trainer *trainer);
DEFINE_CLEANUP(Trainer *, trainer_free)

/* One round, or the trial for the curve's next point. */
void trainer_advance(Trainer *trainer);

static inline bool trainer_is_done(const Trainer *trainer) {
        return trainer->progress.n_points >= CURVE_POINTS;
}

static inline double trainer_share_done(const Trainer *trainer) {
        return MIN((double) trainer->progress.work / (double) trainer->options.work, 1);
}

/* Of the present network. */
const Validation *trainer_validate_latest(Trainer *trainer);
/* As the daemon would run it, with its fallbacks. Without a network it tries the hand-made rule. */
Validation trainer_validate(const Trainer *trainer, const Network *network);

/* checkpoint.c */
char *checkpoint_text(const Trainer *trainer);
/* -ESTALE if it is of another training. */
int checkpoint_restore(Trainer *trainer, const char *path, const char *text, Error *error);
