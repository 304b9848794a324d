/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Functions return -errno. Where a person needs more than that, they also fill in an Error, which names the
 * thing, the cause and the way out. Whoever handles the failure prints it, once. */

#include <stdarg.h>

#include "base/macro.h"

typedef struct Error {
        char message[1024];
} Error;

/* Sets the message, unless `error` is NULL. The arguments may include error->message, to put context before
 * it. */
void error_format(Error *error, const char *format, ...) _printf_(2, 3);
void error_formatv(Error *error, const char *format, va_list arguments) _printf_(2, 0);

/* Sets the message and evaluates to `code`: return error_set(error, -EINVAL, "%s is not a number.", text);
 */
#define error_set(error, code, ...) (error_format((error), __VA_ARGS__), (code))
