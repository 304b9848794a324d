/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Loads the inputs of "larsctl simulate" and "larsctl train". Each function returns 0 or -errno, and the
 * caller frees what it gives. */

#include "cli/replay/arguments.h"

/* Gives all the files merged into one trace, or with --example a generated one. */
int load_merged_trace(const ReplayArguments *arguments, Trace **ret, Error *error);
/* Gives a list with a Trace for each file. Files whose times are all dates are taken to be one fleet's
 * history, and are merged into one. */
int load_traces(const ReplayArguments *arguments, GPtrArray **ret, Error *error);
/* Gives the network in a model file. Returns -ENOENT if there is no such file. */
int load_model(const char *path, Network **ret, Error *error);
