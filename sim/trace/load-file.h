/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Loads a trace's file into memory: plain or gzip, from a path or from standard input. What can't be a trace
 * is refused before it fills the memory. */

#include "base/error.h"
#include "base/units.h"

/* Room for every column of a spreadsheet. */
#define TRACE_ROW_BYTES_MAX MIB
#define TRACE_LONG_ROW_MESSAGE "the row is longer than 1M; write each VM on a line of its own."

/* Returns what messages call the file: its path, or "standard input" for "-". */
const char *trace_file_name(const char *path);

/* Gives the file's whole text, which the caller frees. Returns -errno. */
int trace_file_load(const char *path, char **ret_text, Error *error);
