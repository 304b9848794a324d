/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Writes the cells of traces and event logs. */

#include <stdio.h>

#include "base/units.h"

/* Writes seconds to the millisecond, and without decimals if they are whole. */
void csv_write_seconds(FILE *file, usec_t usec);
/* Writes an id unchanged, in quotes if need be, so that it matches the same id in another file. */
void csv_write_id(FILE *file, const char *id);
/* Writes text with an apostrophe before anything that a spreadsheet would take for a formula, and with "?"
 * for control characters. */
void csv_write_text(FILE *file, const char *text);
