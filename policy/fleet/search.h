/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The part of the selector that chooses targets for many VMs together.
 *
 * Each VM first takes its best target, the largest VMs first. If that leaves a VM out, or gives one a last
 * resort, a search looks for the plan with the most running VMs, then the most dormant ones, then the fewest
 * last resorts. Its work is bounded by a count of steps, so the same fleet always gets the same plan. On a
 * small fleet it misses no plan. */

#include "policy/fleet/targets.h"

/* A VM that is to leave this host, and what the search has found for it. */
typedef struct SearchEntry {
        /* By the caller: one of these two */
        const Vm *vm;
        const DormantVm *dormant;

        /* By the search */
        TargetChoice choice; /* all NULL if it has no target */
        Refusal refusal;     /* REFUSAL_NONE if it has one */
        Error why;
} SearchEntry;

/* Fills in the entries, and assigns their running VMs in the plan, which must have no assignments yet. Set
 * plan->filter first to rule pairs out. Returns how many entries have no target.
 *
 * - VMs that hard rules keep together get one target or none, even if some of them have no entry.
 * - A VM that is moving out keeps its target and its room there, and those that are kept with it follow.
 * - A dormant VM needs room beside all the running ones. Unless it has autostart it gives that room back
 *   when it has arrived, so other dormant VMs may be planned into the same room.
 * - Only the first `n_with_alternates` entries that can have alternates get any. Whichever of their targets
 *   win, the rest of the plan still holds, which is not so for the alternates of plan_choose(). */
size_t plan_search(Plan *plan,
                   SearchEntry *entries,
                   size_t n_entries,
                   TargetScorer scorer,
                   const void *data,
                   size_t n_with_alternates);
