/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What a replay shows while it runs, and when it is done. */

#include <json.h>

#include "sim/replay/replay.h"

typedef struct ProgressBar {
        bool enabled; /* on a terminal */
        bool shown;
        usec_t due_usec;
        size_t n_runs, n_done;
} ProgressBar;

/* It stays out of sight in a short run. */
ProgressBar progress_bar_new(size_t n_runs);
/* `share` is of the present run. */
void progress_bar_show(ProgressBar *bar, double share);
void progress_bar_hide(ProgressBar *bar);
/* One of the bar's runs. The last clears it. */
ReplayResult replay_with_bar(const Trace *trace, ReplayOptions options, ProgressBar *bar);

DEFINE_CLEANUP(FILE *, fclose)
/* A file is opened before the runs, so that a wrong path shows at once. Closing NULL does nothing. */
int output_open(const char *path, FILE **ret, Error *error);
int output_close(const char *path, FILE *file, Error *error);

double hours(double seconds);

void json_add_count(json_object *object, const char *key, uint64_t count);
/* NAN is null. */
void json_add_number(json_object *object, const char *key, double number, int decimals);

void print_replay(const Trace *trace, const ReplayResult *result);
void print_replay_json(const Trace *trace, const ReplayResult *result);
