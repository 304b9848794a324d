/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A verb is one of larsctl's commands, such as "status". Its file in cli/verbs/ describes it with a Verb,
 * and verb_main() does all that verbs have in common. */

#include <limits.h>

#include "cli/client/fleet.h"
#include "cli/command/options.h"

/* What is opened before a verb runs. */
typedef enum VerbNeeds {
        NEEDS_BUS,         /* `bus` */
        NEEDS_TARGET,      /* `bus`, which leads to the host that --host names, or else to this one */
        NEEDS_HOST,        /* `bus`, and `fleet` with this host, unless --host or --all says otherwise */
        NEEDS_FLEET,       /* `bus`, and `fleet` with every host, unless --host says otherwise */
        NEEDS_AGENT_IF_UP, /* nothing: the verb connects by itself, and goes on if that fails */
        NEEDS_NO_AGENT,    /* nothing: the verb works on files, so its arguments needn't be UTF-8 */
} VerbNeeds;

typedef enum VerbFlags {
        VERB_HOST_OPTION = 1 << 0,   /* it takes --host */
        VERB_ALL_OPTION = 1 << 1,    /* it takes --all */
        VERB_PAGER = 1 << 2,         /* on a terminal its text goes through a pager */
        VERB_TAKES_COMMAND = 1 << 3, /* its arguments are followed by "--" and a command to run */
} VerbFlags;

/* One run of a verb: its parsed command line, and what has been opened for it. */
typedef struct Invocation {
        char **arguments; /* those that aren't options; ends with NULL */
        char **command;   /* with VERB_TAKES_COMMAND, what follows "--"; ends with NULL */
        const char *host; /* the value of --host, ALL_HOSTS for --all, or NULL */
        bool json, no_pager, help;

        sd_bus *bus;
        FleetQuery *fleet;
} Invocation;

#define ANY_NUMBER UINT_MAX

typedef struct Verb {
        const char *name;
        const char *summary;     /* one line, for "larsctl --help" */
        const char *description; /* for "larsctl VERB --help" */

        const char *arguments;       /* for the usage line: "VM [HOST]". NULL if it takes none. */
        const char *brief_arguments; /* for "larsctl --help", if `arguments` is too long there */
        const char
                *other_arguments; /* for a second usage line, or NULL; the verb then checks for a command */
        unsigned min_arguments, max_arguments;

        /* Besides --json, --help and the others that verb_main() adds. Both may be NULL. */
        const VerbOption *options;
        const VerbOption *shared_options; /* a table that several verbs use */

        VerbNeeds needs;
        VerbFlags flags;
        /* With NEEDS_TARGET and no --host: finds the host by the first argument, as reconnect_for_vm() does.
         * It is optional. */
        int (*find_host)(sd_bus **bus, const char *argument, Error *error);

        /* Both return an exit status, or -errno with `error` set, which is then printed and gives status 1.
         * `prepare` is optional. It checks and reads the arguments before anything is opened, and `run`
         * follows only if it returns 0. */
        int (*prepare)(Invocation *invocation, Error *error);
        int (*run)(Invocation *invocation, Error *error);
} Verb;

/* Parses the command line, opens what the verb needs, runs it, and returns the exit status. `argv` starts
 * with the verb's name and ends with NULL, and is reordered. */
int verb_main(const Verb *verb, char **argv);
