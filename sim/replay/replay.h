/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Runs a trace through a simulated fleet, whose models start empty, and scores the outcome. */

#include "sim/fleet/scheduler.h"
#include "sim/replay/calibration.h"

typedef struct ReplayOptions {
        FleetOptions fleet; /* the trace sets its times */
        Scheduler scheduler;
        void (*progress)(void *userdata, double share); /* called for each hour of the trace; may be NULL */
        void (*visit)(void *userdata,
                      Fleet *fleet); /* called for each minute, to act as the operator; may be NULL */
        usec_t visit_usec;           /* in place of the minute, unless 0 */
        void *userdata;
} ReplayOptions;

typedef struct ReplayResult {
        Score score;
        double lower_bound_seconds;

        /* How good the predictions "gone within an hour" and "within a day" were. Each hour, every running
         * VM gets both. */
        Calibration hour, day;
} ReplayResult;

/* Runs the whole trace on a new fleet, and returns its score. Every VM must fit on an empty host. */
ReplayResult replay(const Trace *trace, const ReplayOptions *options);
