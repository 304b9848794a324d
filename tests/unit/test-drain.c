/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include <math.h>

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/move/slots.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "tests/unit/stage.h"

#define STILL "Policy.Goal=maintenance"

static void start_many(Stage *stage, const char *host, const char *prefix, size_t count, uint64_t gib) {
        for (size_t i = 0; i < count; i++) {
                _cleanup_free_ char *name = xasprintf("%s-%zu", prefix, i);

                stage_start(stage, host, name, 1, gib);
        }
        stage_run(stage, MINUTES(1));
}

static void drain(Stage *stage, const char *host, RequestOptions terms) {
        stage_ask(stage, host, REQUEST_DRAIN, NULL, NULL, terms);
}

static DrainState drain_state(const Stage *stage, const char *host) {
        _cleanup_record_ Drain *shown = drain_describe(stage_agent(stage, host), stage->now_usec);

        return shown->state;
}

static const DrainStep *step_of(const Drain *shown, const char *name) {
        LIST_FOREACH(const DrainStep, step, shown->steps)
                if (streq(step->vm_name, name))
                        return step;
        abort();
}

TEST(a_drain_empties_the_host_even_in_advise_mode) {
        STAGE(3, "Agent.Mode=advise");

        start_many(stage, "a", "web", 10, 4);
        stage_start(stage, "b", "db", 8, 32);
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, MINUTES(1));

        _cleanup_record_ Drain *shown = drain_describe(stage_agent(stage, "a"), stage->now_usec);
        assert_int_equal(shown->state, DRAIN_DONE);
        assert_int_equal(stage_count(stage, "a"), 0);
        assert_int_equal(stage->moves, 10);
        assert_int_equal(list_length(shown->steps), 10);
        assert_string_equal(step_of(shown, "web-3")->target, stage_where(stage, "web-3"));
        LIST_FOREACH(const StageHost, host, stage->hosts)
                assert_int_equal(host->agent->booked.vcpus, 0);
}

TEST(a_drain_opens_no_empty_host_while_a_busy_one_has_room) {
        STAGE(3, "Agent.Mode=advise");

        stage_start(stage, "c", "db", 2, 8);
        start_many(stage, "a", "web", 6, 4);
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, MINUTES(1));
        assert_int_equal(stage_count(stage, "c"), 7);
}

TEST(a_preview_shows_the_plan_and_changes_nothing) {
        STAGE(2, STILL "; VM pinned.Pin=yes");

        stage_start(stage, "a", "pinned", 1, 1);
        stage_start(stage, "a", "off", 1, 1);
        stage_shut_off(stage, "off", false);
        stage_start(stage, "a", "old", 1, 1);
        stage_start_aged(stage, "a", "young", 1, 1, 0);
        stage_run(stage, MINUTES(1));

        _cleanup_record_ Drain *plan =
                drain_preview(stage_agent(stage, "a"), stage->now_usec, &(RequestOptions){ HOURS(4) });
        assert_int_equal(step_of(plan, "old")->fate, FATE_MOVE);
        assert_string_equal(step_of(plan, "old")->target, "b");
        assert_int_equal(step_of(plan, "young")->fate, FATE_END);
        assert_true(step_of(plan, "old")->start_usec < step_of(plan, "young")->start_usec);
        assert_int_equal(step_of(plan, "off")->fate, FATE_DORMANT);
        assert_contains(step_of(plan, "pinned")->detail, "Pin=yes");
        assert_in_range(plan->done_usec, stage->now_usec + HOURS(3), stage->now_usec + HOURS(4));

        stage_run(stage, HOURS(5));
        assert_int_equal(stage->moves, 0);
        assert_false(drain_in_maintenance(stage_agent(stage, "a")));
}

TEST(a_deadline_lets_vms_end_and_moves_the_rest_in_time_across_a_restart) {
        STAGE(2, STILL);

        start_many(stage, "a", "job", 4, 4);
        drain(stage, "a", (RequestOptions){ HOURS(4) });
        stage_run(stage, HOURS(3));
        stage_end(stage, "job-0");
        stage_end(stage, "job-1");
        stage_restart_agent(stage, "a");
        stage_run(stage, MINUTES(30));
        assert_int_equal(stage->moves, 0);

        stage_run(stage, MINUTES(30));
        _cleanup_record_ Drain *shown = drain_describe(stage_agent(stage, "a"), stage->now_usec);
        assert_int_equal(shown->state, DRAIN_DONE);
        assert_int_equal(stage->moves, 2);
        assert_int_equal(step_of(shown, "job-0")->fate, FATE_ENDED);
}

