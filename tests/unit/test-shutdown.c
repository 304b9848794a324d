/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A host that shuts down: its drain, its goodbye, and what its peers record. Host "a" is that host. */

#include "base/alloc.h"
#include "policy/fleet/absences.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/power.h"
#include "tests/fleet/store.h"
#include "tests/unit/drains.h"

static void begin_shutdown(TestFleet *fleet, const char *host, usec_t limit_usec) {
        scenario_ask(fleet, host, REQUEST_DRAIN_FOR_SHUTDOWN, NULL, NULL, (RequestOptions){ limit_usec });
}

static void say_goodbye(TestFleet *fleet, bool shutdown) {
        _cleanup_record_ Goodbye *goodbye = record_from(&goodbye_schema, &(Goodbye){ shutdown });

        (void) scenario_step(fleet, "a", &(Event){ EVENT_STOPPING, .record = goodbye }, NULL);
        scenario_run(fleet, SECONDS(1));
}

static void power_off(TestFleet *fleet) {
        test_power_cut(scenario_host(fleet, "a"));
        scenario_run(fleet, MINUTES(1));
}

static void power_on(TestFleet *fleet) {
        test_power_on(scenario_host(fleet, "a"));
        scenario_run(fleet, MINUTES(1));
}

static void start_the_unit(TestFleet *fleet) {
        scenario_ask(fleet, "a", REQUEST_UNDRAIN_AFTER_BOOT, NULL, NULL, (RequestOptions){ .recall = true });
        scenario_run(fleet, MINUTES(5));
}

static void reboot(TestFleet *fleet) {
        power_off(fleet);
        power_on(fleet);
        start_the_unit(fleet);
}

static bool in_maintenance(const TestFleet *fleet) {
        return scenario_agent(fleet, "a")->status.maintenance;
}

static const Absence *absence_of_a(const TestFleet *fleet) {
        return absence_of(scenario_agent(fleet, "b"), "a");
}

/* --- The drain --- */

TEST(a_shutdown_drains_the_host_and_the_boot_brings_its_vms_back) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 1, 1);
        begin_shutdown(fleet, "a", MINUTES(10));
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
        assert_string_equal(scenario_where(fleet, "web"), "b");

        reboot(fleet);
        assert_false(in_maintenance(fleet));
        assert_string_equal(scenario_where(fleet, "web"), "a");
}

TEST(at_the_limit_a_transfer_is_withdrawn_before_the_drain_ends) {
        SCENARIO(2, STILL);
        const TestVm *big = scenario_start(fleet, "a", "big", 1, 60);

        begin_shutdown(fleet, "a", SECONDS(10));
        scenario_run(fleet, SECONDS(9));
        assert_non_null(test_vm_target(big));

        for (int i = 0; i < 1000 && drain_state(fleet, "a") == DRAIN_RUNNING; i++)
                scenario_run(fleet, 10 * USEC_PER_MSEC);
        assert_int_equal(drain_state(fleet, "a"), DRAIN_BLOCKED);
        assert_null(test_vm_target(big));
        assert_null(agent_open_move(scenario_agent(fleet, "a"), "big"));

        scenario_run(fleet, HOURS(1));
        assert_string_equal(scenario_where(fleet, "big"), "a");
        assert_true(in_maintenance(fleet));
        assert_int_equal(scenario_agent(fleet, "b")->booked.vcpus, 0);
}

TEST(a_blocked_drain_gives_up_early_and_for_good) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 8, 1);
        scenario_start(fleet, "b", "hog", 16, 1);
        begin_shutdown(fleet, "a", MINUTES(10));
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_BLOCKED);

        scenario_end(fleet, "hog");
        scenario_run(fleet, MINUTES(5));
        assert_string_equal(scenario_where(fleet, "web"), "a");

        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_string_equal(scenario_where(fleet, "web"), "b");
}

