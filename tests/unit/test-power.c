/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Putting empty hosts to sleep, and waking them. Hosts have 16 vCPUs. By default one sleeps after 30 minutes
 * if 12 stay free, and is woken under 8. */

#include "base/alloc.h"
#include "policy/lifetime/scorecard.h"
#include "policy/power/power.h"
#include "tests/unit/scenario.h"

#define SLEEP_ENABLED "Policy.Goal=maintenance; Power.Sleep=poweroff; Power.WakeMAC=00:00:5e:00:53:01"
#define SLEEP_TO_ONE_HOST SLEEP_ENABLED "; Power.MinHosts=1"

static void assert_awake(const TestFleet *fleet, const char *names) {
        g_autoptr(GString) awake = g_string_new(NULL);

        LIST_FOREACH(const TestHost, host, fleet->hosts)
                if (host->powered)
                        g_string_append(awake, host->name);
        assert_string_equal(awake->str, names);
}

static PowerState seen_from(const TestFleet *fleet, const char *host, const char *peer) {
        return power_sleeper(scenario_agent(fleet, host), peer)->state;
}

static const char *obstacle(const TestFleet *fleet, const char *host) {
        return power_obstacle(scenario_agent(fleet, host));
}

TEST(nothing_sleeps_unless_it_is_told_to) {
        SCENARIO(4, "Power.WakeMAC=00:00:5e:00:53:01");

        scenario_run(fleet, HOURS(2));
        assert_awake(fleet, "abcd");

        scenario_configure(fleet, NULL, "Power.Sleep=suspend; Agent.Mode=advise");
        scenario_run(fleet, HOURS(2));
        assert_awake(fleet, "abcd");
        assert_contains(obstacle(fleet, "d"), "It would sleep now");
}

TEST(empty_hosts_sleep_down_to_the_minimum) {
        SCENARIO(5, SLEEP_ENABLED);

        scenario_run(fleet, MINUTES(29));
        assert_awake(fleet, "abcde");
        scenario_run(fleet, HOURS(3));
        assert_awake(fleet, "ab");
        assert_contains(obstacle(fleet, "b"), "MinHosts=2");
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                assert_int_equal(host->wake_calls, 0);
}

TEST(a_passing_vm_starts_the_wait_anew) {
        SCENARIO(2, SLEEP_TO_ONE_HOST);

        scenario_start(fleet, "a", "stays", 1, 1);
        scenario_run(fleet, MINUTES(20));
        scenario_start(fleet, "b", "passes", 1, 1);
        scenario_end(fleet, "passes");
        scenario_run(fleet, MINUTES(29));
        assert_awake(fleet, "ab");
        scenario_run(fleet, MINUTES(3));
        assert_awake(fleet, "a");
}

TEST(two_hosts_do_not_each_sleep_counting_on_the_other) {
        SCENARIO(2, SLEEP_TO_ONE_HOST);

        scenario_run(fleet, HOURS(2));
        assert_awake(fleet, "a");
}

TEST(own_names_decide_which_of_two_hosts_sleeps) {
        SCENARIO(2, SLEEP_TO_ONE_HOST);

        /* To both, b now sorts before a. */
        (void) scenario_step(fleet, "a", &(Event){ EVENT_OWN_NAMES, .name = "b 0" }, NULL);
        (void) scenario_step(fleet, "b", &(Event){ EVENT_OWN_NAMES, .name = "a z" }, NULL);
        scenario_run(fleet, HOURS(2));
        assert_awake(fleet, "b");
}

TEST(two_hosts_do_not_both_sleep_if_their_messages_are_lost) {
        for (unsigned lost = 1; lost <= 3; lost++) {
                SCENARIO(2, SLEEP_TO_ONE_HOST);

                scenario_run(fleet, MINUTES(29));
                scenario_host(fleet, "a")->mute = lost & 1;
                scenario_host(fleet, "b")->mute = lost & 2;
                scenario_run(fleet, HOURS(1));
                assert_awake(fleet, "ab");

                scenario_host(fleet, "a")->mute = scenario_host(fleet, "b")->mute = false;
                scenario_run(fleet, HOURS(1));
                assert_int_equal(scenario_host(fleet, "a")->powered + scenario_host(fleet, "b")->powered, 1);
        }
}

