/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Writes the cells of traces and event logs. */

#include <stdio.h>

#include "base/units.h"

/* To the millisecond, and without decimals if it is whole. */
void csv_write_seconds(FILE *file, usec_t usec);
/* Exactly, so that it matches the same id in another file. */
void csv_write_id(FILE *file, const char *id);
/* With an apostrophe before anything that a spreadsheet would take for a formula, and with no character that
 * a terminal would obey. */
void csv_write_text(FILE *file, const char *text);