TEST(a_vm_that_cannot_move_is_named_and_holds_up_no_other) {
        STAGE(2, STILL);
        Actor *gpu = stage_start(stage, "a", "gpu", 1, 1);

        needs_add(&gpu->needs, NEED_DEVICE, "PCI device 0000:3b:00.0", NULL);
        stage_report(stage, gpu);
        start_many(stage, "a", "web", 3, 1);
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, SECONDS(10));

        _cleanup_record_ Drain *shown = drain_describe(stage_agent(stage, "a"), stage->now_usec);
        assert_int_equal(shown->state, DRAIN_BLOCKED);
        assert_int_equal(stage->moves, 3);
        assert_contains(step_of(shown, "gpu")->detail, "0000:3b:00.0");
}

TEST(a_held_vm_stays_until_its_hold_ends) {
        STAGE(2, STILL);

        start_many(stage, "a", "db", 1, 1);
        stage_set_cost(stage, "db-0", "backup", COST_HOLD, MINUTES(10));
        stage_restart_agent(stage, "a");
        stage_run(stage, MINUTES(1));
        stage_refused(stage, "db-0", "b", "held by backup");
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, MINUTES(8));
        assert_int_equal(drain_state(stage, "a"), DRAIN_BLOCKED);
        stage_run(stage, MINUTES(2));
        assert_int_equal(drain_state(stage, "a"), DRAIN_DONE);
}

TEST(one_slow_move_leaves_the_other_slots_to_the_small_ones) {
        STAGE(2, STILL);

        stage_start_aged(stage, "a", "huge", 1, 40, USEC_PER_YEAR)->slowness = 5;
        start_many(stage, "a", "small", 10, 1);
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, SECONDS(40));
        assert_non_null(stage_actor(stage, "huge")->target);
        assert_int_equal(stage->moves, 10);
}

TEST(a_straggler_lends_its_slot) {
        STAGE(2, STILL "; Migration.Slots=1");

        stage_configure(stage, "b", "Migration.Slots=2");
        stage_start_aged(stage, "a", "slow", 1, 1, USEC_PER_YEAR)->slowness = 100;
        start_many(stage, "a", "small", 3, 1);
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, SECONDS(5));
        assert_int_equal(stage->moves, 0);
        stage_run(stage, SECONDS(30));
        assert_non_null(stage_actor(stage, "slow")->target);
        assert_int_equal(stage->moves, 3);
}

TEST(several_targets_are_asked_and_the_losers_released) {
        STAGE(4, STILL);

        start_many(stage, "a", "web", 1, 1);
        stage_host(stage, "b")->mute = true;
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, SECONDS(6));

        /* Alone, the silent first choice would have been given half a minute. */
        assert_int_equal(stage->moves, 1);
        assert_true(stage_host(stage, "b")->offers > 0 && stage_host(stage, "c")->offers > 0 &&
                    stage_host(stage, "d")->offers > 0);
        LIST_FOREACH(const StageHost, host, stage->hosts)
                assert_int_equal(host->agent->booked.vcpus, 0);
}

TEST(a_target_without_spare_cpu_is_passed_over) {
        STAGE(3, "Agent.Mode=advise; Host.VCPUs=64");

        stage_start(stage, "b", "hot", 16, 8)->cpus = 14;
        stage_start(stage, "a", "web", 4, 4)->cpus = 2;
        stage_run(stage, MINUTES(2));
        stage_refused(stage, "web", "b", "no CPU to spare");
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, MINUTES(1));
        assert_string_equal(stage_where(stage, "web"), "c");
}

TEST(an_older_qemu_is_tried_last_and_with_a_warning) {
        STAGE(3, STILL);

        stage_host(stage, "b")->older_qemu = true;
        stage_start(stage, "c", "db", 1, 56);
        start_many(stage, "a", "web", 2, 8);
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, MINUTES(2));

        _cleanup_record_ Drain *shown = drain_describe(stage_agent(stage, "a"), stage->now_usec);
        assert_int_equal(stage_count(stage, "b"), 1);
        assert_int_equal(stage_count(stage, "c"), 2);
        LIST_FOREACH(const DrainStep, step, shown->steps)
                assert_int_equal(strstr(strempty(step->detail), "older") != NULL, streq(step->target, "b"));
}

