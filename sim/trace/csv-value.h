/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Parses the numbers and dates in CSV cells, as programs and spreadsheets of any locale write them. */

#include "base/units.h"

/* No trace lasts 30 years, so a number above the first is a Unix time. One above the second would be past
 * the year 5000, so it isn't in seconds. */
#define UNIX_SECONDS_MIN 1e9
#define UNIX_SECONDS_MAX 1e11

/* Returns which of '.' and ',' a number shows to be its decimal mark, or 0. "1,5" and "1.234.567" show a
 * comma. "1,234" shows nothing, unless the number is known to be whole. */
char csv_decimal_mark(const char *text, bool whole);

/* `mark` is the file's decimal mark, or 0 if that is unknown. Returns -EINVAL for what isn't a number, and
 * -ENOTUNIQ for one that depends on an unknown mark. */
int csv_parse_number(const char *text, char mark, double *ret);

/* As parse_date(), with UTC for a date that names no zone. Returns -EINVAL for a plain number such as
 * 20310504, which counts seconds. */
int csv_parse_date(const char *text, usec_t *ret_usec, bool *ret_has_zone);

/* Returns whether the cell is empty, or holds a word for that, such as NULL or N/A. */
bool csv_is_missing(const char *text);