TEST(a_fleet_that_shuts_down_at_once_does_not_wait_for_the_limit) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_start(fleet, "b", "db", 1, 1);
        begin_shutdown(fleet, "a", MINUTES(10));
        begin_shutdown(fleet, "b", MINUTES(10));
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_BLOCKED);
        assert_int_equal(drain_state(fleet, "b"), DRAIN_BLOCKED);
        assert_int_equal(fleet->moves, 0);
}

TEST(a_vm_that_starts_with_the_host_is_not_moved_by_the_last_shutdown) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "big", 1, 60);
        scenario_set_autostart(fleet, "big");
        begin_shutdown(fleet, "a", SECONDS(10));
        scenario_run(fleet, MINUTES(1));
        power_off(fleet);
        power_on(fleet);
        scenario_run(fleet, HOURS(1));
        assert_true(test_vm_is_active(scenario_vm(fleet, "big")));
        assert_int_equal(fleet->moves, 0);

        start_the_unit(fleet);
        assert_false(in_maintenance(fleet));
}

TEST(a_vm_that_a_shutdown_has_put_away_comes_back_after_the_boot) {
        SCENARIO(1, STILL);
        const TestVm *web = scenario_start(fleet, "a", "web", 1, 1);

        scenario_ask(fleet,
                     "a",
                     REQUEST_DRAIN_FOR_SHUTDOWN,
                     NULL,
                     NULL,
                     (RequestOptions){ MINUTES(10), .fallback = DRAIN_FALLBACK_SAVE });
        scenario_run(fleet, MINUTES(3));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
        assert_true(test_vm_is_saved(web));

        reboot(fleet);
        assert_true(test_vm_is_active(web));
}

TEST(the_operators_finished_drain_is_left_as_it_is) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 1, 1);
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        uint64_t id = drain_stored(scenario_agent(fleet, "a"))->id;

        begin_shutdown(fleet, "a", MINUTES(10));
        reboot(fleet);
        assert_true(in_maintenance(fleet));
        assert_int_equal(drain_stored(scenario_agent(fleet, "a"))->id, id);
        assert_string_equal(scenario_where(fleet, "web"), "b");
}

TEST(the_operators_drain_by_a_deadline_is_hastened_and_stays_the_operators) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 1, 1);
        drain(fleet, "a", (RequestOptions){ HOURS(12), .dormant_too = true });
        begin_shutdown(fleet, "a", MINUTES(10));
        scenario_run(fleet, MINUTES(1));
        assert_string_equal(scenario_where(fleet, "web"), "b");
        assert_true(drain_stored(scenario_agent(fleet, "a"))->dormant_too);

        reboot(fleet);
        assert_true(in_maintenance(fleet));
}

TEST(the_operators_drain_that_met_the_limit_goes_on_after_the_boot) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "big", 1, 60);
        scenario_set_autostart(fleet, "big");
        drain(fleet, "a", (RequestOptions){ HOURS(12) });
        begin_shutdown(fleet, "a", SECONDS(10));
        scenario_run(fleet, MINUTES(1));
        reboot(fleet);
        scenario_run(fleet, HOURS(1));
        assert_string_equal(scenario_where(fleet, "big"), "b");
        assert_true(in_maintenance(fleet));
}

TEST(an_operator_who_drains_after_a_shutdown_takes_the_maintenance_over) {
        SCENARIO(2, STILL);

        begin_shutdown(fleet, "a", MINUTES(10));
        scenario_run(fleet, MINUTES(1));
        power_off(fleet);
        power_on(fleet);
        drain(fleet, "a", (RequestOptions){ 0 });
        start_the_unit(fleet);
        assert_true(in_maintenance(fleet));
}

TEST(a_boot_without_a_shutdowns_drain_recalls_nothing) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 1, 1);
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        undrain(fleet, "a", false);
        reboot(fleet);
        assert_string_equal(scenario_where(fleet, "web"), "b");
}

/* --- The goodbye --- */

