/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How long VMs were seen to live, by the Kaplan-Meier estimate. It owes nothing to the agents' model. */

#include "sim/history/fleet-history.h"

typedef struct SurvivalStep {
        double age_seconds;
        double share; /* that lives longer */
} SurvivalStep;

typedef struct SurvivalCurve {
        const char *group; /* NULL for all VMs; it belongs to the chronicle */
        size_t n_vms, n_exits;
        double oldest_seconds; /* that was watched */
        GArray *points;        /* SurvivalStep, one for each age at which a VM ended */
} SurvivalCurve;

/* SurvivalCurves: of all VMs whose age is known, and then of up to `n_groups` groups, the largest first. */
GPtrArray *survival_curves(const FleetHistory *history, size_t n_groups);

/* The age by which half have ended, or INFINITY if that wasn't seen. */
double survival_median_seconds(const SurvivalCurve *curve);