TEST(maintenance_outlasts_a_restart_and_undrain_brings_the_vms_back) {
        STAGE(3, STILL);

        stage_start(stage, "b", "native", 1, 1);
        start_many(stage, "a", "web", 4, 4);
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, MINUTES(1));
        stage_restart_agent(stage, "a");
        stage_restart_agent(stage, "b");
        stage_run(stage, HOURS(1));
        assert_int_equal(host_status(stage_agent(stage, "a"), NULL).state, HOST_MAINTENANCE);
        assert_string_not_equal(
                placement_best_host(stage_agent(stage, "b"), stage->now_usec, (Resources){ 16, GIB }, "")
                        ?: "",
                "a");
        stage_refused(stage, "native", "a", "maintenance");

        stage_ask(stage, "a", REQUEST_UNDRAIN, NULL, NULL, (RequestOptions){ .recall = true });
        stage_run(stage, MINUTES(2));
        assert_int_equal(stage_count(stage, "a"), 4);
        assert_string_equal(stage_where(stage, "native"), "b");
}

TEST(a_cancelled_drain_moves_nothing_more) {
        STAGE(2, STILL);

        start_many(stage, "a", "web", 8, 8);
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, SECONDS(3));
        stage_ask(stage, "a", REQUEST_UNDRAIN, NULL, NULL, (RequestOptions){ 0 });
        stage_run(stage, HOURS(1));
        assert_int_equal(drain_state(stage, "a"), DRAIN_CANCELLED);
        assert_int_equal(stage->moves, 2); /* those in the two slots */
        assert_int_equal(stage_agent(stage, "b")->booked.vcpus, 0);
}

TEST(a_pause_stops_a_drain_and_outlasts_a_restart) {
        STAGE(2, STILL);

        start_many(stage, "a", "web", 2, 1);
        stage_ask(stage, "a", REQUEST_PAUSE, NULL, NULL, (RequestOptions){ 0 });
        stage_restart_agent(stage, "a");
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, MINUTES(5));
        assert_int_equal(drain_state(stage, "a"), DRAIN_BLOCKED);
        stage_ask(stage, "a", REQUEST_RESUME, NULL, NULL, (RequestOptions){ 0 });
        stage_run(stage, MINUTES(1));
        assert_int_equal(drain_state(stage, "a"), DRAIN_DONE);
}

TEST(dormant_vms_move_on_request_and_arrive_as_they_were) {
        STAGE(2, STILL "; VM pinned.Pin=yes");

        stage_start(stage, "a", "off", 1, 1);
        stage_start(stage, "a", "saved", 1, 1);
        stage_start(stage, "a", "pinned", 1, 1);
        stage_shut_off(stage, "off", false);
        stage_shut_off(stage, "pinned", false);
        stage_shut_off(stage, "saved", true);
        stage_run(stage, MINUTES(1));
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, MINUTES(1));
        assert_int_equal(drain_state(stage, "a"), DRAIN_DONE);
        assert_int_equal(stage->moves, 0);

        drain(stage, "a", (RequestOptions){ .dormant_too = true });
        stage_run(stage, MINUTES(5));
        _cleanup_record_ Drain *shown = drain_describe(stage_agent(stage, "a"), stage->now_usec);
        assert_int_equal(shown->state, DRAIN_BLOCKED);
        assert_contains(step_of(shown, "pinned")->detail, "Pin=yes");
        assert_int_equal(stage_busy_hosts(stage), 0);
        assert_string_equal(stage_where(stage, "off"), "b");
        assert_string_equal(stage_where(stage, "saved"), "b");
        assert_false(stage_actor(stage, "off")->saved);
        assert_true(stage_actor(stage, "saved")->saved);
}

static usec_t small_drain_takes(SlotOrder order) {
        STAGE(3, STILL "; Migration.Slots=1; Host.VCPUs=64; Host.Memory=256G");

        stage_agent(stage, "c")->slot_order = order;
        stage_configure(stage, "a", "Migration.Slots=4");
        stage_configure(stage, "b", "Migration.Slots=4");
        start_many(stage, "a", "many", 12, 4);
        start_many(stage, "b", "few", 6, 4);

        usec_t began_usec = stage->now_usec;
        drain(stage, "b", (RequestOptions){ HOURS(9) });
        stage_run(stage, MINUTES(1));
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, SECONDS(1));
        drain(stage, "b", (RequestOptions){ 0 });
        while (drain_state(stage, "b") != DRAIN_DONE && stage->now_usec < began_usec + HOURS(1))
                stage_run(stage, SECONDS(1));
        return stage->now_usec - began_usec - MINUTES(1);
}

