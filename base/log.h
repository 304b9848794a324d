/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Messages for people. They go to standard error unless a program sets a sink, as the daemon does for the
 * journal. policy/ never logs: it returns notices among its actions. */

#include <syslog.h>

#include "base/macro.h"

typedef void (*LogSink)(int priority, const char *message);

/* Set where messages go, and the least urgent priority that is written. Call these before starting threads.
 */
void log_set_sink(LogSink sink);
void log_set_max_priority(int priority);

/* Writes one message with a syslog priority. Leaves errno as it was. */
void log_full(int priority, const char *format, ...) _printf_(2, 3);

#define log_debug(...) log_full(LOG_DEBUG, __VA_ARGS__)
#define log_info(...) log_full(LOG_INFO, __VA_ARGS__)
#define log_notice(...) log_full(LOG_NOTICE, __VA_ARGS__)
#define log_warning(...) log_full(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_full(LOG_ERR, __VA_ARGS__)
