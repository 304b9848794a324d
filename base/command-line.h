/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Splits the command lines that the operator configures, such as Script=. A line is an absolute path and its
 * arguments, with quotes and backslashes as in a shell. Nothing is expanded.
 *
 * Any value in larsd.conf may stand in quotes, so a line that is all in one pair has two readings:
 * "/opt/my tools/hook" is one path, and "/bin/echo hello" is a program and its argument. */

#include "base/error.h"

/* Returns -EINVAL unless the line has a reading in which all quotes are closed and the program is an
 * absolute path. The message starts with the text at fault. Does no I/O. */
int command_line_check(const char *line, Error *error);

/* Gives the words, which the caller frees with g_strfreev(), or fails as command_line_check() does. Of two
 * readings it takes the shell's, unless only the other names a file that exists. */
int command_line_split(const char *line, char ***ret_words, Error *error);
