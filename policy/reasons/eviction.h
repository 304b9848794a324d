/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Finds the cheapest set of this host's VMs whose leaving frees some room. It is a search with bounds, which
 * is exact unless it runs out of steps, and whose first find is the greedy choice. VMs are suspended only
 * where moves alone can't do it. */

#include "policy/fleet/targets.h"

typedef struct EvictionPlan {
        GPtrArray *moved;     /* Vm, each assigned to its target in the Plan */
        GPtrArray *suspended; /* Vm */
        double cost_seconds;
} EvictionPlan;

/* Returns false if `wanted` can't be freed for a request of that priority. It changes only `plan`. */
bool eviction_find(Plan *plan, Resources wanted, uint32_t priority, EvictionPlan *ret);
void eviction_done(EvictionPlan *eviction);
