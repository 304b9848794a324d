/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The search for a plan: if all of a host's VMs can leave together, it finds out how. */

#include <inttypes.h>

#include "base/alloc.h"
#include "policy/fleet/search.h"
#include "policy/reasons/drain.h"
#include "policy/reasons/score.h"
#include "policy/rules/affinity.h"
#include "tests/unit/small-fleet.h"

#define SEEDS 3000

/* With this goal no VM moves for consolidation or balance. */
#define STILL "Policy.Goal=maintenance"

static int peer_index(const char *name) {
        return name ? name[0] - 'b' : STAYS;
}

static size_t vm_index_of(const char *name) {
        return (size_t) (name[strlen("vm")] - '0');
}

static SmallPlan plan_by_drain(const TestFleet *fleet) {
        const Agent *agent = scenario_agent(fleet, "a");
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_DRAIN);
        SearchEntry entries[SMALL_VMS_MAX] = { 0 };
        SmallPlan small = { 0 };

        LIST_FOREACH(const Vm, vm, agent->vms)
                entries[vm_index].vm = vm;
        plan_search(plan, entries, agent->vms->len, score_default, NULL, 4);
        LIST_FOREACH(const Vm, vm, agent->vms)
                small.peers[vm_index_of(vm->life.name)] = peer_index(entries[vm_index].choice.peer ? entries[vm_index].choice.peer->name : NULL);
        return small;
}

static int compare_memory(const void *left, const void *right) {
        uint64_t a = (*(const Vm *const *) left)->life.size.memory_bytes,
                 b = (*(const Vm *const *) right)->life.size.memory_bytes;

        return (a < b) - (a > b);
}

/* Each VM takes its best target, the largest first. */
static SmallPlan plan_one_by_one(const TestFleet *fleet) {
        const Agent *agent = scenario_agent(fleet, "a");
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_DRAIN);
        g_autoptr(GPtrArray) vms = g_ptr_array_new();
        SmallPlan small = { 0 };

        g_ptr_array_extend(vms, agent->vms, NULL, NULL);
        g_ptr_array_sort(vms, compare_memory);
        LIST_FOREACH(const Vm, vm, vms) {
                g_autoptr(GPtrArray) group = affinity_group_of(agent, vm, false);
                TargetChoice choice = { plan_assigned(plan, vm) };

                if (!choice.peer && plan_choose(plan, group, score_default, NULL, &choice, NULL) == REFUSAL_NONE)
                        plan_assign_all(plan, group, choice.peer);
                small.peers[vm_index_of(vm->life.name)] = peer_index(choice.peer ? choice.peer->name : NULL);
        }
        return small;
}

TEST(a_drain_of_a_small_fleet_moves_as_many_vms_as_any_plan_can_and_breaks_no_rule) {
        unsigned n_whole = 0, n_missed_one_by_one = 0;

        for (uint64_t seed = 0; seed < SEEDS; seed++) {
                SmallFleet small = small_fleet_draw(seed);
                _cleanup_(test_fleet_freep) TestFleet *fleet = small_fleet_build(&small);
                SmallPlan plan = plan_by_drain(fleet), greedy = plan_one_by_one(fleet);
                SmallScore score = small_plan_score(&small, &plan), best = small_fleet_best_score(&small);

                if (!small_plan_is_allowed(&small, &plan))
                        fail_msg("Seed %" PRIu64 ": the plan breaks a rule.", seed);
                if (score.n_moved != best.n_moved || score.n_cramped != best.n_cramped)
                        fail_msg("Seed %" PRIu64 ": %u VMs move and %u lack CPUs, against %u and %u at best.",
                                 seed, score.n_moved, score.n_cramped, best.n_moved, best.n_cramped);

                n_whole += best.n_moved == small.n_vms;
                n_missed_one_by_one +=
                        best.n_moved == small.n_vms && small_plan_score(&small, &greedy).n_moved < small.n_vms;
        }

        /* The fleets are of both kinds, and hard enough to tell a search from a greedy choice. */
        print_message("%u of %d fleets have a plan for all VMs; choosing one by one misses %u of those.\n",
                      n_whole, SEEDS, n_missed_one_by_one);
        assert_in_range(n_whole, SEEDS / 4, SEEDS * 3 / 4);
        assert_true(n_missed_one_by_one > n_whole / 10);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_drain_of_a_small_fleet_moves_as_many_vms_as_any_plan_can_and_breaks_no_rule),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
