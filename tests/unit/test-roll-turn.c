/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The stages of one host's turn in a roll. */

#include "base/alloc.h"
#include "policy/roll/turn.h"
#include "tests/unit/scenario.h"

typedef struct Trial {
        TurnWatch watch;
        RollTurn *turn;
        RollStatus status;
        usec_t now_usec;
        bool down, stopping;
        Error why;
} Trial;

static void trial_done(Trial *trial) {
        record_unref(trial->turn);
}

/* Looks each second, and returns the first order other than to wait. */
static TurnOrder look(Trial *trial, usec_t span_usec) {
        TurnOrder order = ORDER_WAIT;

        for (usec_t until_usec = trial->now_usec + span_usec;
             order == ORDER_WAIT && trial->now_usec < until_usec;)
                order = turn_step(&trial->watch,
                                  trial->turn,
                                  trial->down ? NULL : &trial->status,
                                  trial->stopping,
                                  trial->now_usec += SECONDS(1),
                                  &trial->why);
        return order;
}

static void begin_run(Trial *trial) {
        trial->watch = (TurnWatch){ { false, MINUTES(1), HOURS(1) } };
}

static Trial drain_ordered(void) {
        Trial trial = { .turn = record_new(&roll_turn_schema),
                        .status = { .boot_id = (char *) "1",
                                    .agent_id = (char *) "1",
                                    .peers = 2,
                                    .emptiness = EMPTINESS_EMPTY } };

        begin_run(&trial);
        trial.turn->stage = TURN_DRAINING;
        assert_int_equal(look(&trial, SECONDS(1)), ORDER_DRAIN);
        trial.watch.work = WORK_UNDER_WAY;
        return trial;
}

#define AFTER_COMMAND(result)                                      \
        _cleanup_(trial_done) Trial trial = drain_ordered();       \
        assert_int_equal(look(&trial, SECONDS(1)), ORDER_COMMAND); \
        trial.watch.work = (result)

TEST(only_an_empty_host_gets_its_command) {
        _cleanup_(trial_done) Trial trial = drain_ordered();

        trial.status.emptiness = EMPTINESS_UNDER_WAY;
        assert_int_equal(look(&trial, HOURS(2)), ORDER_WAIT);
        trial.status.emptiness = EMPTINESS_REFILLED;
        assert_int_equal(look(&trial, SECONDS(1)), ORDER_DRAIN);
        trial.status.emptiness = EMPTINESS_IN_SERVICE;
        assert_int_equal(look(&trial, SECONDS(1)), ORDER_STOP);
        trial.status.emptiness = EMPTINESS_EMPTY;
        trial.stopping = true;
        assert_int_equal(look(&trial, SECONDS(1)), ORDER_STOP);
        assert_int_equal(trial.turn->stage, TURN_DRAINING);
}

TEST(a_drain_without_room_gets_one_more_try_when_the_other_turns_have_ended) {
        _cleanup_(trial_done) Trial trial = drain_ordered();

        trial.status.emptiness = EMPTINESS_NO_ROOM;
        trial.watch.others_go_on = true;
        assert_int_equal(look(&trial, HOURS(2)), ORDER_WAIT);
        trial.watch.others_go_on = false;
        assert_int_equal(look(&trial, SECONDS(1)), ORDER_DRAIN);
        assert_int_equal(look(&trial, SECONDS(1)), ORDER_STOP);

        trial.status.emptiness = EMPTINESS_BLOCKED;
        trial.watch.others_go_on = true;
        assert_int_equal(look(&trial, SECONDS(1)), ORDER_STOP);
}

TEST(a_host_that_goes_down_after_its_command_has_returned_is_waited_for) {
        for (TurnWork result = WORK_DONE; result <= WORK_CUT_OFF; result++) {
                AFTER_COMMAND(result);

                assert_int_equal(look(&trial, SECONDS(50)), ORDER_WAIT);
                trial.status.shutting_down = true;
                assert_int_equal(look(&trial, MINUTES(5)), ORDER_WAIT);
                trial.down = true;
                assert_int_equal(look(&trial, MINUTES(5)), ORDER_WAIT);
                trial.down = false;
                trial.status = (RollStatus){ .boot_id = (char *) "2",
                                             .problem = (char *) "libvirt doesn't answer." };
                assert_int_equal(look(&trial, MINUTES(5)), ORDER_WAIT);
                trial.status.problem = NULL;
                assert_int_equal(look(&trial, SECONDS(5)), ORDER_WAIT);
                trial.status.peers = 2;
                assert_int_equal(look(&trial, SECONDS(1)), ORDER_UNDRAIN);
        }
}

TEST(a_command_need_not_reboot_unless_that_is_expected) {
        for (int expected = 0; expected <= 1; expected++) {
                AFTER_COMMAND(WORK_DONE);

                trial.watch.restart.needs_reboot = expected;
                assert_int_equal(look(&trial, MINUTES(2)), expected ? ORDER_WAIT : ORDER_UNDRAIN);
                if (expected) {
                        assert_int_equal(look(&trial, HOURS(1)), ORDER_STOP);
                        assert_int_equal(trial.turn->stage, TURN_DRAINING);
                }
        }
}

