/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* DrainFallback=: VMs that a drain can't move are put away, and brought back as they were. */

#include "policy/host/annotations.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/domain.h"
#include "tests/fleet/transfer.h"
#include "tests/unit/drains.h"

#define SAVES STILL "; VM.DrainFallback=save"
#define SHUTS_DOWN STILL "; VM.DrainFallback=shutdown"

static TestVm *start_behind_nat(TestFleet *fleet, const char *name) {
        return start_needing(fleet, name, NEED_NETWORK, "default", "nat");
}

static TestVm *start_with_gpu(TestFleet *fleet, const char *name) {
        return start_needing(fleet, name, NEED_DEVICE, "the PCI device 0000:3b:00.0", NULL);
}

static TestDefinition *definition_of(const TestFleet *fleet, const TestVm *vm) {
        return &test_domain(scenario_host(fleet, "a"), vm)->definition;
}

static void drain_for(TestFleet *fleet, RequestOptions options, usec_t span_usec) {
        scenario_run(fleet, MINUTES(1));
        drain(fleet, "a", options);
        scenario_run(fleet, span_usec);
}

static void end_maintenance(TestFleet *fleet) {
        undrain(fleet, "a", false);
        scenario_run(fleet, SECONDS(5));
}

static void reboot(TestFleet *fleet) {
        TestHost *host = scenario_host(fleet, "a");

        assert_int_equal(scenario_count(fleet, "a"), 0);
        test_daemon_stop(host);
        test_libvirt_stop(host);
        host->powered = false;
        scenario_run(fleet, MINUTES(2));
        scenario_restart_agent(fleet, "a");
        scenario_run(fleet, MINUTES(1));
}

TEST(saved_vms_come_back_as_they_were_across_reboots_and_twice_over) {
        SCENARIO(2, SAVES);
        TestVm *server = start_behind_nat(fleet, "server"), *paused = start_behind_nat(fleet, "paused");

        scenario_start(fleet, "a", "plain", 1, 1);
        scenario_set_autostart(fleet, "server");
        scenario_set_paused(fleet, "paused", true);
        for (unsigned round = 1; round <= 2; round++) {
                drain_for(fleet, (RequestOptions){ 0 }, SECONDS(5));
                assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
                assert_step(fleet, "server", FATE_PUT_AWAY, "default");
                assert_string_equal(scenario_where(fleet, "plain"), "b");

                reboot(fleet);
                reboot(fleet);
                assert_true(test_vm_is_saved(server) && test_vm_is_saved(paused));

                end_maintenance(fleet);
                assert_true(test_vm_is_active(server) && !test_vm_is_paused(server) &&
                            test_vm_is_paused(paused));
                assert_true(definition_of(fleet, server)->autostart &&
                            !definition_of(fleet, paused)->autostart);
                assert_int_equal(server->suspensions, round);
                assert_int_equal(scenario_agent(fleet, "a")->booked.vcpus, 0);
        }
        assert_true(scenario_host(fleet, "a")->tasks & 1U << TASK_SET_CLOCK);
}

TEST(a_restart_of_the_agent_at_any_moment_loses_neither_the_vm_nor_its_autostart) {
        for (usec_t delay_usec = 0; delay_usec < 20 * USEC_PER_MSEC; delay_usec += USEC_PER_MSEC / 2) {
                SCENARIO(2, SAVES);
                TestVm *vm = start_behind_nat(fleet, "server");

                scenario_set_autostart(fleet, "server");
                drain_for(fleet, (RequestOptions){ 0 }, delay_usec);
                scenario_restart_agent(fleet, "a");
                scenario_run(fleet, SECONDS(5));
                assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
                assert_true(test_vm_is_saved(vm) && !definition_of(fleet, vm)->autostart);

                undrain(fleet, "a", false);
                scenario_run(fleet, delay_usec);
                scenario_restart_agent(fleet, "a");
                scenario_run(fleet, SECONDS(5));
                assert_true(test_vm_is_active(vm) && definition_of(fleet, vm)->autostart);
        }
}

TEST(an_undrain_at_any_moment_leaves_the_vm_running) {
        for (usec_t delay_usec = 0; delay_usec < 20 * USEC_PER_MSEC; delay_usec += USEC_PER_MSEC / 2) {
                SCENARIO(2, SAVES "; VM gpu.DrainFallback=shutdown");
                TestVm *nat = start_behind_nat(fleet, "nat");

                start_with_gpu(fleet, "gpu");
                scenario_set_autostart(fleet, "nat");
                drain_for(fleet, (RequestOptions){ 0 }, delay_usec);
                end_maintenance(fleet);
                assert_int_equal(scenario_count(fleet, "a"), 2);
                assert_true(definition_of(fleet, nat)->autostart);
        }
}

