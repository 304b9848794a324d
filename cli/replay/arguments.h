/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The command line of the commands that run the simulator. */

#include "sim/train/rollout.h"

typedef enum ReplayVerb {
        REPLAY_SIMULATE,
        REPLAY_TRAIN,
} ReplayVerb;

typedef struct ReplayArguments {
        ReplayVerb verb;
        Settings *settings;
        GArray *rooms; /* Resources, from --hosts */
        ReplayOptions replay;
        const char *const *paths;
        size_t n_paths;
        const char *readings_path;
        bool example;
        bool json;
        bool help;

        /* For simulate. */
        const char *model_path;
        const char *events_path;
        const char *report_path;

        /* For train. */
        const char *output_path;
        usec_t time_usec;
        uint64_t jobs;
        Baseline baseline;
        bool must_win;
} ReplayArguments;

/* Parses the command line, calls `run`, and returns the exit status. */
int replay_verb(int argc,
                char **argv,
                ReplayVerb verb,
                const char *help,
                int (*run)(const ReplayArguments *arguments, Error *error));

/* The files, merged into one trace. */
int replay_arguments_load(const ReplayArguments *arguments, Trace **ret, Error *error);
/* A list of traces. Only files whose times are dates are known to be of one history, and merge. */
int replay_arguments_load_all(const ReplayArguments *arguments, GPtrArray **ret, Error *error);

int model_load(const char *path, Network **ret, Error *error);

/* Either may be NULL, and the second "-". */
bool is_same_file(const char *a, const char *b);