TEST(a_host_that_nobody_could_wake_stays_up) {
        SCENARIO(2, SLEEP_TO_ONE_HOST "; Power.WakeMAC=");

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_run(fleet, HOURS(1));
        assert_awake(fleet, "ab");
        assert_contains(obstacle(fleet, "b"), "WakeMAC=");
}

TEST(spare_room_stays_up) {
        SCENARIO(2, SLEEP_TO_ONE_HOST);

        scenario_start(fleet, "a", "big", 4, 1);
        scenario_start(fleet, "a", "small", 1, 1);
        scenario_run(fleet, HOURS(12));
        assert_awake(fleet, "ab");
        assert_contains(obstacle(fleet, "b"), "the free room is 0.69 hosts");

        scenario_end(fleet, "big");
        scenario_run(fleet, MINUTES(2));
        assert_awake(fleet, "a");
}

TEST(a_defined_or_suspended_vm_keeps_its_host_up_unless_the_operator_says_so) {
        for (int saved = 0; saved <= 1; saved++) {
                SCENARIO(2, SLEEP_TO_ONE_HOST);

                scenario_start(fleet, "a", "web", 1, 1);
                scenario_start(fleet, "b", "idle", 1, 1);
                scenario_shut_off(fleet, "idle", saved);
                scenario_run(fleet, HOURS(1));
                assert_contains(obstacle(fleet, "b"), saved ? "idle is suspended" : "idle is defined");

                scenario_configure(fleet, "b", "Power.SleepWithDefinedVMs=yes");
                scenario_run(fleet, HOURS(1));
                assert_awake(fleet, "a");
        }
}

TEST(a_host_in_maintenance_neither_sleeps_nor_is_counted_on) {
        SCENARIO(2, SLEEP_TO_ONE_HOST);

        scenario_ask(fleet, "b", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, HOURS(1));
        assert_awake(fleet, "ab");
        assert_contains(obstacle(fleet, "b"), "maintenance");
        assert_contains(obstacle(fleet, "a"), "MinHosts=1");
}

static void start_numbered(TestFleet *fleet, const char *host, uint64_t vcpus) {
        _cleanup_free_ char *name = xasprintf("vm%u", fleet->vms->len);

        scenario_start(fleet, host, name, vcpus, 1);
}

TEST(a_host_is_up_before_room_runs_out) {
        SCENARIO(3, SLEEP_TO_ONE_HOST "; Power.SpareRoom=0");

        /* A vCPU a minute fills "a" in 16 minutes, and a boot takes 5. */
        scenario_run(fleet, HOURS(1));
        for (int minute = 0; minute < 16; minute++) {
                if (minute <= 8)
                        assert_int_equal(scenario_host(fleet, "b")->wake_calls, 0);
                start_numbered(fleet, "a", 1);
                scenario_run(fleet, MINUTES(1));
        }
        assert_awake(fleet, "ab");
        assert_int_equal(seen_from(fleet, "a", "b"), POWER_AWAKE);
}

TEST(a_host_that_fails_to_wake_is_reported_and_another_is_tried) {
        SCENARIO(3, SLEEP_TO_ONE_HOST);

        scenario_run(fleet, HOURS(1));
        scenario_host(fleet, "b")->fails_to_wake = true;
        start_numbered(fleet, "a", 9);
        scenario_run(fleet, MINUTES(9));
        assert_int_equal(seen_from(fleet, "a", "b"), POWER_WAKING);
        assert_int_equal(scenario_host(fleet, "c")->wake_calls, 0);

        scenario_run(fleet, MINUTES(8));
        assert_int_equal(seen_from(fleet, "a", "b"), POWER_FAILED);
        assert_contains(power_sleeper(scenario_agent(fleet, "a"), "b")->detail,
                        "didn't answer within 10min");
        assert_awake(fleet, "ac");

        scenario_restart_agent(fleet, "b");
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(seen_from(fleet, "a", "b"), POWER_AWAKE);
}

