/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Short traces cut from long ones. A history happened only once, so a model that saw it whole many times
 * would learn it by heart. Each episode is another stretch of it, with another share of its VMs. */

#include "base/random.h"
#include "sim/trace/trace.h"

/* A trace, whose last quarter is held out of the training for validation. */
typedef struct TrainingTrace {
        const Trace *trace;
        double mean_hosts; /* that it needs */
        usec_t split_usec;
        size_t n_arrivals[2]; /* before and after that */
} TrainingTrace;

/* Returns the trace with its split and its counts. The trace must outlast the result. */
TrainingTrace training_trace_of(const Trace *trace, Resources room);

/* It ends after about `n_arrivals`, and shares its strings with the source. What runs at its start keeps its
 * age. `size` goes from 0 for the smallest fleet that is worth simulating to 1 for the largest. */
Trace *
/* Returns an episode of about `n_arrivals` VMs, which the caller frees. It shares its strings with the
 * source. VMs that run at its start keep their age. `size` goes from 0 for the smallest fleet that is worth
 * simulating to 1 for the largest. */
episode_cut(const TrainingTrace *source, bool held_out, size_t n_arrivals, double size, Random *random);
