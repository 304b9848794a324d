/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Generates the trace of larsctl simulate --example. */

#include "sim/trace/example.h"

#include <math.h>

#include "base/alloc.h"
#include "base/random.h"

typedef struct ExampleGroup {
        const char *group;
        Resources size;
        unsigned initial;        /* already running */
        double batches_per_hour; /* at noon */
        unsigned batch_max;      /* VMs that start together */
        double median_hours;     /* lifetimes are log-normal */
        double spread;           /* the standard deviation of their logarithm */
} ExampleGroup;

static const ExampleGroup kinds[] = {
        { "ci", { 4, 8 * GIB }, 0, 20, 4, 0.3, 0.8 },      { "batch", { 8, 32 * GIB }, 0, 2, 5, 2.5, 0.5 },
        { "test", { 2, 8 * GIB }, 20, 5, 2, 7, 1.2 },      { "web", { 2, 4 * GIB }, 40, 0.5, 2, 150, 1 },
        { "db", { 16, 64 * GIB }, 6, 0.03, 1, 1000, 0.5 },
};

/* Arrivals at midnight, as a share of those at noon. */
#define NIGHT_SHARE 0.15

static double activity(usec_t time_usec) {
        double angle = 2 * M_PI * (double) (time_usec % USEC_PER_DAY) / (double) USEC_PER_DAY;

        return NIGHT_SHARE + (1 - NIGHT_SHARE) * (1 - cos(angle)) / 2;
}

/* Whole seconds, and at least one. */
static usec_t usec_from_hours(double hours) {
        return (usec_t) ceil(hours * usec_to_seconds(USEC_PER_HOUR)) * USEC_PER_SEC;
}

static void
add_vm(Trace *trace, Random *random, const ExampleGroup *kind, usec_t start_usec, usec_t duration_usec) {
        _cleanup_free_ char *id = xasprintf("%s-%u", kind->group, trace->vms->len);
        usec_t end_usec =
                start_usec + usec_from_hours(kind->median_hours * exp(kind->spread * random_normal(random)));

        trace_add(trace,
                  (TraceVm){ .id = id,
                             .group = kind->group,
                             .size = kind->size,
                             .age_known = start_usec > 0,
                             .start_usec = start_usec,
                             .end_usec = end_usec <= duration_usec ? end_usec : USEC_INFINITY });
}

static void add_kind(Trace *trace, Random *random, const ExampleGroup *kind, usec_t duration_usec) {
        for (unsigned i = 0; i < kind->initial; i++)
                add_vm(trace, random, kind, 0, duration_usec);

        for (usec_t now_usec = 0;;) {
                now_usec += usec_from_hours(-log(random_unit(random)) / kind->batches_per_hour);
                if (now_usec > duration_usec)
                        return;
                if (!random_chance(random, activity(now_usec)))
                        continue;
                for (uint64_t left = 1 + random_below(random, kind->batch_max); left > 0; left--)
                        add_vm(trace, random, kind, now_usec, duration_usec);
        }
}

Trace *example_trace_generate(uint64_t seed, usec_t duration_usec) {
        Random random = { seed };
        Trace *trace = trace_new();

        for (size_t i = 0; i < ELEMENTSOF(kinds); i++)
                add_kind(trace, &random, &kinds[i], duration_usec);
        trace_finish(trace);
        return trace;
}
