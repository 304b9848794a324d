/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Scores predicted probabilities against what happened, in constant memory. */

#include "base/macro.h"

/* Ranking needs finer bins than calibration: these divide the log-odds into steps of about 0.01. */
#define RANK_BINS 2048
#define CALIBRATION_BINS 10

/* A zero-initialised Calibration is empty. */
typedef struct Calibration {
        uint64_t count;
        uint64_t happened;
        double surplus[CALIBRATION_BINS]; /* predicted less happened */
        double predicted[CALIBRATION_BINS];
        uint64_t cases[CALIBRATION_BINS];
        uint64_t ranked[RANK_BINS][2]; /* by whether it happened */
} Calibration;

/* Counts one prediction, and whether the event happened. */
void calibration_add(Calibration *calibration, double probability, bool happened);

/* Returns the gap between prediction and frequency, averaged over ten bins by their weight, or NAN if there
 * is no prediction. */
double calibration_error(const Calibration *calibration);
/* Returns the chance that a case that happened was rated above one that didn't, or NAN without both kinds.
 */
double calibration_auc(const Calibration *calibration);
