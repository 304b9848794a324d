/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Hosts have 16 vCPUs. By default one sleeps after 30 minutes if 12 stay free, and is woken under 8. */

#include "base/alloc.h"
#include "policy/lifetime/scorecard.h"
#include "policy/power/power.h"
#include "tests/unit/stage.h"

#define SLEEPY "Policy.Goal=maintenance; Power.Sleep=poweroff; Power.WakeMAC=00:00:5e:00:53:01"
#define ALONE SLEEPY "; Power.MinHosts=1"

static void assert_awake(const Stage *stage, const char *names) {
        g_autoptr(GString) awake = g_string_new(NULL);

        LIST_FOREACH(const StageHost, host, stage->hosts)
                if (!host->off)
                        g_string_append(awake, host->name);
        assert_string_equal(awake->str, names);
}

static PowerState seen_from(const Stage *stage, const char *host, const char *peer) {
        return power_sleeper(stage_agent(stage, host), peer)->state;
}

static const char *obstacle(const Stage *stage, const char *host) {
        return power_obstacle(stage_agent(stage, host));
}

TEST(nothing_sleeps_unless_it_is_told_to) {
        STAGE(4, "Power.WakeMAC=00:00:5e:00:53:01");

        stage_run(stage, HOURS(2));
        assert_awake(stage, "abcd");

        stage_configure(stage, NULL, "Power.Sleep=suspend; Agent.Mode=advise");
        stage_run(stage, HOURS(2));
        assert_awake(stage, "abcd");
        assert_contains(obstacle(stage, "d"), "It would sleep now");
}

TEST(empty_hosts_sleep_down_to_the_minimum) {
        STAGE(5, SLEEPY);

        stage_run(stage, MINUTES(29));
        assert_awake(stage, "abcde");
        stage_run(stage, HOURS(3));
        assert_awake(stage, "ab");
        assert_contains(obstacle(stage, "b"), "MinHosts=2");
        LIST_FOREACH(const StageHost, host, stage->hosts)
                assert_int_equal(host->calls, 0);
}

TEST(a_passing_vm_starts_the_wait_anew) {
        STAGE(2, ALONE);

        stage_start(stage, "a", "stays", 1, 1);
        stage_run(stage, MINUTES(20));
        stage_start(stage, "b", "passes", 1, 1);
        stage_end(stage, "passes");
        stage_run(stage, MINUTES(29));
        assert_awake(stage, "ab");
        stage_run(stage, MINUTES(3));
        assert_awake(stage, "a");
}

TEST(two_hosts_do_not_each_sleep_counting_on_the_other) {
        STAGE(2, ALONE);

        stage_run(stage, HOURS(2));
        assert_awake(stage, "a");
}

TEST(nor_do_they_if_their_messages_are_lost) {
        for (unsigned lost = 1; lost <= 3; lost++) {
                STAGE(2, ALONE);

                stage_run(stage, MINUTES(29));
                stage_host(stage, "a")->mute = lost & 1;
                stage_host(stage, "b")->mute = lost & 2;
                stage_run(stage, HOURS(1));
                assert_awake(stage, "ab");

                stage_host(stage, "a")->mute = stage_host(stage, "b")->mute = false;
                stage_run(stage, HOURS(1));
                assert_int_equal(stage_host(stage, "a")->off + stage_host(stage, "b")->off, 1);
        }
}

TEST(a_host_that_nobody_could_wake_stays_up) {
        STAGE(2, ALONE "; Power.WakeMAC=");

        stage_start(stage, "a", "web", 1, 1);
        stage_run(stage, HOURS(1));
        assert_awake(stage, "ab");
        assert_contains(obstacle(stage, "b"), "WakeMAC=");
}

TEST(spare_room_stays_up) {
        STAGE(2, ALONE);

        stage_start(stage, "a", "big", 4, 1);
        stage_start(stage, "a", "small", 1, 1);
        stage_run(stage, HOURS(12));
        assert_awake(stage, "ab");
        assert_contains(obstacle(stage, "b"), "the free room is 0.69 hosts");

        stage_end(stage, "big");
        stage_run(stage, MINUTES(2));
        assert_awake(stage, "a");
}

