/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* When a VM keeps its age across a restart, and what an agent learns from failed, refused and slow moves. */

#include "policy/rules/estimate.h"
#include "policy/rules/limits.h"
#include "tests/unit/scenario.h"

/* With this goal no VM moves for consolidation or balance. */
#define STILL "Policy.Goal=maintenance"

static usec_t age_of(const TestFleet *fleet, const char *name) {
        return fleet->now_usec -
               agent_vm(scenario_agent(fleet, scenario_where(fleet, name)), name)->life.born_usec;
}

static void start_again_after(TestFleet *fleet, TestVm *vm, usec_t pause_usec) {
        scenario_shut_off(fleet, vm->name, false);
        scenario_run(fleet, pause_usec);
        vm->born_usec = fleet->now_usec;
        scenario_start_again(fleet, vm->name);
}

TEST(a_persistent_vm_keeps_its_age_only_if_it_is_started_again_soon) {
        SCENARIO(1, STILL);
        TestVm *vm = scenario_start_aged(fleet, "a", "db", 1, 1, HOURS(5));

        start_again_after(fleet, vm, MINUTES(9));
        assert_int_equal(age_of(fleet, "db"), HOURS(5) + MINUTES(9));
        start_again_after(fleet, vm, MINUTES(11));
        assert_int_equal(age_of(fleet, "db"), 0);
}

TEST(a_vm_that_was_replaced_while_the_agent_was_down_is_young) {
        SCENARIO(1, STILL);

        scenario_start_aged(fleet, "a", "same", 1, 1, HOURS(5));
        TestVm *replaced = scenario_start_aged(fleet, "a", "replaced", 1, 1, HOURS(5));
        scenario_run(fleet, HOURS(1));
        replaced->born_usec = fleet->now_usec - MINUTES(1);
        scenario_restart_agent(fleet, "a");
        assert_int_equal(age_of(fleet, "same"), HOURS(6));
        assert_int_equal(age_of(fleet, "replaced"), MINUTES(1));
}

TEST(a_transfer_that_stalls_is_aborted_and_repeated_failures_blow_the_fuse) {
        SCENARIO(2, STILL "; Migration.MaxFailures=2");
        Error why;

        scenario_start(fleet, "a", "stuck", 1, 1)->stalls = true;
        scenario_run(fleet, MINUTES(1));
        for (int i = 0; i < 2; i++) {
                scenario_ask(fleet, "a", REQUEST_MOVE, "stuck", "b", (RequestOptions){ 0 });
                scenario_run(fleet, HOURS(1));
        }
        assert_int_equal(fleet->moves, 0);
        assert_int_equal(scenario_host(fleet, "b")->offers, 2);
        assert_int_equal(scenario_agent(fleet, "b")->booked.vcpus, 0);

        scenario_restart_agent(fleet, "a");
        assert_int_equal(limits_check_host(scenario_agent(fleet, "a"), &why), REFUSAL_FAILED);
        assert_contains(why.message, "2 moves in a row failed");

        scenario_vm(fleet, "stuck")->stalls = false;
        scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(fleet->moves, 0);
        scenario_ask(fleet, "a", REQUEST_RESUME, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(fleet->moves, 1);
}

TEST(a_hopeless_offer_is_repeated_ever_more_seldom) {
        SCENARIO(2, "Policy.MinBusyHosts=1; VM big.Pin=yes");

        scenario_host(fleet, "b")->older_qemu = true;
        scenario_start(fleet, "a", "web", 1, 1);
        scenario_start(fleet, "b", "big", 1, 32);
        scenario_run(fleet, HOURS(24));

        /* After 0, 1, 3, 7 and 15 hours. */
        assert_int_equal(scenario_host(fleet, "b")->offers, 5);
        assert_int_equal(fleet->moves, 0);
}

TEST(predictions_learn_from_how_moves_turn_out) {
        SCENARIO(2, STILL);
        Estimate before, after;

        scenario_start(fleet, "a", "idle", 1, 8);
        scenario_start(fleet, "a", "mover", 1, 8)->slowness = 3;
        scenario_run(fleet, MINUTES(1));

        const Agent *agent = scenario_agent(fleet, "a");
        assert_int_equal(
                estimate_cheapest(agent, agent_vm(agent, "idle"), NULL, REASON_CONSOLIDATE, &before, NULL),
                REFUSAL_NONE);
        for (int i = 0; i < 40; i++) {
                scenario_ask(fleet,
                             scenario_where(fleet, "mover"),
                             REQUEST_MOVE,
                             "mover",
                             i % 2 ? "a" : "b",
                             (RequestOptions){ 0 });
                scenario_run(fleet, MINUTES(1));
        }
        assert_int_equal(
                estimate_cheapest(agent, agent_vm(agent, "idle"), NULL, REASON_CONSOLIDATE, &after, NULL),
                REFUSAL_NONE);

        /* It predicted a second of set-up and 8 GiB at 1 GiB/s. The first pass took 24 s, the second 1 s,
         * and starting and switching over 1.2 s. */
        assert_near((double) after.duration_usec / (double) before.duration_usec, 26.2 / 9, 0.05);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_persistent_vm_keeps_its_age_only_if_it_is_started_again_soon),
                cmocka_unit_test(a_vm_that_was_replaced_while_the_agent_was_down_is_young),
                cmocka_unit_test(a_transfer_that_stalls_is_aborted_and_repeated_failures_blow_the_fuse),
                cmocka_unit_test(a_hopeless_offer_is_repeated_ever_more_seldom),
                cmocka_unit_test(predictions_learn_from_how_moves_turn_out),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
