/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Turns what agents have recorded into a trace. */

#include <stdio.h>

#include "sim/history/fleet-history.h"
#include "sim/trace/trace.h"

/* Writes a trace with one row for each run of a VM, from its start to its end, however many of `lives` that
 * took. Times are Unix times, so that several hosts' files merge. */
void export_write_csv(FILE *file, const GPtrArray *lives);

/* Returns a whole fleet's trace, which the caller frees. Unlike a CSV file, it has the hosts' rooms, the
 * host on which each VM started, and the VMs that can't move. */
Trace *export_trace(const FleetHistory *history);
