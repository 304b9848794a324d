/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Counts predictions in bins, for the calibration error and the AUC. */

#include "sim/replay/calibration.h"

#include <math.h>

/* Probabilities within e^-12 of 0 or 1 rank as equal. */
#define LOG_ODDS_MAX 12.0

static size_t bin_of(double share, size_t bins) {
        return (size_t) fmin(fmax(share * (double) bins, 0), (double) (bins - 1));
}

void calibration_add(Calibration *calibration, double probability, bool happened) {
        double log_odds = log(probability) - log1p(-probability);
        size_t bin = bin_of(probability, CALIBRATION_BINS);

        calibration->count++;
        calibration->happened += happened;
        calibration->surplus[bin] += probability - happened;
        calibration->predicted[bin] += probability;
        calibration->cases[bin]++;
        calibration->ranked[bin_of((log_odds / LOG_ODDS_MAX + 1) / 2, RANK_BINS)][happened]++;
}

double calibration_error(const Calibration *calibration) {
        double sum = 0;

        for (size_t i = 0; i < CALIBRATION_BINS; i++)
                sum += fabs(calibration->surplus[i]);
        return calibration->count > 0 ? sum / (double) calibration->count : NAN;
}

double calibration_auc(const Calibration *calibration) {
        double wins = 0, below = 0;

        for (size_t i = 0; i < RANK_BINS; i++) {
                double misses = (double) calibration->ranked[i][false];

                wins += (double) calibration->ranked[i][true] * (below + misses / 2);
                below += misses;
        }

        double pairs = below * (double) calibration->happened;
        return pairs > 0 ? wins / pairs : NAN;
}
