/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Runs the replays of a ladder of costs, and weighs each host's busy time by its watts. */

#include "cli/report/alternatives.h"

#include "cli/replay/score.h"

static const double cost_factors[LADDER_STEPS] = { 0.2, 0.5, 1, 2, 4, 16 };

Saving alternative_saving(const Alternative *alternative, const Alternative *no_moves) {
        return (Saving){ no_moves->score.host_seconds - alternative->score.host_seconds,
                         { no_moves->busy.kwh - alternative->busy.kwh,
                           no_moves->busy.money - alternative->busy.money } };
}

Alternative alternative_replay(const Trace *trace,
                               ReplayOptions options,
                               const FleetHistory *history,
                               ProgressBar *bar,
                               ReplayResult *ret_result) {
        g_autoptr(GArray) busy_seconds = g_array_new(false, false, sizeof(double));

        options.fleet.busy_seconds = busy_seconds;
        ReplayResult result = replay_with_bar(trace, options, bar);
        Alternative alternative = { options.fleet.settings->migration_cost_usec, result.score };
        EnergyRates rates = energy_rates(history);

        for (size_t i = 0; i < busy_seconds->len; i++)
                energy_add(&alternative.busy,
                           &rates,
                           i < history->hosts->len ? history->hosts->pdata[i] : NULL,
                           g_array_index(busy_seconds, double, i));
        if (ret_result)
                *ret_result = result;
        return alternative;
}

Ladder ladder_new(const ReplayOptions *options, Alternative chosen) {
        return (Ladder){ options->fleet.ignore_closed, chosen, { chosen }, 1 };
}

void ladder_complete(Ladder *ladder,
                     const Trace *trace,
                     ReplayOptions options,
                     const FleetHistory *history,
                     ProgressBar *bar) {
        _cleanup_record_ Settings *settings = record_copy(options.fleet.settings);

        options.fleet.settings = settings;
        options.fleet.ignore_closed = ladder->ignore_closed;
        for (size_t i = 0; i < LADDER_STEPS; i++) {
                settings->migration_cost_usec =
                        usec_from_seconds(cost_factors[i] * usec_to_seconds(ladder->chosen.cost_usec));
                ladder->steps[i] = cost_factors[i] == 1
                                           ? ladder->chosen
                                           : alternative_replay(trace, options, history, bar, NULL);
        }
        ladder->n_steps = LADDER_STEPS;
}