TEST(a_command_that_failed_or_never_reached_its_host_is_left_for_the_next_run) {
        for (TurnWork result = WORK_CUT_OFF; result <= WORK_FAILED; result++) {
                AFTER_COMMAND(result);

                assert_int_equal(look(&trial, MINUTES(2)), ORDER_STOP);
                begin_run(&trial);
                assert_int_equal(look(&trial, SECONDS(1)), ORDER_DRAIN);
        }
}

TEST(a_host_that_is_late_stops_the_roll_and_is_not_rebooted_again) {
        AFTER_COMMAND(WORK_CUT_OFF);

        trial.down = true;
        assert_int_equal(look(&trial, MINUTES(59)), ORDER_WAIT);
        assert_int_equal(look(&trial, MINUTES(2)), ORDER_STOP);
        begin_run(&trial);
        assert_int_equal(look(&trial, MINUTES(5)), ORDER_WAIT);
        trial.down = false;
        trial.status.boot_id = (char *) "2";
        assert_int_equal(look(&trial, SECONDS(1)), ORDER_UNDRAIN);
}

TEST(a_command_whose_end_nobody_saw_is_repeated_unless_its_host_has_rebooted) {
        for (int rebooted = 0; rebooted <= 1; rebooted++) {
                AFTER_COMMAND(WORK_UNDER_WAY);

                assert_int_equal(look(&trial, MINUTES(59)), ORDER_WAIT);
                assert_int_equal(look(&trial, MINUTES(2)), ORDER_STOP);
                begin_run(&trial);
                trial.status.boot_id = (char *) (rebooted ? "2" : "1");
                assert_int_equal(look(&trial, MINUTES(2)), rebooted ? ORDER_UNDRAIN : ORDER_DRAIN);
        }
}

TEST(the_record_says_what_a_turn_waits_for) {
        AFTER_COMMAND(WORK_DONE);

        trial.status.problem = (char *) "libvirt doesn't answer.";
        assert_int_equal(look(&trial, MINUTES(2)), ORDER_WAIT);
        assert_string_equal(trial.turn->detail, "libvirt doesn't answer.");
        trial.status.problem = NULL;
        assert_int_equal(look(&trial, MINUTES(2)), ORDER_UNDRAIN);
        assert_null(trial.turn->detail);
}

TEST(no_second_copy_of_a_command_begins_while_the_first_runs) {
        AFTER_COMMAND(WORK_UNDER_WAY);

        trial.turn->process = record_new(&roll_process_schema);
        begin_run(&trial);
        trial.watch.earlier = EARLIER_RUNNING;
        assert_int_equal(look(&trial, MINUTES(59)), ORDER_WAIT);
        assert_int_equal(look(&trial, MINUTES(2)), ORDER_STOP);
        assert_int_equal(trial.turn->stage, TURN_COMMAND);

        turn_describe_resumption(trial.turn, EARLIER_UNKNOWN, &trial.why);
        assert_contains(trial.why.message, "may still be running");

        /* Its last act may have been to ask for a reboot. */
        trial.watch.earlier = EARLIER_ENDED;
        assert_int_equal(look(&trial, SECONDS(59)), ORDER_WAIT);
        assert_int_equal(look(&trial, SECONDS(3)), ORDER_DRAIN);
        assert_true(turn_repeats_command(trial.turn));
        assert_null(trial.turn->process);
}

TEST(the_wait_for_a_reboot_ends_at_the_timeout_however_long_a_host_may_settle) {
        for (TurnWork result = WORK_DONE; result <= WORK_CUT_OFF; result++) {
                AFTER_COMMAND(result);

                trial.watch.restart = (RestartWatch){ true, SECONDS(15), SECONDS(4) };
                assert_int_equal(look(&trial, SECONDS(4)), ORDER_WAIT);
                assert_int_equal(look(&trial, SECONDS(1)), ORDER_STOP);
                assert_string_equal(trial.why.message, "It isn't back after 4s. It hasn't rebooted.");
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(only_an_empty_host_gets_its_command),
                cmocka_unit_test(a_drain_without_room_gets_one_more_try_when_the_other_turns_have_ended),
                cmocka_unit_test(a_host_that_goes_down_after_its_command_has_returned_is_waited_for),
                cmocka_unit_test(a_command_need_not_reboot_unless_that_is_expected),
                cmocka_unit_test(a_command_that_failed_or_never_reached_its_host_is_left_for_the_next_run),
                cmocka_unit_test(a_host_that_is_late_stops_the_roll_and_is_not_rebooted_again),
                cmocka_unit_test(a_command_whose_end_nobody_saw_is_repeated_unless_its_host_has_rebooted),
                cmocka_unit_test(the_record_says_what_a_turn_waits_for),
                cmocka_unit_test(no_second_copy_of_a_command_begins_while_the_first_runs),
                cmocka_unit_test(the_wait_for_a_reboot_ends_at_the_timeout_however_long_a_host_may_settle),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
