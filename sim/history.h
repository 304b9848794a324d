/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Turns what agents have recorded into a trace. */

#include <stdio.h>

#include "sim/chronicle.h"
#include "sim/trace.h"

/* One row for each run of a VM, however many of `lives` it took. Times are Unix times, so that several
 * hosts' files merge. */
void history_write(FILE *file, const GPtrArray *lives);

/* Of a whole fleet, with its hosts' rooms, the host on which each VM started, and the VMs that can't move.
 */
Trace *history_trace(const Chronicle *chronicle);