TEST(a_scarce_slot_goes_to_the_smallest_drain) {
        /* A move takes five seconds. The small drain waits for the one under way, and then has the slot. */
        assert_in_range(small_drain_takes(SLOT_ORDER_VIRTUAL_SIZE), SECONDS(35), SECONDS(38));
        assert_true(small_drain_takes(SLOT_ORDER_FIRST_COME) > SECONDS(55));
}

TEST(a_large_drain_does_not_starve) {
        STAGE(3, STILL "; Migration.Slots=1; Host.VCPUs=128; Host.Memory=256G; VM.MaxDowntime=1s");

        stage_configure(stage, "b", "Migration.Slots=4");
        start_many(stage, "a", "large", 1, 100);
        start_many(stage, "b", "tiny", 40, 1);
        drain(stage, "a", (RequestOptions){ HOURS(9) });
        stage_run(stage, MINUTES(1));
        drain(stage, "b", (RequestOptions){ 0 });
        stage_run(stage, SECONDS(1));
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, SECONDS(60));
        assert_non_null(stage_actor(stage, "large-0")->target);
        assert_true(stage_count(stage, "b") > 0);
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
        STAGE(2, STILL "; Migration.MaxFailures=1");
        Actor *web = stage_start(stage, "a", "web", 1, 1);

        web->edits = 2;
        stage_run(stage, MINUTES(1));
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, SECONDS(5));
        assert_int_equal(web->edits, 1);
        assert_int_equal(web->adoptions, 0);
        assert_int_equal(stage_agent(stage, "a")->mover->failures, 0);
        assert_int_equal(stage_agent(stage, "b")->booked.vcpus, 0);

        stage_run(stage, MINUTES(1));
        assert_string_equal(stage_where(stage, "web"), "b");
}

TEST(copied_disks_are_kept_if_the_vm_may_have_run_on_them) {
        STAGE(2, STILL "; VM db.CopyDisks=yes");
        Actor *db = stage_start(stage, "a", "db", 1, 8);

        stage_run(stage, MINUTES(1));
        drain(stage, "a", (RequestOptions){ 0 });
        stage_run(stage, SECONDS(5));
        stage_host(stage, "a")->mute = true;
        while (db->moves == 0)
                stage_run(stage, USEC_PER_MSEC);

        /* For all that b's journal knows, somebody resumed it and it worked for hours. */
        stage_shut_off(stage, "db", false);
        stage_restart_agent(stage, "b");
        stage_run(stage, SECONDS(5));
        assert_true(db->disks_kept);
}

TEST(a_dormant_vm_that_somebody_resumes_for_a_while_is_never_stopped) {
        STAGE(2, STILL "; Migration.Slots=1");
        Actor *off = stage_start(stage, "a", "off", 1, 1);

        stage_start(stage, "a", "big", 1, 30);
        stage_shut_off(stage, "off", false);
        stage_run(stage, MINUTES(1));
        drain(stage, "a", (RequestOptions){ .dormant_too = true });
        stage_run(stage, SECONDS(5));
        assert_true(off->active && off->moves == 0);

        off->paused = false;
        stage_report(stage, off);
        off->paused = true;
        stage_report(stage, off);
        stage_run(stage, MINUTES(2));
        assert_string_equal(stage_where(stage, "off"), "b");
        assert_true(off->active && off->paused);
}

TEST(a_saved_vm_is_loaded_only_when_its_host_has_the_memory) {
        STAGE(4, STILL);
        const Agent *agent = stage_agent(stage, "a");

        stage_start(stage, "a", "saved-1", 1, 40);
        stage_shut_off(stage, "saved-1", true);
        stage_start(stage, "a", "saved-2", 1, 40);
        stage_shut_off(stage, "saved-2", true);
        stage_start(stage, "a", "db", 1, 40);
        stage_set_cost(stage, "db", "backup", COST_HOLD, MINUTES(3));
        stage_run(stage, MINUTES(1));
        drain(stage, "a", (RequestOptions){ .dormant_too = true });
        stage_run(stage, MINUTES(1));

        _cleanup_record_ Drain *shown = drain_describe(agent, stage->now_usec);
        assert_int_equal(shown->state, DRAIN_BLOCKED);
        assert_contains(step_of(shown, "saved-1")->detail, "lacks the memory");

        for (int i = 0; i < 600; i++) {
                stage_run(stage, SECONDS(1));
                assert_true(resources_fit(agent->used, agent->room));
        }
        assert_int_equal(drain_state(stage, "a"), DRAIN_DONE);
        assert_int_equal(stage->moves, 3);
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
