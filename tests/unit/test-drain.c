/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Draining a host: plans and deadlines, migration slots, VMs that can't move, and inactive VMs. */

#include <math.h>

#include "base/alloc.h"
#include "policy/agent.h"
#include "policy/host/annotations.h"
#include "policy/move/slots.h"
#include "policy/reasons/placement.h"
#include "tests/fleet/baselines.h"
#include "tests/unit/drains.h"

static void start_many(TestFleet *fleet, const char *host, const char *prefix, size_t count, uint64_t gib) {
        for (size_t i = 0; i < count; i++) {
                _cleanup_free_ char *name = xasprintf("%s-%zu", prefix, i);

                scenario_start(fleet, host, name, 1, gib);
        }
        scenario_run(fleet, MINUTES(1));
}

TEST(a_drain_empties_the_host_even_in_advise_mode) {
        SCENARIO(3, "Agent.Mode=advise");

        start_many(fleet, "a", "web", 10, 4);
        scenario_start(fleet, "b", "db", 8, 32);
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));

        _cleanup_record_ Drain *shown = drain_describe(scenario_agent(fleet, "a"), fleet->now_usec);
        assert_int_equal(shown->state, DRAIN_DONE);
        assert_int_equal(scenario_count(fleet, "a"), 0);
        assert_int_equal(fleet->moves, 10);
        assert_int_equal(list_length(shown->steps), 10);
        assert_string_equal(step_of(shown, "web-3")->target, scenario_where(fleet, "web-3"));
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                assert_int_equal(host->agent->booked.vcpus, 0);
}

TEST(a_drain_opens_no_empty_host_while_a_busy_one_has_room) {
        SCENARIO(3, "Agent.Mode=advise");

        scenario_start(fleet, "c", "db", 2, 8);
        start_many(fleet, "a", "web", 6, 4);
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(scenario_count(fleet, "c"), 7);
}

TEST(a_preview_shows_the_plan_and_changes_nothing) {
        SCENARIO(2, STILL "; VM pinned.Pin=yes; VM young.Lifetime=1h");

        scenario_start(fleet, "a", "pinned", 1, 1);
        scenario_start(fleet, "a", "off", 1, 1);
        scenario_shut_off(fleet, "off", false);
        scenario_start(fleet, "a", "old", 1, 1);
        scenario_start_aged(fleet, "a", "young", 1, 1, 0);
        scenario_run(fleet, MINUTES(1));

        _cleanup_record_ Drain *plan =
                drain_preview(scenario_agent(fleet, "a"), fleet->now_usec, &(RequestOptions){ HOURS(4) });
        assert_int_equal(step_of(plan, "old")->fate, FATE_MOVE);
        assert_string_equal(step_of(plan, "old")->target, "b");
        assert_int_equal(step_of(plan, "young")->fate, FATE_END);
        assert_true(step_of(plan, "old")->start_usec < step_of(plan, "young")->start_usec);
        assert_int_equal(step_of(plan, "off")->fate, FATE_DORMANT);
        assert_contains(step_of(plan, "pinned")->detail, "Pin=yes");
        assert_in_range(plan->done_usec, fleet->now_usec + HOURS(3), fleet->now_usec + HOURS(4));

        scenario_run(fleet, HOURS(5));
        assert_int_equal(fleet->moves, 0);
        assert_false(scenario_agent(fleet, "a")->status.maintenance);
}

TEST(a_deadline_lets_vms_end_and_moves_the_rest_in_time_across_a_restart) {
        SCENARIO(2, STILL);

        start_many(fleet, "a", "job", 4, 4);
        drain(fleet, "a", (RequestOptions){ HOURS(4) });
        scenario_run(fleet, HOURS(3));
        scenario_end(fleet, "job-0");
        scenario_end(fleet, "job-1");
        scenario_restart_agent(fleet, "a");
        scenario_run(fleet, MINUTES(30));
        assert_int_equal(fleet->moves, 0);

        scenario_run(fleet, MINUTES(30));
        _cleanup_record_ Drain *shown = drain_describe(scenario_agent(fleet, "a"), fleet->now_usec);
        assert_int_equal(shown->state, DRAIN_DONE);
        assert_int_equal(fleet->moves, 2);
        assert_int_equal(step_of(shown, "job-0")->fate, FATE_ENDED);
}

