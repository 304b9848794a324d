/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Runs other programs, such as virsh and certtool. */

#include "base/error.h"

/* Runs a program from the PATH in the C locale, with no shell and no input, and waits for it. `argv` ends
 * with NULL. Returns 0, -ENOENT if there is no such program, or -EIO if it fails, with the last line of its
 * standard error as the error. `ret_output` may be NULL, and is set whenever the program ran. */
int subprocess_run(const char *const *argv, char **ret_output, Error *error);

#define ARGV(...) ((const char *const[]){ __VA_ARGS__, NULL })
