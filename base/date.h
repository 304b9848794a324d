/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Dates and times of day, as people type them and as programs export them. */

#include <glib.h>

#include "base/units.h"

/* Reads ISO 8601, with a T or a space before the time. The time, its seconds and its zone are optional:
 * "2031-05-04", "2031-05-04 14:30", "20310504T143000.5+0200", "2031-05-04 14:30:00 UTC". The day may also be
 * "2031/5/4", "2031.05.04", "4 May 2031" or "May 4, 2031", but never "04/05/2031", whose order is unknown.
 *
 * A date that names no zone is in `default_zone`, or in UTC if that is NULL. Gives Unix time.
 * `ret_has_zone` may be NULL. Returns -EINVAL for anything else, and for a time before 1970. */
int parse_date(const char *text, GTimeZone *default_zone, usec_t *ret_usec, bool *ret_has_zone);

/* Reads a date, "today", "yesterday", a time of today such as "14:30", or a duration such as "2h" for that
 * long ago. The default zone is the local one. Gives Unix time, and drops a date's fraction of a second.
 * Returns -EINVAL for anything else. */
int parse_timestamp(const char *text, usec_t now_usec, usec_t *ret_usec, Error *error);

/* Gives how far a time lies ahead: a duration, a date, or the next time that the clock shows "06:00".
 * Returns -EINVAL for anything else, and for a time that has passed. */
int parse_deadline(const char *text, usec_t now_usec, usec_t *ret_usec, Error *error);

/* Reads what parse_deadline() does, and gives that moment as a new text with its date and the local zone, to
 * the second: "2031-05-04 06:00:00 +02:00". */
int deadline_to_date(const char *text, usec_t now_usec, char **ret, Error *error);
