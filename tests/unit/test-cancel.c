/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Taking moves back: "larsctl cancel", and "undrain --recall". */

#include <errno.h>

#include "tests/fleet/domain.h"
#include "tests/unit/drains.h"

static const char *const mechanisms[] = { "VM.Mechanisms=live",
                                          "VM.Mechanisms=suspend",
                                          "VM.Mechanisms=restart" };

static int cancel(TestFleet *fleet, const char *host, const char *vm, Answer *answer) {
        return scenario_step(fleet, host, &(Event){ EVENT_REQUEST, vm, .request = REQUEST_CANCEL }, answer);
}

static void drain_and_wait(TestFleet *fleet, const char *host) {
        drain(fleet, host, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(drain_state(fleet, host), DRAIN_DONE);
}

static void undrain_and_wait(TestFleet *fleet, const char *host, bool recall) {
        undrain(fleet, host, recall);
        scenario_run(fleet, MINUTES(1));
}

/* Returns a fleet in which "a" has been draining its one VM, "web", for this long. */
static TestFleet *draining_for(const char *mechanism, usec_t span_usec) {
        TestFleet *fleet =
                scenario_new(2, STILL "; Migration.SaveDirectory=/saved; Migration.MaxFailures=1");

        scenario_configure(fleet, NULL, mechanism);
        scenario_start(fleet, "a", "web", 1, 1);
        scenario_run(fleet, MINUTES(1));
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, span_usec);
        return fleet;
}

/* The steps of a move are milliseconds apart at its start and end, and seconds in between. */
static usec_t next_moment(usec_t usec) {
        return usec + (usec < 50 * USEC_PER_MSEC ? USEC_PER_MSEC : 7 * USEC_PER_MSEC);
}

static void assert_runs_on(const TestFleet *fleet, const char *host) {
        assert_string_equal(scenario_where(fleet, "web"), host);
        assert_true(test_vm_is_active(scenario_vm(fleet, "web")) &&
                    !test_vm_is_paused(scenario_vm(fleet, "web")));
}

TEST(a_cancel_at_any_moment_keeps_the_vm_here_or_is_too_late) {
        for (size_t i = 0; i < ELEMENTSOF(mechanisms); i++) {
                unsigned during_transfer = 0;

                for (usec_t usec = 0;; usec = next_moment(usec)) {
                        _cleanup_(test_fleet_freep) TestFleet *fleet = draining_for(mechanisms[i], usec);
                        const Agent *agent = scenario_agent(fleet, "a");
                        Answer answer = { 0 };

                        int r = cancel(fleet, "a", "web", &answer);
                        scenario_run(fleet, SECONDS(50));
                        if (r < 0) {
                                assert_contains(answer.error.message, "too late");
                                assert_runs_on(fleet, "b");
                                break;
                        }

                        const Move *move = agent_move(agent, answer.move_id);
                        assert_true(move->outcome == OUTCOME_CANCELLED || move->outcome == OUTCOME_MOVED);
                        during_transfer += move->outcome == OUTCOME_CANCELLED && move->started_usec > 0;
                        assert_runs_on(fleet, move->outcome == OUTCOME_MOVED ? "b" : "a");
                        assert_int_equal(agent->mover->failures, 0);
                        assert_int_equal(scenario_agent(fleet, "b")->booked.vcpus, 0);
                }
                assert_true(during_transfer > 10);
        }
}

TEST(a_drain_leaves_a_cancelled_vm_alone_for_ten_minutes_or_until_it_is_run_again) {
        for (int again = 0; again <= 1; again++) {
                _cleanup_(test_fleet_freep) TestFleet *fleet =
                        draining_for("VM.DrainFallback=save", SECONDS(1));

                assert_int_equal(cancel(fleet, "a", "web", NULL), 0);
                scenario_run(fleet, MINUTES(1));
                scenario_restart_agent(fleet, "a");
                scenario_run(fleet, MINUTES(7));
                assert_int_equal(drain_state(fleet, "a"), DRAIN_BLOCKED);
                assert_step(fleet, "web", FATE_BLOCKED, "cancelled its move");
                assert_runs_on(fleet, "a");

                if (again)
                        drain(fleet, "a", (RequestOptions){ 0 });
                scenario_run(fleet, again ? SECONDS(10) : MINUTES(3));
                assert_runs_on(fleet, "b");
        }
}