TEST(a_transient_vm_is_defined_only_while_it_is_away) {
        SCENARIO(2, SAVES);
        TestVm *vm = start_behind_nat(fleet, "job");

        definition_of(fleet, vm)->exists = false;
        scenario_report(fleet, vm);
        drain_for(fleet, (RequestOptions){ 0 }, SECONDS(5));
        reboot(fleet);
        end_maintenance(fleet);
        assert_true(test_vm_is_active(vm) && !definition_of(fleet, vm)->exists);
}

TEST(a_vm_that_cannot_be_saved_is_shut_down_only_if_that_is_allowed) {
        SCENARIO(2, STILL);
        TestVm *gpu = start_with_gpu(fleet, "gpu"), *nat = start_behind_nat(fleet, "nat");

        drain_for(fleet, (RequestOptions){ .fallback = DRAIN_FALLBACK_SAVE }, SECONDS(5));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_BLOCKED);
        assert_step(fleet, "gpu", FATE_BLOCKED, "DrainFallback=shutdown");

        drain_for(fleet, (RequestOptions){ .fallback = DRAIN_FALLBACK_AUTO }, SECONDS(5));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
        assert_true(!test_vm_is_saved(gpu) && test_vm_is_saved(nat));
        end_maintenance(fleet);
        assert_int_equal(scenario_count(fleet, "a"), 2);
}

TEST(a_failed_save_blocks_the_drain_until_it_works) {
        SCENARIO(2, SAVES);
        TestVm *vm = start_behind_nat(fleet, "nat");

        scenario_host(fleet, "a")->fails_to_save = true;
        drain_for(fleet, (RequestOptions){ 0 }, SECONDS(5));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_BLOCKED);
        assert_step(fleet, "nat", FATE_BLOCKED, "No space left");

        scenario_run(fleet, HOURS(1));
        scenario_host(fleet, "a")->fails_to_save = false;
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
        assert_true(test_vm_is_saved(vm));
}

TEST(a_guest_that_ignores_the_power_button_is_never_forced_and_comes_back_if_it_stops_late) {
        SCENARIO(2, SHUTS_DOWN);
        TestVm *vm = start_with_gpu(fleet, "gpu");

        vm->deaf = true;
        drain_for(fleet, (RequestOptions){ 0 }, MINUTES(4));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_RUNNING);
        scenario_run(fleet, HOURS(1));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_BLOCKED);
        assert_step(fleet, "gpu", FATE_BLOCKED, "never forces");
        assert_true(test_vm_is_active(vm));

        scenario_shut_off(fleet, "gpu", false);
        scenario_run(fleet, SECONDS(5));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
        end_maintenance(fleet);
        assert_true(test_vm_is_active(vm));
}

TEST(a_guest_that_is_still_shutting_down_at_the_undrain_is_started_again) {
        SCENARIO(2, SHUTS_DOWN);
        TestVm *vm = start_with_gpu(fleet, "gpu");

        vm->deaf = true;
        drain_for(fleet, (RequestOptions){ 0 }, SECONDS(5));
        end_maintenance(fleet);
        scenario_shut_off(fleet, "gpu", false);
        scenario_run(fleet, SECONDS(5));
        assert_true(test_vm_is_active(vm));
}

TEST(a_lack_of_room_gets_a_minute_to_pass) {
        for (int passes = 0; passes <= 1; passes++) {
                SCENARIO(2, SAVES);
                TestVm *vm = scenario_start(fleet, "a", "web", 1, 40);

                scenario_start(fleet, "b", "job", 1, 40);
                drain_for(fleet, (RequestOptions){ 0 }, SECONDS(20));
                assert_int_equal(drain_state(fleet, "a"), DRAIN_RUNNING);
                if (passes)
                        scenario_end(fleet, "job");
                scenario_run(fleet, MINUTES(2));
                assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
                assert_int_equal(vm->moves, passes);
                assert_int_equal(vm->suspensions, !passes);
        }
}

TEST(a_pinned_vm_is_put_away_but_none_that_is_held_busy_or_managed) {
        SCENARIO(2, SAVES "; VM pinned.Pin=yes; VM managed.Manager=nova");
        TestVm *pinned = scenario_start(fleet, "a", "pinned", 1, 1), *held = start_behind_nat(fleet, "held");

        scenario_start(fleet, "a", "managed", 1, 1);
        start_needing(fleet, "busy", NEED_JOB, "a backup", NULL);
        scenario_set_cost(fleet, "held", "backup", COST_HOLD, MINUTES(30));
        drain_for(fleet, (RequestOptions){ 0 }, MINUTES(20));
        assert_true(test_vm_is_saved(pinned));
        assert_int_equal(scenario_count(fleet, "a"), 3);
        scenario_run(fleet, MINUTES(10));
        assert_true(test_vm_is_saved(held));
        assert_int_equal(scenario_count(fleet, "a"), 2);
}

TEST(a_paused_host_puts_nothing_away) {
        SCENARIO(2, SAVES);

        start_behind_nat(fleet, "nat");
        scenario_ask(fleet, "a", REQUEST_PAUSE, NULL, NULL, (RequestOptions){ 0 });
        drain_for(fleet, (RequestOptions){ 0 }, MINUTES(5));
        assert_int_equal(scenario_count(fleet, "a"), 1);
}