TEST(a_vm_that_cannot_move_is_named_and_holds_up_no_other) {
        SCENARIO(2, STILL);
        TestVm *gpu = scenario_start(fleet, "a", "gpu", 1, 1);

        needs_add(&gpu->needs, NEED_DEVICE, "PCI device 0000:3b:00.0", NULL);
        scenario_report(fleet, gpu);
        start_many(fleet, "a", "web", 3, 1);
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(10));

        _cleanup_record_ Drain *shown = drain_describe(scenario_agent(fleet, "a"), fleet->now_usec);
        assert_int_equal(shown->state, DRAIN_BLOCKED);
        assert_int_equal(fleet->moves, 3);
        assert_contains(step_of(shown, "gpu")->detail, "0000:3b:00.0");
}

TEST(a_held_vm_stays_until_its_hold_ends) {
        SCENARIO(2, STILL);

        start_many(fleet, "a", "db", 1, 1);
        scenario_set_cost(fleet, "db-0", "backup", COST_HOLD, MINUTES(10));
        scenario_restart_agent(fleet, "a");
        scenario_run(fleet, MINUTES(1));
        scenario_refused(fleet, "db-0", "b", "held by backup");
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(8));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_BLOCKED);
        scenario_run(fleet, MINUTES(2));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
}

TEST(one_slow_move_leaves_the_other_slots_to_the_small_ones) {
        SCENARIO(2, STILL);

        scenario_start_aged(fleet, "a", "huge", 1, 40, USEC_PER_YEAR)->slowness = 5;
        start_many(fleet, "a", "small", 10, 1);
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(40));
        assert_non_null(test_vm_target(scenario_vm(fleet, "huge")));
        assert_int_equal(fleet->moves, 10);
}

TEST(a_straggler_lends_its_slot) {
        SCENARIO(2, STILL "; Migration.Slots=1");

        scenario_configure(fleet, "b", "Migration.Slots=2");
        scenario_start_aged(fleet, "a", "slow", 1, 1, USEC_PER_YEAR)->slowness = 100;
        start_many(fleet, "a", "small", 3, 1);
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(5));
        assert_int_equal(fleet->moves, 0);
        scenario_run(fleet, SECONDS(30));
        assert_non_null(test_vm_target(scenario_vm(fleet, "slow")));
        assert_int_equal(fleet->moves, 3);
}

TEST(several_targets_are_asked_and_the_losers_released) {
        SCENARIO(4, STILL);

        start_many(fleet, "a", "web", 1, 1);
        scenario_host(fleet, "b")->mute = true;
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(6));

        /* Alone, the silent first choice would have been given half a minute. */
        assert_int_equal(fleet->moves, 1);
        assert_true(scenario_host(fleet, "b")->offers > 0 && scenario_host(fleet, "c")->offers > 0 &&
                    scenario_host(fleet, "d")->offers > 0);
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                assert_int_equal(host->agent->booked.vcpus, 0);
}

TEST(a_target_without_spare_cpu_is_passed_over) {
        SCENARIO(3, "Agent.Mode=advise; Host.VCPUs=64");

        scenario_start(fleet, "b", "hot", 16, 8)->cpus = 14;
        scenario_start(fleet, "a", "web", 4, 4)->cpus = 2;
        scenario_run(fleet, MINUTES(2));
        scenario_refused(fleet, "web", "b", "no CPU to spare");
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_string_equal(scenario_where(fleet, "web"), "c");
}

TEST(an_older_qemu_is_tried_last_and_with_a_warning) {
        SCENARIO(3, STILL);

        scenario_host(fleet, "b")->older_qemu = true;
        scenario_start(fleet, "c", "db", 1, 56);
        start_many(fleet, "a", "web", 2, 8);
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(2));

        _cleanup_record_ Drain *shown = drain_describe(scenario_agent(fleet, "a"), fleet->now_usec);
        assert_int_equal(scenario_count(fleet, "b"), 1);
        assert_int_equal(scenario_count(fleet, "c"), 2);
        LIST_FOREACH(const DrainStep, step, shown->steps)
                assert_int_equal(strstr(strempty(step->detail), "older") != NULL, streq(step->target, "b"));
}