TEST(a_cancel_that_does_not_apply_says_what_would) {
        _cleanup_(test_fleet_freep) TestFleet *fleet = draining_for(mechanisms[0], SECONDS(1));
        Answer answer = { 0 };

        assert_int_equal(cancel(fleet, "b", "web", &answer), -EPERM);
        assert_contains(answer.error.message, "coming from a");
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(cancel(fleet, "b", "web", &answer), -EPERM);
        assert_contains(answer.error.message, "not being moved");
        assert_int_equal(cancel(fleet, "a", "web", &answer), -ENOENT);
}

TEST(after_a_recall_at_any_moment_the_vm_has_stayed_or_returned) {
        for (size_t i = 0; i < ELEMENTSOF(mechanisms); i++) {
                bool drained = false;

                for (usec_t usec = 0; !drained; usec = next_moment(usec)) {
                        _cleanup_(test_fleet_freep) TestFleet *fleet = draining_for(mechanisms[i], usec);

                        drained = drain_state(fleet, "a") == DRAIN_DONE;
                        undrain_and_wait(fleet, "a", true);
                        assert_runs_on(fleet, "a");
                        assert_int_equal(drain_stored(scenario_agent(fleet, "a"))->recall_usec, 0);
                }
        }
}

TEST(a_vm_that_was_drained_on_through_a_third_host_comes_home_in_either_order) {
        SCENARIO(3, STILL);

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_start(fleet, "c", "db", 1, 8);
        scenario_run(fleet, MINUTES(1));
        for (int round = 0; round < 4; round++) {
                drain_and_wait(fleet, "a");
                assert_runs_on(fleet, "b");
                drain_and_wait(fleet, "b");
                scenario_restart_agent(fleet, "c");

                undrain_and_wait(fleet, round % 2 ? "a" : "b", true);
                assert_runs_on(fleet, round % 2 ? "a" : "b");
                undrain_and_wait(fleet, round % 2 ? "b" : "a", true);
                assert_runs_on(fleet, "a");
        }
}

TEST(a_recall_brings_back_only_what_its_own_drain_moved) {
        SCENARIO(3, STILL);

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_run(fleet, MINUTES(1));
        drain_and_wait(fleet, "a");
        undrain_and_wait(fleet, "a", false);

        scenario_start(fleet, "a", "new", 1, 1);
        drain_and_wait(fleet, "a");
        undrain_and_wait(fleet, "a", true);
        assert_string_equal(scenario_where(fleet, "new"), "a");
        assert_string_not_equal(scenario_where(fleet, "web"), "a");
}

TEST(a_guest_that_fails_for_a_cause_of_its_own_blows_no_fuse) {
        SCENARIO(2, STILL "; Migration.MaxFailures=1");
        TestVm *vm = scenario_start(fleet, "a", "web", 1, 1);

        scenario_run(fleet, MINUTES(1));
        uint64_t id = scenario_ask(fleet, "a", REQUEST_MOVE, "web", "b", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(1));
        test_domain_end(test_domain(scenario_host(fleet, "b"), vm), STOP_CRASHED);
        scenario_run(fleet, SECONDS(50));
        assert_int_equal(agent_move(scenario_agent(fleet, "a"), id)->outcome, OUTCOME_FAILED);
        assert_int_equal(scenario_agent(fleet, "a")->mover->failures, 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_cancel_at_any_moment_keeps_the_vm_here_or_is_too_late),
                cmocka_unit_test(
                        a_drain_leaves_a_cancelled_vm_alone_for_ten_minutes_or_until_it_is_run_again),
                cmocka_unit_test(a_cancel_that_does_not_apply_says_what_would),
                cmocka_unit_test(after_a_recall_at_any_moment_the_vm_has_stayed_or_returned),
                cmocka_unit_test(a_vm_that_was_drained_on_through_a_third_host_comes_home_in_either_order),
                cmocka_unit_test(a_recall_brings_back_only_what_its_own_drain_moved),
                cmocka_unit_test(a_guest_that_fails_for_a_cause_of_its_own_blows_no_fuse),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
