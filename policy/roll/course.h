/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The course of a whole roll: whether a run begins one or goes on with the last, and which turns begin. */

#include "policy/roll/plan.h"

/* What the operator has asked for. */
typedef struct RollWish {
        char *const *hosts; /* ends with NULL */
        bool hosts_named;   /* otherwise they are the whole fleet */
        char *const *command;
        bool any_command; /* go on with an unfinished roll, whatever its command was */
        const char *runner_id;
        const char *runner_host;
        usec_t wall_usec;
        bool expect_reboot, no_expect_reboot; /* with neither, an unfinished roll says */
        bool settle_given;                    /* otherwise an unfinished roll's holds, if it is longer */
        usec_t settle_usec;
} RollWish;

/* Returns whichever is the later record. Either may be NULL. */
const Roll *roll_later(const Roll *a, const Roll *b);

/* Gives a new record for this run, which goes on with `latest` if that is unfinished. Named hosts then
 * replace those that aren't done. `latest` may be NULL. Returns -EEXIST if it had another command,
 * -EINVAL for a command that would hit the wrong host, and -E2BIG for too many hosts. */
int roll_take_up(const Roll *latest, const RollWish *wish, Roll **ret, Error *error);

/* Returns a new list of the turns of `latest` whose hosts are in maintenance, and that `roll` doesn't go on
 * with. Either may be NULL. */
GPtrArray *roll_dropped_turns(const Roll *latest, const Roll *roll);

/* Opens the turns of the plan's first batch. Returns false, and changes nothing, if that is blocked. */
bool roll_begin_batch(Roll *roll, const RollPlan *plan, Error *why);

/* Puts the host's name before the text, unless that begins with it. The caller frees the result. */
char *roll_about_host(const char *host, const char *text);
/* Returns a sentence, which the caller frees. */
char *roll_describe_blocker(const RollStep *step, const RollBlocker *blocker);

/* Returns a new vector of the command's words, with the host for "%h" and "%" for "%%". */
char **roll_expand_command(char *const *command, const char *host);