TEST(maintenance_outlasts_a_restart_and_undrain_brings_the_vms_back) {
        SCENARIO(3, STILL);

        scenario_start(fleet, "b", "native", 1, 1);
        start_many(fleet, "a", "web", 4, 4);
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        scenario_restart_agent(fleet, "a");
        scenario_restart_agent(fleet, "b");
        scenario_run(fleet, HOURS(1));
        assert_int_equal(host_status(scenario_agent(fleet, "a"), NULL).state, HOST_MAINTENANCE);
        assert_string_not_equal(
                placement_best_host(scenario_agent(fleet, "b"), fleet->now_usec, (Resources){ 16, GIB }, "")
                        ?: "",
                "a");
        scenario_refused(fleet, "native", "a", "maintenance");

        scenario_ask(fleet, "a", REQUEST_UNDRAIN, NULL, NULL, (RequestOptions){ .recall = true });
        scenario_run(fleet, MINUTES(2));
        assert_int_equal(scenario_count(fleet, "a"), 4);
        assert_string_equal(scenario_where(fleet, "native"), "b");
}

TEST(a_cancelled_drain_moves_nothing_more) {
        SCENARIO(2, STILL);

        start_many(fleet, "a", "web", 8, 8);
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(3));
        scenario_ask(fleet, "a", REQUEST_UNDRAIN, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, HOURS(1));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_CANCELLED);
        assert_int_equal(fleet->moves, 2); /* those in the two slots */
        assert_int_equal(scenario_agent(fleet, "b")->booked.vcpus, 0);
}

TEST(a_pause_stops_a_drain_and_outlasts_a_restart) {
        SCENARIO(2, STILL);

        start_many(fleet, "a", "web", 2, 1);
        scenario_ask(fleet, "a", REQUEST_PAUSE, NULL, NULL, (RequestOptions){ 0 });
        scenario_restart_agent(fleet, "a");
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(5));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_BLOCKED);
        scenario_ask(fleet, "a", REQUEST_RESUME, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
}

TEST(dormant_vms_move_on_request_and_arrive_as_they_were) {
        SCENARIO(2, STILL "; VM pinned.Pin=yes");

        scenario_start(fleet, "a", "off", 1, 1);
        scenario_start(fleet, "a", "saved", 1, 1);
        scenario_start(fleet, "a", "pinned", 1, 1);
        scenario_shut_off(fleet, "off", false);
        scenario_shut_off(fleet, "pinned", false);
        scenario_shut_off(fleet, "saved", true);
        scenario_run(fleet, MINUTES(1));
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
        assert_int_equal(fleet->moves, 0);

        drain(fleet, "a", (RequestOptions){ .dormant_too = true });
        scenario_run(fleet, MINUTES(5));
        _cleanup_record_ Drain *shown = drain_describe(scenario_agent(fleet, "a"), fleet->now_usec);
        assert_int_equal(shown->state, DRAIN_BLOCKED);
        assert_contains(step_of(shown, "pinned")->detail, "Pin=yes");
        assert_int_equal(scenario_busy_hosts(fleet), 0);
        assert_string_equal(scenario_where(fleet, "off"), "b");
        assert_string_equal(scenario_where(fleet, "saved"), "b");
        assert_false(test_vm_is_saved(scenario_vm(fleet, "off")));
        assert_true(test_vm_is_saved(scenario_vm(fleet, "saved")));
}

