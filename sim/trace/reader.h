/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Reads a trace from the files that docs/simulate.md describes. */

#include "sim/trace/trace.h"

/* The files merge into one trace, and "-" is standard input. A VM that doesn't fit in `room` is an error.
 * `readings_path` may be NULL. */
int trace_read(const char *const *paths,
               size_t n_paths,
               const char *readings_path,
               Resources room,
               Trace **ret,
               Error *error);
