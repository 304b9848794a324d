/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Runs a replay behind a progress bar, and prints its score. */

#include "cli/print/json.h"
#include "cli/print/progress.h"
#include "sim/history/fleet-history.h"
#include "sim/replay/replay.h"

/* Replays the trace as one of the bar's runs, and returns the result. The last run erases the bar. */
ReplayResult replay_with_bar(const Trace *trace, ReplayOptions options, ProgressBar *bar);

/* Returns that many seconds in hours. */
double hours(double seconds);

/* Prints the score as text. */
void print_replay(const Trace *trace, const ReplayResult *result, SavingTotals savings);
/* Returns the score as a new object. */
json_object *replay_to_json(const Trace *trace, const ReplayResult *result, SavingTotals savings);
