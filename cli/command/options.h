/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The command line of the commands that talk to the agent. */

#include "base/units.h"

/* Besides --json and --help, which all have. */
typedef enum OptionSet {
        OPTIONS_LIMIT = 1 << 0,
        OPTIONS_MOVE = 1 << 1,
        OPTIONS_HOST = 1 << 2,
        OPTIONS_ALL = 1 << 3,
        OPTIONS_SPAN = 1 << 4,
        OPTIONS_PAGER = 1 << 5, /* parsing the options starts it */
        OPTIONS_DRAIN = 1 << 8,
        OPTIONS_UNDRAIN = 1 << 9,
        OPTIONS_HOLD = 1 << 10,
        OPTIONS_COST = 1 << 11,
        OPTIONS_ROOM = 1 << 12,
        OPTIONS_PLACE = 1 << 16,
} OptionSet;

typedef struct Usage {
        const char *arguments; /* "VM [HOST]" */
        int minimum, maximum;  /* how many */
        const char *description;
        OptionSet options;
} Usage;

typedef struct Options {
        bool json;
        bool dry_run;
        bool no_wait;
        bool no_pager;
        const char *host; /* a scope for fleet_query_open() */
        usec_t since_usec, until_usec;
        uint64_t limit;
        bool dormant, cancel, recall, release;
        usec_t notice_usec, for_usec; /* 0 unless given */
        uint64_t priority;
        const char *name, *group;
        char **arguments; /* ends with NULL */
        int exit_status;
} Options;

/* False if it has printed the help or an error, and the command should return ret->exit_status. */
bool options_parse(int argc, char **argv, const Usage *usage, Options *ret);
