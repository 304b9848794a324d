/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void error_format(Error *error, const char *format, ...) {
        Error formatted;
        va_list arguments;

        if (!error)
                return;

        va_start(arguments, format);
        (void) vsnprintf(formatted.message, sizeof formatted.message, format, arguments);
        va_end(arguments);
        text_repair_utf8(formatted.message);
        *error = formatted;
}
