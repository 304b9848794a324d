/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps the latest report on the fleet for GetReport, and has the program larsd-report work out a new one on
 * demand. Anyone may ask, so only one runs at a time, and a rest follows that grows with the time it took.
 */

#include <systemd/sd-event.h>

#include "dbus/records/shown-report.h"

typedef struct ReportCache ReportCache;

/* Returns the path of larsd-report, which the caller frees: the one beside this program if there is one, as
 * in a build directory, and otherwise the installed one. */
char *report_program_path(void);

/* Returns an empty cache, which gets its reports from that program. */
ReportCache *report_cache_new(sd_event *loop, const char *program_path);
void report_cache_free(ReportCache *cache);
DEFINE_CLEANUP(ReportCache *, report_cache_free)

/* Returns a new record with the latest report, which is blank before the first. If there is none as young as
 * `max_age_usec`, it starts work on one, unless that is under way or the rest isn't over. */
ShownReport *report_cache_get(ReportCache *cache, usec_t max_age_usec);

/* Drops the report and ends any work on one, since the settings that it rests on may have changed. */
void report_cache_clear(ReportCache *cache);
