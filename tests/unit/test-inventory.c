/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Which VM is the same as before, and what the mover remembers of its failures. */

#include "tests/unit/stage.h"

#define STILL "Policy.Goal=maintenance"

static usec_t age_of(const Stage *stage, const char *name) {
        return stage->now_usec -
               agent_vm(stage_agent(stage, stage_where(stage, name)), name)->life.born_usec;
}

static void start_again_after(Stage *stage, Actor *actor, usec_t pause_usec) {
        stage_shut_off(stage, actor->name, false);
        stage_run(stage, pause_usec);
        actor->active = true;
        actor->born_usec = stage->now_usec;
        stage_report(stage, actor);
}

TEST(a_persistent_vm_keeps_its_age_only_if_it_is_started_again_soon) {
        STAGE(1, STILL);
        Actor *actor = stage_start_aged(stage, "a", "db", 1, 1, HOURS(5));

        start_again_after(stage, actor, MINUTES(9));
        assert_int_equal(age_of(stage, "db"), HOURS(5) + MINUTES(9));
        start_again_after(stage, actor, MINUTES(11));
        assert_int_equal(age_of(stage, "db"), 0);
}

TEST(a_vm_that_was_replaced_while_the_agent_was_down_is_young) {
        STAGE(1, STILL);

        stage_start_aged(stage, "a", "same", 1, 1, HOURS(5));
        Actor *replaced = stage_start_aged(stage, "a", "replaced", 1, 1, HOURS(5));
        stage_run(stage, HOURS(1));
        replaced->born_usec = stage->now_usec - MINUTES(1);
        stage_restart_agent(stage, "a");
        assert_int_equal(age_of(stage, "same"), HOURS(6));
        assert_int_equal(age_of(stage, "replaced"), MINUTES(1));
}

TEST(a_transfer_that_stalls_is_aborted_and_repeated_failures_blow_the_fuse) {
        STAGE(2, STILL "; Migration.MaxFailures=2");
        Error why;

        stage_start(stage, "a", "stuck", 1, 1)->slowness = 400;
        stage_actor(stage, "stuck")->stalls = true;
        stage_run(stage, MINUTES(1));
        stage_ask(stage, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        stage_run(stage, HOURS(2));
        assert_int_equal(stage->moves, 0);
        assert_int_equal(stage_host(stage, "b")->offers, 2);
        assert_int_equal(stage_agent(stage, "b")->booked.vcpus, 0);

        stage_restart_agent(stage, "a");
        assert_int_equal(mover_ready(stage_agent(stage, "a"), &why), REFUSAL_FAILED);
        assert_contains(why.message, "2 moves in a row failed");

        stage_actor(stage, "stuck")->slowness = 1;
        stage_ask(stage, "a", REQUEST_RESUME, NULL, NULL, (RequestOptions){ 0 });
        stage_run(stage, MINUTES(1));
        assert_int_equal(stage->moves, 1);
}

TEST(a_hopeless_offer_is_repeated_ever_more_seldom) {
        STAGE(2, "Policy.MinBusyHosts=1; VM big.Pin=yes");

        stage_host(stage, "b")->older_qemu = true;
        stage_start(stage, "a", "web", 1, 1);
        stage_start(stage, "b", "big", 1, 32);
        stage_run(stage, HOURS(24));

        /* After 0, 1, 3, 7 and 15 hours. */
        assert_int_equal(stage_host(stage, "b")->offers, 5);
        assert_int_equal(stage->moves, 0);
}

TEST(predictions_learn_from_how_moves_turn_out) {
        STAGE(2, STILL);
        Estimate before, after;

        stage_start(stage, "a", "idle", 1, 8);
        stage_start(stage, "a", "mover", 1, 8)->slowness = 3;
        stage_run(stage, MINUTES(1));

        const Agent *agent = stage_agent(stage, "a");
        assert_int_equal(mover_assess(agent, agent_vm(agent, "idle"), NULL, &before, NULL), REFUSAL_NONE);
        for (int i = 0; i < 40; i++) {
                stage_ask(stage,
                          stage_where(stage, "mover"),
                          REQUEST_MOVE,
                          "mover",
                          i % 2 ? "a" : "b",
                          (RequestOptions){ 0 });
                stage_run(stage, MINUTES(1));
        }
        assert_int_equal(mover_assess(agent, agent_vm(agent, "idle"), NULL, &after, NULL), REFUSAL_NONE);

        /* A second of set-up, and 8 GiB at 1 GiB/s, took 25 seconds and not 9. */
        assert_near((double) after.duration_usec / (double) before.duration_usec, 25.0 / 9, 0.05);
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