TEST(a_goodbye_is_recorded_when_it_comes_and_ends_when_the_host_is_back) {
        for (int shutdown = 0; shutdown <= 1; shutdown++) {
                SCENARIO(2, STILL);
                GHashTable *open_rows = test_store_rows(scenario_host(fleet, "b"), TABLE_ABSENCES);
                usec_t said_usec = fleet->now_usec;

                say_goodbye(fleet, shutdown);
                assert_int_equal(g_hash_table_size(open_rows), 1);

                power_off(fleet);
                scenario_restart_agent(fleet, "b");
                assert_int_equal(absence_of_a(fleet)->cause, shutdown ? ABSENCE_SHUTDOWN : ABSENCE_STOPPED);
                assert_in_range(absence_of_a(fleet)->from_usec, said_usec, said_usec + SECONDS(1));

                power_on(fleet);
                assert_null(absence_of_a(fleet));
                assert_int_equal(g_hash_table_size(open_rows), 0);
        }
}

TEST(an_earlier_goodbye_does_not_excuse_a_later_silence) {
        SCENARIO(2, STILL);

        say_goodbye(fleet, true);
        power_off(fleet);
        power_on(fleet);
        power_off(fleet);
        assert_int_equal(absence_of_a(fleet)->cause, ABSENCE_SILENT);
}

TEST(a_host_that_sleeps_is_not_absent) {
        SCENARIO(2, STILL "; Power.Sleep=poweroff; Power.WakeMAC=00:00:5e:00:53:01; Power.MinHosts=1");

        scenario_run(fleet, HOURS(2));
        assert_null(scenario_agent(fleet, "b"));
        assert_null(absence_of(scenario_agent(fleet, "a"), "b"));
}

TEST(a_host_that_is_taken_off_the_list_is_no_longer_awaited) {
        SCENARIO(3, STILL);

        power_off(fleet);
        assert_non_null(absence_of_a(fleet));
        (void) scenario_step(fleet, "b", &(Event){ EVENT_PEER_LIST, .name = "c" }, NULL);
        (void) scenario_step(fleet, "b", &(Event){ EVENT_PEER_DOWN, .peer = "a" }, NULL);
        scenario_run(fleet, SECONDS(1));
        assert_null(absence_of_a(fleet));
        assert_int_equal(g_hash_table_size(test_store_rows(scenario_host(fleet, "b"), TABLE_ABSENCES)), 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_shutdown_drains_the_host_and_the_boot_brings_its_vms_back),
                cmocka_unit_test(at_the_limit_a_transfer_is_withdrawn_before_the_drain_ends),
                cmocka_unit_test(a_blocked_drain_gives_up_early_and_for_good),
                cmocka_unit_test(a_fleet_that_shuts_down_at_once_does_not_wait_for_the_limit),
                cmocka_unit_test(a_vm_that_starts_with_the_host_is_not_moved_by_the_last_shutdown),
                cmocka_unit_test(a_vm_that_a_shutdown_has_put_away_comes_back_after_the_boot),
                cmocka_unit_test(the_operators_finished_drain_is_left_as_it_is),
                cmocka_unit_test(the_operators_drain_by_a_deadline_is_hastened_and_stays_the_operators),
                cmocka_unit_test(the_operators_drain_that_met_the_limit_goes_on_after_the_boot),
                cmocka_unit_test(an_operator_who_drains_after_a_shutdown_takes_the_maintenance_over),
                cmocka_unit_test(a_boot_without_a_shutdowns_drain_recalls_nothing),
                cmocka_unit_test(a_goodbye_is_recorded_when_it_comes_and_ends_when_the_host_is_back),
                cmocka_unit_test(an_earlier_goodbye_does_not_excuse_a_later_silence),
                cmocka_unit_test(a_host_that_sleeps_is_not_absent),
                cmocka_unit_test(a_host_that_is_taken_off_the_list_is_no_longer_awaited),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
