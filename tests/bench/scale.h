/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The host size and the measured period that the benchmarks of large fleets share. */

#include "sim/trace/trace.h"

/* The room of a host for the Azure traces. */
#define HOST_ROOM ((Resources){ 64, 256 * GIB })

/* The traces start empty, so costs are taken over the last quarter of a run, when the fleet has its size. */
static inline usec_t measured_from_usec(const Trace *trace) {
        return trace->end_usec - (trace->end_usec - trace->begin_usec) / 4;
}
