/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Searches for the cheapest set of VMs to move or suspend in order to free some room on this host. */

#include "policy/reasons/eviction.h"

#include <math.h>

#include "policy/fleet/forecast.h"
#include "policy/host/annotations.h"
#include "policy/reasons/score.h"
#include "policy/reasons/suspend.h"
#include "policy/rules/affinity.h"

#define STEPS_MAX 5000

/* VMs that would leave together. */
typedef struct EvictionOption {
        GPtrArray *vms;
        Resources size;
        double cost_seconds;
        double order; /* its cost for each share of what is wanted */
        bool preemptible;
        Peer *target; /* in the set being tried; NULL if it is suspended */
        bool taken;
        Peer *best_target;
        bool best_taken;
} EvictionOption;

typedef struct EvictionSearch {
        Plan *plan;
        GArray *options;
        bool may_suspend;
        size_t steps;
        size_t best_suspensions;
        double best_cost_seconds;
} EvictionSearch;

static void option_done(void *option) {
        g_ptr_array_unref(((EvictionOption *) option)->vms);
}

static int compare_options(const void *left, const void *right) {
        const EvictionOption *a = left, *b = right;

        return (a->order > b->order) - (a->order < b->order);
}

static EvictionOption *option_at(const EvictionSearch *search, size_t index) {
        return &g_array_index(search->options, EvictionOption, index);
}

static bool is_first_of(const Agent *agent, const Vm *vm, GPtrArray *vms) {
        LIST_FOREACH(const Vm, other, agent->vms)
                if (g_ptr_array_find(vms, other, NULL))
                        return other == vm;
        return false;
}

static GArray *options_of(const Agent *agent, Resources wanted, uint32_t priority) {
        GArray *options = g_array_new(false, false, sizeof(EvictionOption));

        g_array_set_clear_func(options, option_done);
        LIST_FOREACH(const Vm, vm, agent->vms) {
                _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);
                Resources size = vms_size(vms), useful = resources_sub(wanted, resources_sub(wanted, size));

                if (vm->move || !is_first_of(agent, vm, vms))
                        continue;

                EvictionOption option = { .size = size,
                                          .cost_seconds = forecast_total_cost_seconds(agent, vms) };
                option.order = option.cost_seconds / fmax(resources_load(useful, wanted), 1e-9);
                option.preemptible = vms->len == 1 && suspend_may_preempt(agent, vm, priority);
                option.vms = TAKE_PTR(vms);
                g_array_append_val(options, option);
        }
        g_array_sort(options, compare_options);
        return options;
}

static bool could_cover(const EvictionSearch *search, size_t first, Resources wanted) {
        for (size_t i = first; i < search->options->len; i++)
                wanted = resources_sub(wanted, option_at(search, i)->size);
        return resources_fit(wanted, (Resources){ 0 });
}

/* NOLINTNEXTLINE(misc-no-recursion): one level for each VM that is taken */
static void
explore(EvictionSearch *search, size_t first, Resources wanted, size_t suspensions, double cost_seconds) {
        if (suspensions > search->best_suspensions ||
            (suspensions == search->best_suspensions && cost_seconds >= search->best_cost_seconds))
                return;

        if (resources_fit(wanted, (Resources){ 0 })) {
                search->best_suspensions = suspensions;
                search->best_cost_seconds = cost_seconds;
                for (size_t i = 0; i < search->options->len; i++) {
                        option_at(search, i)->best_taken = option_at(search, i)->taken;
                        option_at(search, i)->best_target = option_at(search, i)->target;
                }
                return;
        }

        for (size_t i = first; search->steps++ < STEPS_MAX && could_cover(search, i, wanted); i++) {
                EvictionOption *option = option_at(search, i);
                TargetChoice choice;

                if (plan_choose(search->plan, option->vms, score_default, NULL, &choice, NULL) !=
                            REFUSAL_NONE &&
                    !(search->may_suspend && option->preemptible))
                        continue;

                /* The cost of a VM that can't move is no guide to that of suspending it. */
                const Agent *agent = search->plan->agent;
                double its_seconds =
                        choice.peer ? option->cost_seconds
                                    : usec_to_seconds(agent->settings->migration_cost_usec) +
                                              annotations_charge_seconds(agent, option->vms->pdata[0]);

                option->taken = true;
                option->target = choice.peer;
                plan_assign_all(search->plan, option->vms, option->target);
                explore(search,
                        i + 1,
                        resources_sub(wanted, option->size),
                        suspensions + !option->target,
                        cost_seconds + its_seconds);
                plan_assign_all(search->plan, option->vms, NULL);
                option->taken = false;
        }
}

bool eviction_find(Plan *plan, Resources wanted, uint32_t priority, EvictionPlan *ret) {
        g_autoptr(GArray) options = options_of(plan->agent, wanted, priority);
        EvictionSearch search = { plan, options, .best_suspensions = SIZE_MAX };

        explore(&search, 0, wanted, 0, 0);
        if (search.best_suspensions == SIZE_MAX) {
                search.may_suspend = true;
                search.steps = 0;
                explore(&search, 0, wanted, 0, 0);
        }
        if (search.best_suspensions == SIZE_MAX)
                return false;

        *ret = (EvictionPlan){ g_ptr_array_new(), g_ptr_array_new(), search.best_cost_seconds };
        for (size_t i = 0; i < options->len; i++) {
                const EvictionOption *option = option_at(&search, i);

                if (!option->best_taken)
                        continue;
                plan_assign_all(plan, option->vms, option->best_target);
                g_ptr_array_extend(
                        option->best_target ? ret->moved : ret->suspended, option->vms, NULL, NULL);
        }
        return true;
}

void eviction_done(EvictionPlan *eviction) {
        list_clear(&eviction->moved);
        list_clear(&eviction->suspended);
}
