/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Formats an Error's message, shortening it in the middle if it is too long. */

#include "base/error.h"

#include <glib.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

#define GAP "[...]"

void error_formatv(Error *error, const char *format, va_list arguments) {
        const size_t room = sizeof error->message;

        if (!error)
                return;

        g_autofree char *text = g_strdup_vprintf(format, arguments);
        size_t length = strlen(text), tail = room / 2;

        /* A message is long because of a value that it quotes. Its end, with the cause and the remedy, is
         * kept. */
        if (length < room)
                memcpy(error->message, text, length + 1);
        else
                (void) snprintf(error->message,
                                room,
                                "%.*s" GAP "%s",
                                (int) (room - tail - sizeof GAP),
                                text,
                                text + length - tail);
        text_repair_utf8(error->message);
}

void error_format(Error *error, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        error_formatv(error, format, arguments);
        va_end(arguments);
}
