/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Carries a roll out. policy/roll/ decides each step, and this makes the calls and runs the commands. */

#include "cli/roll/crew.h"
#include "policy/roll/restart.h"

typedef struct RunnerOptions {
        char *const *command;
        RollOptions plan; /* the runner sets `within_usec` */
        DrainFallback fallback;
        usec_t deadline_usec; /* on the monotonic clock, or 0 */
        RestartWatch restart;
        bool quiet;
} RunnerOptions;

/* Hands out the record for the first time. If that is refused, the hosts that have taken it get it again,
 * with `state_if_refused`. Returns 0 or -errno. */
int runner_claim(Crew *crew, Roll *roll, RollState state_if_refused, Error *error);

/* After that, runs until the roll is done, or has stopped, and leaves that in its record, on every host that
 * answers. Returns -errno if the roll has stopped. */
int runner_run(Crew *crew, Roll *roll, const RunnerOptions *options, Error *error);
