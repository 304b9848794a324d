/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "base/error.h"

/* Runs a program from the PATH in the C locale, with no shell and no input. `argv` ends with NULL. Returns
 * -ENOENT if there is no such program, and -EIO if it fails, with the last of what it said as the error.
 * `ret_output` may be NULL, and is set whenever the program ran. */
int subprocess_run(const char *const *argv, char **ret_output, Error *error);

#define ARGV(...) ((const char *const[]){ __VA_ARGS__, NULL })
