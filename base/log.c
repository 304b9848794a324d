/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sends messages to standard error, or to the sink that the program has set. */

#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static LogSink current_sink;
static int max_priority = LOG_INFO;

void log_set_sink(LogSink sink) {
        current_sink = sink;
}

void log_set_max_priority(int priority) {
        max_priority = priority;
}

void log_full(int priority, const char *format, ...) {
        char message[2048];
        va_list arguments;
        int saved_errno = errno;

        if (priority > max_priority)
                return;

        va_start(arguments, format);
        (void) vsnprintf(message, sizeof message, format, arguments);
        va_end(arguments);

        if (current_sink)
                current_sink(priority, message);
        else
                (void) fprintf(stderr, "%s\n", message);
        errno = saved_errno;
}
