/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Runs the operator's command for a host, here and with no shell, and notes the signals that end a roll. */

#include <sys/types.h>

#include "policy/roll/turn.h"

/* Returns -errno if the command's program for this host is missing or can't be executed. */
int command_find(char *const *command, const char *host, Error *error);
/* Starts the command. With `shared_input` it reads nothing, since others run beside it. With `quiet` its
 * output goes to standard error. Returns 0 or -errno. */
int command_start(
        char *const *command, const char *host, bool shared_input, bool quiet, pid_t *ret, Error *error);
/* Returns WORK_UNDER_WAY until it has ended, and sets `why` for WORK_FAILED. */
TurnWork command_check(pid_t pid, Error *why);

/* From now on SIGHUP, SIGINT and SIGTERM are only noted, and a reader that has gone away is no harm. */
void signals_catch(void);
/* Returns the signal that has come, or 0. */
int signals_caught(void);
/* Passes it on, unless it came from the terminal, and so has reached the command already. */
void signals_pass_on(pid_t pid);
