/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Replays the same VMs with other settings, to show what those would have saved and cost. */

#include "cli/print/progress.h"
#include "sim/history/energy.h"
#include "sim/replay/replay.h"

/* A ladder goes from a fifth of the MigrationCost= in force to 16 times it. */
#define LADDER_STEPS 6

/* The outcome of one replay. */
typedef struct Alternative {
        usec_t cost_usec;
        Score score;
        Energy busy; /* what its busy hosts draw at their idle watts; VMs draw the same wherever they run */
} Alternative;

/* Replays that differ only in MigrationCost=. */
typedef struct Ladder {
        bool ignore_closed;
        Alternative chosen;              /* at the cost in force */
        Alternative steps[LADDER_STEPS]; /* by rising cost, with the chosen one among them */
        size_t n_steps;
} Ladder;

/* What an alternative saves against one with no moves, if the hosts that it empties are powered off. */
typedef struct Saving {
        double seconds;
        Energy energy;
} Saving;

Saving alternative_saving(const Alternative *alternative, const Alternative *no_moves);

/* Replays the trace as one of the bar's runs. The replay's hosts have the watts and prices of those of
 * `history`, in order, and any further ones the mean. `ret_result` may be NULL. */
Alternative alternative_replay(const Trace *trace,
                               ReplayOptions options,
                               const FleetHistory *history,
                               ProgressBar *bar,
                               ReplayResult *ret_result);

/* Returns a ladder whose only step is the outcome of a replay with `options`. */
Ladder ladder_new(const ReplayOptions *options, Alternative chosen);
/* Adds the other steps, which takes LADDER_STEPS - 1 of the bar's runs. */
void ladder_complete(Ladder *ladder,
                     const Trace *trace,
                     ReplayOptions options,
                     const FleetHistory *history,
                     ProgressBar *bar);