TEST(a_defined_or_suspended_vm_keeps_its_host_up_unless_the_operator_says_so) {
        for (int saved = 0; saved <= 1; saved++) {
                STAGE(2, ALONE);

                stage_start(stage, "a", "web", 1, 1);
                stage_start(stage, "b", "idle", 1, 1);
                stage_shut_off(stage, "idle", saved);
                stage_run(stage, HOURS(1));
                assert_contains(obstacle(stage, "b"), saved ? "idle is suspended" : "idle is defined");

                stage_configure(stage, "b", "Power.SleepWithDefinedVMs=yes");
                stage_run(stage, HOURS(1));
                assert_awake(stage, "a");
        }
}

TEST(a_host_in_maintenance_neither_sleeps_nor_is_counted_on) {
        STAGE(2, ALONE);

        stage_ask(stage, "b", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        stage_run(stage, HOURS(1));
        assert_awake(stage, "ab");
        assert_contains(obstacle(stage, "b"), "maintenance");
        assert_contains(obstacle(stage, "a"), "MinHosts=1");
}

static void start_numbered(Stage *stage, const char *host, uint64_t vcpus) {
        _cleanup_free_ char *name = xasprintf("vm%u", stage->actors->len);

        stage_start(stage, host, name, vcpus, 1);
}

TEST(a_host_is_up_before_room_runs_out) {
        STAGE(3, ALONE "; Power.SpareRoom=0");

        /* A vCPU a minute fills "a" in 16 minutes, and a boot takes 5. */
        stage_run(stage, HOURS(1));
        for (int minute = 0; minute < 16; minute++) {
                if (minute <= 8)
                        assert_int_equal(stage_host(stage, "b")->calls, 0);
                start_numbered(stage, "a", 1);
                stage_run(stage, MINUTES(1));
        }
        assert_awake(stage, "ab");
        assert_int_equal(seen_from(stage, "a", "b"), POWER_AWAKE);
}

TEST(a_host_that_fails_to_wake_is_reported_and_another_is_tried) {
        STAGE(3, ALONE);

        stage_run(stage, HOURS(1));
        stage_host(stage, "b")->deaf = true;
        start_numbered(stage, "a", 9);
        stage_run(stage, MINUTES(9));
        assert_int_equal(seen_from(stage, "a", "b"), POWER_WAKING);
        assert_int_equal(stage_host(stage, "c")->calls, 0);

        stage_run(stage, MINUTES(8));
        assert_int_equal(seen_from(stage, "a", "b"), POWER_FAILED);
        assert_contains(power_sleeper(stage_agent(stage, "a"), "b")->detail, "didn't answer within 10min");
        assert_awake(stage, "ac");

        stage_restart_agent(stage, "b");
        stage_run(stage, MINUTES(1));
        assert_int_equal(seen_from(stage, "a", "b"), POWER_AWAKE);
}

TEST(a_call_that_cannot_be_made_fails_at_once) {
        STAGE(3, ALONE);

        stage_run(stage, HOURS(1));
        stage_host(stage, "b")->deaf = true;
        start_numbered(stage, "a", 9);
        stage_run(stage, MINUTES(1));
        stage_step(stage, "a", &(Event){ EVENT_WAKE_FAILED, "No route.", "b" }, NULL);
        assert_int_equal(seen_from(stage, "a", "b"), POWER_FAILED);
        assert_int_equal(seen_from(stage, "a", "c"), POWER_WAKING);
}

TEST(sleepers_are_remembered_across_a_restart) {
        STAGE(2, ALONE);

        stage_run(stage, HOURS(1));
        stage_restart_agent(stage, "a");
        stage_run(stage, HOURS(1));
        assert_awake(stage, "a");
        start_numbered(stage, "a", 9);
        stage_run(stage, MINUTES(6));
        assert_awake(stage, "ab");
}

TEST(a_host_that_wakes_learns_who_fell_asleep_meanwhile) {
        STAGE(3, ALONE);

        /* "c" sleeps first, so only "a" sees "b" go. */
        stage_start(stage, "b", "late", 1, 1);
        stage_start(stage, "a", "web", 1, 1);
        stage_run(stage, HOURS(1));
        stage_end(stage, "late");
        stage_run(stage, HOURS(1));
        assert_awake(stage, "a");

        stage_restart_agent(stage, "c");
        stage_run(stage, SECONDS(1));
        assert_int_equal(seen_from(stage, "c", "b"), POWER_ASLEEP);
}

TEST(a_drain_wakes_the_room_that_it_needs) {
        STAGE(2, ALONE);

        stage_start(stage, "a", "web", 2, 1);
        stage_run(stage, HOURS(1));
        assert_awake(stage, "a");
        stage_ask(stage, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        stage_run(stage, MINUTES(8));
        assert_string_equal(stage_where(stage, "web"), "b");
}

TEST(so_does_one_whose_vm_fits_in_no_gap) {
        STAGE(5, SLEEPY "; Power.SpareRoom=0");

        /* Three gaps of 8 vCPUs are room enough in sum. */
        stage_start(stage, "a", "wide", 10, 1);
        start_numbered(stage, "b", 8);
        start_numbered(stage, "c", 8);
        start_numbered(stage, "d", 8);
        stage_run(stage, HOURS(12));
        assert_awake(stage, "abcd");
        stage_ask(stage, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        stage_run(stage, MINUTES(8));
        assert_string_equal(stage_where(stage, "wide"), "e");
}

TEST(a_request_for_room_that_fails_wakes_a_host_but_a_dry_run_does_not) {
        STAGE(2, ALONE);
        RequestOptions terms = { .size = { 16, GIB }, .dry_run = true };

        stage_start(stage, "a", "web", 1, 1);
        stage_run(stage, HOURS(1));
        stage_ask(stage, "a", REQUEST_ROOM, NULL, NULL, terms);
        stage_run(stage, MINUTES(10));
        assert_awake(stage, "a");

        terms.dry_run = false;
        stage_ask(stage, "a", REQUEST_ROOM, NULL, NULL, terms);
        stage_run(stage, MINUTES(6));
        assert_awake(stage, "ab");
}

TEST(a_host_that_fails_to_sleep_stays_in_service_and_says_why) {
        STAGE(2, ALONE);

        stage_start(stage, "a", "web", 1, 1);
        stage_host(stage, "b")->insomniac = true;
        stage_run(stage, MINUTES(80));
        assert_int_equal(stage_host(stage, "b")->sleeps, 1);
        assert_contains(obstacle(stage, "b"), "Access denied.");
        assert_int_equal(seen_from(stage, "a", "b"), POWER_AWAKE);
        stage_ask(stage, "a", REQUEST_MOVE, "web", "b", (RequestOptions){ 0 });
        stage_run(stage, MINUTES(1));
        assert_string_equal(stage_where(stage, "web"), "b");
}

TEST(a_sleeper_that_is_no_longer_listed_is_forgotten) {
        STAGE(2, ALONE);

        stage_run(stage, HOURS(1));
        stage_step(stage, "a", &(Event){ EVENT_PEER_UNLISTED, .peer = "b" }, NULL);
        stage_restart_agent(stage, "a");
        assert_null(power_sleeper(stage_agent(stage, "a"), "b"));
}

TEST(predictions_are_scored_by_what_became_of_the_vms) {
        STAGE(1, "Policy.Goal=maintenance");
        const Scorecard *card = stage_agent(stage, "a")->scorecard;

        /* The first round has only the first VM, and is settled after an hour and the restart grace. */
        stage_start(stage, "a", "stays", 1, 1);
        stage_start(stage, "a", "ends", 1, 1);
        stage_run(stage, MINUTES(80));
        assert_int_equal(card->predictions, 1);
        stage_end(stage, "ends");
        stage_run(stage, MINUTES(70));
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
                cmocka_unit_test(nor_do_they_if_their_messages_are_lost),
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
                cmocka_unit_test(so_does_one_whose_vm_fits_in_no_gap),
                cmocka_unit_test(a_request_for_room_that_fails_wakes_a_host_but_a_dry_run_does_not),
                cmocka_unit_test(a_host_that_fails_to_sleep_stays_in_service_and_says_why),
                cmocka_unit_test(a_sleeper_that_is_no_longer_listed_is_forgotten),
                cmocka_unit_test(predictions_are_scored_by_what_became_of_the_vms),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