static usec_t small_drain_takes(SlotOrder order) {
        SCENARIO(3, STILL "; Migration.Slots=1; Host.VCPUs=64; Host.Memory=256G");

        baseline_slot_order = order;
        scenario_configure(fleet, "a", "Migration.Slots=4");
        scenario_configure(fleet, "b", "Migration.Slots=4");
        start_many(fleet, "a", "many", 12, 4);
        start_many(fleet, "b", "few", 6, 4);

        usec_t began_usec = fleet->now_usec;
        drain(fleet, "b", (RequestOptions){ HOURS(9) });
        scenario_run(fleet, MINUTES(1));
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(1));
        drain(fleet, "b", (RequestOptions){ 0 });
        while (drain_state(fleet, "b") != DRAIN_DONE && fleet->now_usec < began_usec + HOURS(1))
                scenario_run(fleet, SECONDS(1));
        baseline_slot_order = SLOT_ORDER_VIRTUAL_SIZE;
        return fleet->now_usec - began_usec - MINUTES(1);
}

TEST(a_scarce_slot_goes_to_the_smallest_drain) {
        /* A move of 4 GiB takes 6.2 s. The small drain waits for the one under way, and then has the slot
         * for its six: 7 moves. Taking turns with the large drain would take more than 11. */
        assert_in_range(small_drain_takes(SLOT_ORDER_VIRTUAL_SIZE), SECONDS(43), SECONDS(46));
        assert_true(small_drain_takes(SLOT_ORDER_FIRST_COME) > SECONDS(68));
}

TEST(a_large_drain_does_not_starve) {
        SCENARIO(3, STILL "; Migration.Slots=1; Host.VCPUs=128; Host.Memory=256G; VM.MaxDowntime=1s");

        scenario_configure(fleet, "b", "Migration.Slots=4");
        start_many(fleet, "a", "large", 1, 100);
        start_many(fleet, "b", "tiny", 40, 1);
        drain(fleet, "a", (RequestOptions){ HOURS(9) });
        scenario_run(fleet, MINUTES(1));
        drain(fleet, "b", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(1));
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(60));
        assert_non_null(test_vm_target(scenario_vm(fleet, "large-0")));
        assert_true(scenario_count(fleet, "b") > 0);
}

TEST(the_tail_index_is_fitted_to_overruns) {
        static const double indices[] = { 1.0, 1.5, 4.0 };

        for (size_t i = 0; i < ELEMENTSOF(indices); i++) {
                Random random = { 1 };
                MoverRecord memo = { 0 };
                double sum = 0;

                for (size_t n = 0; n < 5000; n++) {
                        slots_learn(&memo,
                                    &(Move){ .estimate.duration_usec = SECONDS(10),
                                             .duration_usec = usec_from_seconds(
                                                     10 * pow(random_unit(&random), -1 / indices[i])) });
                        sum += slots_margin(&memo) / 5000;
                }
                assert_near(sum, fmax(2 / indices[i], 1), 0.1);
        }
}

TEST(a_vm_that_is_edited_before_its_transfer_is_left_alone_and_blows_no_fuse) {
        SCENARIO(2, STILL "; Migration.MaxFailures=1");
        TestVm *web = scenario_start(fleet, "a", "web", 1, 1);

        web->edits = 2;
        scenario_run(fleet, MINUTES(1));
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(5));
        assert_int_equal(web->edits, 1);
        assert_int_equal(web->adoptions, 0);
        assert_int_equal(scenario_agent(fleet, "a")->mover->failures, 0);
        assert_int_equal(scenario_agent(fleet, "b")->booked.vcpus, 0);

        scenario_run(fleet, MINUTES(1));
        assert_string_equal(scenario_where(fleet, "web"), "b");
}

TEST(copied_disks_are_kept_if_the_vm_may_have_run_on_them) {
        SCENARIO(2, STILL "; VM db.CopyDisks=yes");
        TestVm *db = scenario_start(fleet, "a", "db", 1, 8);

        scenario_run(fleet, MINUTES(1));
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(5));
        scenario_host(fleet, "a")->mute = true;
        while (db->moves == 0)
                scenario_run(fleet, USEC_PER_MSEC);

        /* For all that b's journal knows, somebody resumed it and it worked for hours before it crashed. */
        scenario_crash(fleet, "db");
        scenario_restart_agent(fleet, "b");
        scenario_run(fleet, SECONDS(5));
        assert_true(db->disks_kept);
}

