/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The part of the command line that "larsctl simulate" and "larsctl train" share: the traces, and the
 * simulated fleet. */

#include "cli/command/options.h"
#include "sim/replay/replay.h"

typedef struct ReplayArguments {
        Settings *settings; /* of every simulated agent */
        GArray *rooms;      /* Resources of each host from --hosts */
        ReplayOptions replay;

        /* The inputs. */
        const char *const *paths; /* of the traces */
        size_t n_paths;
        const char *readings_path; /* --cpu, or NULL */
        const char *model_path;    /* or NULL */
        bool example;
} ReplayArguments;

/* For a Verb's `shared_options`. They are stored in what replay_arguments() returns. */
extern const VerbOption replay_options[];

/* Returns the process's one ReplayArguments, with defaults for what the command line doesn't give. */
ReplayArguments *replay_arguments(void);

/* Takes the traces' paths, or standard input if there are none. Returns 0, or prints an error and returns
 * EXIT_USAGE. */
int replay_arguments_set_traces(ReplayArguments *arguments, char **paths);

/* Checks that `path`, the value of an option that names an output, is neither "-" nor an input. It may be
 * NULL. Returns 0, or prints an error and returns EXIT_USAGE. */
int replay_arguments_check_output(const ReplayArguments *arguments, const char *option, const char *path);