TEST(a_call_that_cannot_be_made_fails_at_once) {
        SCENARIO(3, SLEEP_TO_ONE_HOST);

        scenario_run(fleet, HOURS(1));
        scenario_host(fleet, "b")->fails_to_wake = true;
        start_numbered(fleet, "a", 9);
        scenario_run(fleet, MINUTES(1));
        scenario_step(fleet, "a", &(Event){ EVENT_WAKE_FAILED, "No route.", "b" }, NULL);
        assert_int_equal(seen_from(fleet, "a", "b"), POWER_FAILED);
        assert_int_equal(seen_from(fleet, "a", "c"), POWER_WAKING);
}

TEST(sleepers_are_remembered_across_a_restart) {
        SCENARIO(2, SLEEP_TO_ONE_HOST);

        scenario_run(fleet, HOURS(1));
        scenario_restart_agent(fleet, "a");
        scenario_run(fleet, HOURS(1));
        assert_awake(fleet, "a");
        start_numbered(fleet, "a", 9);
        scenario_run(fleet, MINUTES(6));
        assert_awake(fleet, "ab");
}

TEST(a_host_that_wakes_learns_who_fell_asleep_meanwhile) {
        SCENARIO(3, SLEEP_TO_ONE_HOST);

        /* "c" sleeps first, so only "a" sees "b" go. */
        scenario_start(fleet, "b", "late", 1, 1);
        scenario_start(fleet, "a", "web", 1, 1);
        scenario_run(fleet, HOURS(1));
        scenario_end(fleet, "late");
        scenario_run(fleet, HOURS(1));
        assert_awake(fleet, "a");

        scenario_restart_agent(fleet, "c");
        scenario_run(fleet, SECONDS(1));
        assert_int_equal(seen_from(fleet, "c", "b"), POWER_ASLEEP);
}

TEST(a_drain_wakes_the_room_that_it_needs) {
        SCENARIO(2, SLEEP_TO_ONE_HOST);

        scenario_start(fleet, "a", "web", 2, 1);
        scenario_run(fleet, HOURS(1));
        assert_awake(fleet, "a");
        scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(8));
        assert_string_equal(scenario_where(fleet, "web"), "b");
}

TEST(a_drain_wakes_a_host_if_its_vm_fits_in_no_gap) {
        SCENARIO(5, SLEEP_ENABLED "; Power.SpareRoom=0");

        /* Three gaps of 8 vCPUs are room enough in sum. */
        scenario_start(fleet, "a", "wide", 10, 1);
        start_numbered(fleet, "b", 8);
        start_numbered(fleet, "c", 8);
        start_numbered(fleet, "d", 8);
        scenario_run(fleet, HOURS(12));
        assert_awake(fleet, "abcd");
        scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(8));
        assert_string_equal(scenario_where(fleet, "wide"), "e");
}

TEST(a_request_for_room_that_fails_wakes_a_host_but_a_dry_run_does_not) {
        SCENARIO(2, SLEEP_TO_ONE_HOST);
        RequestOptions options = { .size = { 16, GIB }, .dry_run = true };

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_run(fleet, HOURS(1));
        scenario_ask(fleet, "a", REQUEST_ROOM, NULL, NULL, options);
        scenario_run(fleet, MINUTES(10));
        assert_awake(fleet, "a");

        options.dry_run = false;
        scenario_ask(fleet, "a", REQUEST_ROOM, NULL, NULL, options);
        scenario_run(fleet, MINUTES(6));
        assert_awake(fleet, "ab");
}