TEST(a_dormant_vm_that_somebody_resumes_for_a_while_is_never_stopped) {
        SCENARIO(2, STILL "; Migration.Slots=1");
        TestVm *off = scenario_start(fleet, "a", "off", 1, 1);

        scenario_start(fleet, "a", "big", 1, 30);
        scenario_shut_off(fleet, "off", false);
        scenario_run(fleet, MINUTES(1));
        drain(fleet, "a", (RequestOptions){ .dormant_too = true });
        scenario_run(fleet, SECONDS(5));
        assert_true(test_vm_is_active(off) && off->moves == 0);

        scenario_set_paused(fleet, "off", false);
        scenario_set_paused(fleet, "off", true);
        scenario_run(fleet, MINUTES(2));
        assert_string_equal(scenario_where(fleet, "off"), "b");
        assert_true(test_vm_is_active(off) && test_vm_is_paused(off));
}

TEST(a_saved_vm_is_loaded_only_when_its_host_has_the_memory) {
        SCENARIO(4, STILL);
        const Agent *agent = scenario_agent(fleet, "a");

        scenario_start(fleet, "a", "saved-1", 1, 40);
        scenario_shut_off(fleet, "saved-1", true);
        scenario_start(fleet, "a", "saved-2", 1, 40);
        scenario_shut_off(fleet, "saved-2", true);
        scenario_start(fleet, "a", "db", 1, 40);
        scenario_set_cost(fleet, "db", "backup", COST_HOLD, MINUTES(3));
        scenario_run(fleet, MINUTES(1));
        drain(fleet, "a", (RequestOptions){ .dormant_too = true });
        scenario_run(fleet, MINUTES(1));

        _cleanup_record_ Drain *shown = drain_describe(agent, fleet->now_usec);
        assert_int_equal(shown->state, DRAIN_BLOCKED);
        assert_contains(step_of(shown, "saved-1")->detail, "lacks the memory");

        for (int i = 0; i < 600; i++) {
                scenario_run(fleet, SECONDS(1));
                assert_true(resources_fit(agent->used, agent->room));
        }
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
        assert_int_equal(fleet->moves, 3);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_drain_empties_the_host_even_in_advise_mode),
                cmocka_unit_test(a_drain_opens_no_empty_host_while_a_busy_one_has_room),
                cmocka_unit_test(a_preview_shows_the_plan_and_changes_nothing),
                cmocka_unit_test(a_deadline_lets_vms_end_and_moves_the_rest_in_time_across_a_restart),
                cmocka_unit_test(a_vm_that_cannot_move_is_named_and_holds_up_no_other),
                cmocka_unit_test(a_held_vm_stays_until_its_hold_ends),
                cmocka_unit_test(one_slow_move_leaves_the_other_slots_to_the_small_ones),
                cmocka_unit_test(a_straggler_lends_its_slot),
                cmocka_unit_test(several_targets_are_asked_and_the_losers_released),
                cmocka_unit_test(a_target_without_spare_cpu_is_passed_over),
                cmocka_unit_test(an_older_qemu_is_tried_last_and_with_a_warning),
                cmocka_unit_test(maintenance_outlasts_a_restart_and_undrain_brings_the_vms_back),
                cmocka_unit_test(a_cancelled_drain_moves_nothing_more),
                cmocka_unit_test(a_pause_stops_a_drain_and_outlasts_a_restart),
                cmocka_unit_test(dormant_vms_move_on_request_and_arrive_as_they_were),
                cmocka_unit_test(a_scarce_slot_goes_to_the_smallest_drain),
                cmocka_unit_test(a_large_drain_does_not_starve),
                cmocka_unit_test(the_tail_index_is_fitted_to_overruns),
                cmocka_unit_test(a_vm_that_is_edited_before_its_transfer_is_left_alone_and_blows_no_fuse),
                cmocka_unit_test(copied_disks_are_kept_if_the_vm_may_have_run_on_them),
                cmocka_unit_test(a_dormant_vm_that_somebody_resumes_for_a_while_is_never_stopped),
                cmocka_unit_test(a_saved_vm_is_loaded_only_when_its_host_has_the_memory),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