TEST(with_a_deadline_the_vm_runs_until_shortly_before_it) {
        SCENARIO(2, SAVES);
        TestVm *vm = start_behind_nat(fleet, "nat");

        drain_for(fleet, (RequestOptions){ HOURS(4) }, HOURS(3) + MINUTES(45));
        assert_true(test_vm_is_active(vm));
        assert_step(fleet, "nat", FATE_FALLBACK, "will be saved");
        scenario_run(fleet, MINUTES(10));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
}

TEST(with_dormant_too_a_vm_that_is_put_away_or_off_and_cannot_move_stays_as_it_is) {
        SCENARIO(2, SAVES "; VM pinned.Pin=yes");
        TestVm *nat = start_behind_nat(fleet, "nat"), *off = start_behind_nat(fleet, "off");

        scenario_start(fleet, "a", "pinned", 1, 1);
        scenario_start(fleet, "a", "free", 1, 1);
        scenario_shut_off(fleet, "off", false);
        scenario_shut_off(fleet, "pinned", false);
        scenario_shut_off(fleet, "free", false);
        drain_for(fleet, (RequestOptions){ .dormant_too = true }, MINUTES(1));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
        assert_step(fleet, "off", FATE_DORMANT, "default");
        assert_string_equal(scenario_where(fleet, "free"), "b");

        end_maintenance(fleet);
        assert_true(test_vm_is_active(nat) && !test_vm_is_active(off));
        assert_int_equal(scenario_count(fleet, "a"), 1);
}

TEST(what_the_operator_does_meanwhile_stands) {
        SCENARIO(2, SAVES);
        TestVm *started = start_behind_nat(fleet, "started"), *stopped = start_behind_nat(fleet, "stopped");

        start_behind_nat(fleet, "deleted");
        start_with_gpu(fleet, "blocker");
        scenario_set_autostart(fleet, "started");
        drain_for(fleet, (RequestOptions){ 0 }, SECONDS(5));
        scenario_end(fleet, "deleted");
        scenario_start_again(fleet, "started");
        scenario_start_again(fleet, "stopped");
        scenario_run(fleet, MINUTES(5));
        assert_true(test_vm_is_active(started) && definition_of(fleet, started)->autostart);
        assert_step(fleet, "started", FATE_BLOCKED, "Somebody has started it");

        scenario_shut_off(fleet, "stopped", true);
        end_maintenance(fleet);
        assert_false(test_vm_is_active(stopped));
        assert_string_equal(scenario_where(fleet, "deleted"), "");
        assert_int_equal(scenario_agent(fleet, "a")->booked.vcpus, 0);
}

TEST(a_vm_that_will_not_start_is_tried_again) {
        SCENARIO(2, SAVES);
        TestVm *vm = start_behind_nat(fleet, "nat");

        drain_for(fleet, (RequestOptions){ 0 }, SECONDS(5));
        vm->fails_to_start = true;
        end_maintenance(fleet);
        scenario_run(fleet, SECONDS(5));
        assert_contains(annotations_entry(scenario_agent(fleet, "a"), "nat")->error, "storage file");

        vm->fails_to_start = false;
        scenario_run(fleet, MINUTES(1));
        assert_true(test_vm_is_active(vm));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(saved_vms_come_back_as_they_were_across_reboots_and_twice_over),
                cmocka_unit_test(
                        a_restart_of_the_agent_at_any_moment_loses_neither_the_vm_nor_its_autostart),
                cmocka_unit_test(an_undrain_at_any_moment_leaves_the_vm_running),
                cmocka_unit_test(a_transient_vm_is_defined_only_while_it_is_away),
                cmocka_unit_test(a_vm_that_cannot_be_saved_is_shut_down_only_if_that_is_allowed),
                cmocka_unit_test(a_failed_save_blocks_the_drain_until_it_works),
                cmocka_unit_test(
                        a_guest_that_ignores_the_power_button_is_never_forced_and_comes_back_if_it_stops_late),
                cmocka_unit_test(a_guest_that_is_still_shutting_down_at_the_undrain_is_started_again),
                cmocka_unit_test(a_lack_of_room_gets_a_minute_to_pass),
                cmocka_unit_test(a_pinned_vm_is_put_away_but_none_that_is_held_busy_or_managed),
                cmocka_unit_test(a_paused_host_puts_nothing_away),
                cmocka_unit_test(with_a_deadline_the_vm_runs_until_shortly_before_it),
                cmocka_unit_test(
                        with_dormant_too_a_vm_that_is_put_away_or_off_and_cannot_move_stays_as_it_is),
                cmocka_unit_test(what_the_operator_does_meanwhile_stands),
                cmocka_unit_test(a_vm_that_will_not_start_is_tried_again),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