TEST(a_host_that_fails_to_sleep_stays_in_service_and_says_why) {
        SCENARIO(2, SLEEP_TO_ONE_HOST);

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_host(fleet, "b")->fails_to_sleep = true;
        scenario_run(fleet, MINUTES(80));
        assert_int_equal(scenario_host(fleet, "b")->sleep_attempts, 1);
        assert_contains(obstacle(fleet, "b"), "Access denied.");
        assert_int_equal(seen_from(fleet, "a", "b"), POWER_AWAKE);
        scenario_ask(fleet, "a", REQUEST_MOVE, "web", "b", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_string_equal(scenario_where(fleet, "web"), "b");
}

TEST(a_sleeper_that_is_no_longer_listed_is_forgotten) {
        SCENARIO(2, SLEEP_TO_ONE_HOST);

        scenario_run(fleet, HOURS(1));
        scenario_step(fleet, "a", &(Event){ EVENT_PEER_UNLISTED, .peer = "b" }, NULL);
        scenario_restart_agent(fleet, "a");
        assert_null(power_sleeper(scenario_agent(fleet, "a"), "b"));
}

TEST(predictions_are_scored_by_what_became_of_the_vms) {
        SCENARIO(1, "Policy.Goal=maintenance");
        const Scorecard *card = scenario_agent(fleet, "a")->scorecard;

        /* The first round has only the first VM, and is settled after an hour and the restart grace. */
        scenario_start(fleet, "a", "stays", 1, 1);
        scenario_start(fleet, "a", "ends", 1, 1);
        scenario_run(fleet, MINUTES(80));
        assert_int_equal(card->predictions, 1);
        scenario_end(fleet, "ends");
        scenario_run(fleet, MINUTES(70));
        assert_int_equal(card->predictions, 3);
        assert_int_equal(card->exits, 1);

        /* A VM that is a month old was not expected to end within the hour. */
        assert_near(card->expected_exits, 0, 0.05);
        assert_near(card->squared_error, 1, 0.05);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(nothing_sleeps_unless_it_is_told_to),
                cmocka_unit_test(empty_hosts_sleep_down_to_the_minimum),
                cmocka_unit_test(a_passing_vm_starts_the_wait_anew),
                cmocka_unit_test(two_hosts_do_not_each_sleep_counting_on_the_other),
                cmocka_unit_test(own_names_decide_which_of_two_hosts_sleeps),
                cmocka_unit_test(two_hosts_do_not_both_sleep_if_their_messages_are_lost),
                cmocka_unit_test(a_host_that_nobody_could_wake_stays_up),
                cmocka_unit_test(spare_room_stays_up),
                cmocka_unit_test(a_defined_or_suspended_vm_keeps_its_host_up_unless_the_operator_says_so),
                cmocka_unit_test(a_host_in_maintenance_neither_sleeps_nor_is_counted_on),
                cmocka_unit_test(a_host_is_up_before_room_runs_out),
                cmocka_unit_test(a_host_that_fails_to_wake_is_reported_and_another_is_tried),
                cmocka_unit_test(a_call_that_cannot_be_made_fails_at_once),
                cmocka_unit_test(sleepers_are_remembered_across_a_restart),
                cmocka_unit_test(a_host_that_wakes_learns_who_fell_asleep_meanwhile),
                cmocka_unit_test(a_drain_wakes_the_room_that_it_needs),
                cmocka_unit_test(a_drain_wakes_a_host_if_its_vm_fits_in_no_gap),
                cmocka_unit_test(a_request_for_room_that_fails_wakes_a_host_but_a_dry_run_does_not),
                cmocka_unit_test(a_host_that_fails_to_sleep_stays_in_service_and_says_why),
                cmocka_unit_test(a_sleeper_that_is_no_longer_listed_is_forgotten),
                cmocka_unit_test(predictions_are_scored_by_what_became_of_the_vms),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
