/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Reads a trace from the files that docs/simulate.md describes. */

#include "sim/trace/trace.h"

/* Merges the files into one trace, which the caller frees. "-" is standard input, and `readings_path` may be
 * NULL. Returns -errno, also for a VM that doesn't fit in `room`. */
int trace_read(const char *const *paths,
               size_t n_paths,
               const char *readings_path,
               Resources room,
               Trace **ret,
               Error *error);
