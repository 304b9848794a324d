/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Splits the command lines that the operator configures, such as Script=. A line is an absolute path and its
 * arguments, with quotes and backslashes as in a shell. Nothing is expanded. */

#include "base/error.h"

/* Gives the words, which the caller frees with g_strfreev(). Returns -EINVAL if a quote is left open or the
 * program is not an absolute path, with a message that starts with the text at fault. */
int command_line_split(const char *line, char ***ret_words, Error *error);
