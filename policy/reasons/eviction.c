/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The cheapest set of VMs whose leaving frees some room: a search with bounds, which is exact unless it runs
 * out of steps, and whose first find is the greedy choice. Suspending is for when moves alone can't do it.
 */

#include <math.h>

#include "policy/host/annotations.h"
#include "policy/reasons/state.h"
#include "policy/rules/rules.h"

#define STEPS_MAX 5000

typedef struct Option {
        GPtrArray *party;
        Resources size;
        double cost_seconds;
        double order; /* its cost for each share of what is wanted */
        bool preemptible;
        Peer *target; /* in the set being tried; NULL if it is suspended */
        bool taken;
        Peer *best_target;
        bool best_taken;
} Option;

typedef struct Quest {
        Berths *berths;
        GArray *options;
        bool may_suspend;
        size_t steps;
        size_t best_suspensions;
        double best_cost_seconds;
} Quest;

static void option_done(void *option) {
        g_ptr_array_unref(((Option *) option)->party);
}

static int compare_options(const void *left, const void *right) {
        const Option *a = left, *b = right;

        return (a->order > b->order) - (a->order < b->order);
}

static Option *option_at(const Quest *quest, size_t index) {
        return &g_array_index(quest->options, Option, index);
}

static bool is_first_of(const Agent *agent, const Vm *vm, GPtrArray *party) {
        LIST_FOREACH(const Vm, other, agent->vms)
                if (g_ptr_array_find(party, other, NULL))
                        return other == vm;
        return false;
}

static GArray *options_of(const Agent *agent, Resources wanted, uint32_t priority) {
        GArray *options = g_array_new(false, false, sizeof(Option));

        g_array_set_clear_func(options, option_done);
        LIST_FOREACH(const Vm, vm, agent->vms) {
                _cleanup_list_ GPtrArray *party = rules_party(agent, vm, false);
                Resources size = party_size(party),
                          useful = resources_sub(wanted, resources_sub(wanted, size));

                if (vm->move || !is_first_of(agent, vm, party))
                        continue;

                Option option = { .size = size, .cost_seconds = party_cost_seconds(agent, party) };
                option.order = option.cost_seconds / fmax(resources_load(useful, wanted), 1e-9);
                option.preemptible = party->len == 1 && slumber_is_preemptible(agent, vm, priority);
                option.party = TAKE_PTR(party);
                g_array_append_val(options, option);
        }
        g_array_sort(options, compare_options);
        return options;
}

static bool could_cover(const Quest *quest, size_t first, Resources wanted) {
        for (size_t i = first; i < quest->options->len; i++)
                wanted = resources_sub(wanted, option_at(quest, i)->size);
        return resources_fit(wanted, (Resources){ 0 });
}

/* NOLINTNEXTLINE(misc-no-recursion): one level for each VM that is taken */
static void explore(Quest *quest, size_t first, Resources wanted, size_t suspensions, double cost_seconds) {
        if (suspensions > quest->best_suspensions ||
            (suspensions == quest->best_suspensions && cost_seconds >= quest->best_cost_seconds))
                return;

        if (resources_fit(wanted, (Resources){ 0 })) {
                quest->best_suspensions = suspensions;
                quest->best_cost_seconds = cost_seconds;
                for (size_t i = 0; i < quest->options->len; i++) {
                        option_at(quest, i)->best_taken = option_at(quest, i)->taken;
                        option_at(quest, i)->best_target = option_at(quest, i)->target;
                }
                return;
        }

        for (size_t i = first; quest->steps++ < STEPS_MAX && could_cover(quest, i, wanted); i++) {
                Option *option = option_at(quest, i);
                Peer *targets[ALTERNATES_MAX + 2];

                if (berths_rank(quest->berths, option->party, targets, NULL) != REFUSAL_NONE &&
                    !(quest->may_suspend && option->preemptible))
                        continue;

                /* The cost of a VM that can't move is no guide to that of suspending it. */
                const Agent *agent = quest->berths->agent;
                double its_seconds =
                        targets[0] ? option->cost_seconds
                                   : usec_to_seconds(agent->settings->migration_cost_usec) +
                                             annotations_charge_seconds(agent, option->party->pdata[0]);

                option->taken = true;
                option->target = targets[0];
                berths_bind(quest->berths, option->party, option->target);
                explore(quest,
                        i + 1,
                        resources_sub(wanted, option->size),
                        suspensions + !option->target,
                        cost_seconds + its_seconds);
                berths_bind(quest->berths, option->party, NULL);
                option->taken = false;
        }
}

bool clearance_find(
        const Agent *agent, Berths *berths, Resources wanted, uint32_t priority, Clearance *ret) {
        g_autoptr(GArray) options = options_of(agent, wanted, priority);
        Quest quest = { berths, options, .best_suspensions = SIZE_MAX };

        explore(&quest, 0, wanted, 0, 0);
        if (quest.best_suspensions == SIZE_MAX) {
                quest.may_suspend = true;
                quest.steps = 0;
                explore(&quest, 0, wanted, 0, 0);
        }
        if (quest.best_suspensions == SIZE_MAX)
                return false;

        *ret = (Clearance){ g_ptr_array_new(), g_ptr_array_new(), quest.best_cost_seconds };
        for (size_t i = 0; i < options->len; i++) {
                const Option *option = option_at(&quest, i);

                if (!option->best_taken)
                        continue;
                berths_bind(berths, option->party, option->best_target);
                g_ptr_array_extend(
                        option->best_target ? ret->moved : ret->suspended, option->party, NULL, NULL);
        }
        return true;
}

void clearance_done(Clearance *clearance) {
        list_clear(&clearance->moved);
        list_clear(&clearance->suspended);
}
