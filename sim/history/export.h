/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Turns what agents have recorded into a trace. */

#include <stdio.h>

#include "sim/history/fleet-history.h"
#include "sim/trace/trace.h"

/* One row for each run of a VM, however many of `lives` it took. Times are Unix times, so that several
 * hosts' files merge. */
void export_write_csv(FILE *file, const GPtrArray *lives);

/* Of a whole fleet, with its hosts' rooms, the host on which each VM started, and the VMs that can't move.
 */
Trace *export_trace(const FleetHistory *history);
