/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How long VMs were seen to live, by the Kaplan-Meier estimate. It doesn't use the agents' model. */

#include "sim/history/fleet-history.h"

typedef struct SurvivalStep {
        double age_seconds;
        double share; /* of the VMs that live longer */
} SurvivalStep;

typedef struct SurvivalCurve {
        const char *group; /* NULL for all VMs; it belongs to the history */
        size_t n_vms, n_exits;
        double oldest_seconds; /* the highest age that was observed */
        GArray *points;        /* SurvivalStep, one for each age at which a VM ended */
} SurvivalCurve;

/* Returns SurvivalCurves, which the caller frees: that of all VMs whose age is known, and then those of up
 * to `n_groups` groups, the largest first. */
GPtrArray *survival_curves(const FleetHistory *history, size_t n_groups);

/* Returns the age by which half have ended, or INFINITY if that wasn't seen. */
double survival_median_seconds(const SurvivalCurve *curve);
