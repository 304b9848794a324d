/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Runs the operator's commands without waiting for them. No shell is involved: a command line is split into
 * words once, and what larsd adds stays one argument or one variable, whatever it holds. */

#include <systemd/sd-event.h>

#include "base/error.h"
#include "base/units.h"

typedef struct Command Command;

typedef struct CommandSpec {
        const char *line;             /* from the configuration; see base/command-line.h */
        const char *const *arguments; /* appended to its words; ends with NULL, or is NULL */
        const char *const
                *environment; /* "NAME=value", likewise; beside these it gets only PATH and TMPDIR */
        usec_t timeout_usec;  /* after which its process group is killed */
        /* Unless this is 0, its standard output is kept for command_output(), and it is killed if it prints
         * more. */
        size_t output_bytes_max;
} CommandSpec;

/* `result` is 0, an exit status above 0, -ETIMEDOUT, -EFBIG for too much output, -EINTR for a signal, or
 * another -errno if it could not start. Unless it is 0, `failure` is a sentence that names the program and
 * quotes its last line of output.
 */
typedef void (*CommandDone)(void *userdata, int result, const char *failure);

/* Starts the command. Calls `done` once, and never before this returns. `done` may free the command. */
Command *command_start(sd_event *loop, const CommandSpec *spec, CommandDone done, void *userdata);
/* Returns what a command with `output_bytes_max` has printed. The text belongs to the command. */
const char *command_output(const Command *command);
/* Kills it if it still runs, and `done` isn't called then. Accepts NULL. */
void command_free(Command *command);
