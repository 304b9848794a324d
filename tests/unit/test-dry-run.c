/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Dry runs, whether each VM can move, and drains that are blocked: all that rests on surveys. */

#include <errno.h>

#include "base/alloc.h"
#include "policy/reasons/operator.h"
#include "tests/unit/drains.h"

#define SUSPENDS "; Migration.SaveDirectory=/saved; VM.Mechanisms=live suspend"

/* What only an inspection or a probe shows. Each is a list of names, with a space after each. */
typedef struct Hidden {
        const char *behind_nat;     /* VMs */
        const char *unmigratable;   /* VMs that can still be suspended */
        const char *bridged;        /* VMs that need a bridge */
        const char *without_bridge; /* hosts */
        const char *with_disk;      /* VMs with a local disk of 10 GiB; each host has 25 GiB free */
        double dirty_bytes_per_sec;
} Hidden;

static bool lists(const char *list, const char *name) {
        _cleanup_free_ char *word = xasprintf("%s ", name);

        return strstr(strempty(list), word);
}

static void
add_found(GPtrArray **needs, NeedKind kind, const char *name, const char *value, const char *found) {
        needs_add(needs, kind, name, value);
        set_string(&((Need *) needs_find(*needs, kind, name))->found, found);
}

static void reveal(const Hidden *hidden, const char *host, TaskResult *result) {
        const char *vm = result->vm_id;
        GPtrArray **needs = result->manifest ? &result->manifest->needs : &result->needs;
        _cleanup_free_ char *path = xasprintf("/images/%s", vm);

        result->dirty_bytes_per_sec = hidden->dirty_bytes_per_sec;
        if (lists(hidden->behind_nat, vm))
                add_found(needs, NEED_NETWORK, "default", "nat", "nat");
        if (lists(hidden->unmigratable, vm))
                add_found(needs, NEED_BLOCKER, "auto destroy", BLOCKER_SAVABLE, NULL);
        if (lists(hidden->bridged, vm))
                add_found(needs,
                          NEED_BRIDGE,
                          "br7",
                          REACH_UPLINK,
                          lists(hidden->without_bridge, host) ? NULL : REACH_UPLINK);
        if (lists(hidden->with_disk, vm))
                add_found(needs,
                          NEED_DISK,
                          path,
                          "local bytes=10737418240 format=raw device=vda",
                          "room free=26843545600 mount=1");
}

static int step_revealing(TestHost *host, const Event *event, Actions *actions, Answer *answer) {
        TaskResult *result = event->kind == EVENT_TASK_DONE ? (TaskResult *) event->record : NULL;

        if (result && (result->kind == TASK_INSPECT || result->kind == TASK_PROBE))
                reveal(host->fleet->userdata, host->name, result);
        return agent_step(host->agent, test_host_clock(host, host->fleet->now_usec), event, actions, answer);
}

/* Starts VMs on "a", and lets the fleet settle. */
static void prepare(TestFleet *fleet, Hidden *hidden, const char *names) {
        g_auto(GStrv) words = g_strsplit(names, " ", -1);

        fleet->userdata = hidden;
        fleet->hooks.step = step_revealing;
        for (char **name = words; *name; name++)
                scenario_start(fleet, "a", *name, 1, 1);
        scenario_run(fleet, MINUTES(1));
}

static Drain *dry_run(TestFleet *fleet, RequestOptions options) {
        uint64_t id = scenario_ask(fleet, "a", REQUEST_TRY_DRAIN, NULL, NULL, options);
        usec_t until_usec = fleet->now_usec + MINUTES(1);

        while (!operator_dry_run(scenario_agent(fleet, "a"), id)->plan) {
                assert_true(fleet->now_usec < until_usec);
                scenario_run(fleet, 100 * USEC_PER_MSEC);
        }
        return record_ref(operator_dry_run(scenario_agent(fleet, "a"), id)->plan);
}

static void assert_planned(const Drain *plan, const char *name, const char *target) {
        assert_string_equal(strempty(step_of(plan, name)->detail), "");
        assert_string_equal(step_of(plan, name)->target, target);
}

static void assert_blocked(const Drain *plan, const char *name, const char *words) {
        assert_int_equal(step_of(plan, name)->fate, FATE_BLOCKED);
        assert_contains(step_of(plan, name)->detail, words);
}

/* Returns "yes", or else the cause. */
static const char *check_vm(TestFleet *fleet, const char *name) {
        const Agent *agent = scenario_agent(fleet, "a");
        const char *cause;

        scenario_ask(fleet, "a", REQUEST_CHECK_VMS, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(3));
        Movable movable =
                movability_of(operator_movability(agent), agent_vm(agent, name), fleet->now_usec, &cause);
        return movable == MOVABLE_NO ? cause : name_of(&movable_names, (int) movable);
}

/* The drain must stay blocked all the while, and so make no real move. */
static void stay_blocked(TestFleet *fleet, unsigned seconds) {
        for (unsigned i = 0; i < seconds; i++) {
                scenario_run(fleet, SECONDS(1));
                assert_int_equal(drain_state(fleet, "a"), DRAIN_BLOCKED);
        }
}

TEST(a_dry_run_makes_the_checks_of_both_hosts_and_leaves_nothing_behind) {
        SCENARIO(3, STILL);
        Hidden hidden = { .behind_nat = "nat ", .bridged = "lan ", .without_bridge = "b " };

        prepare(fleet, &hidden, "nat lan plain");
        _cleanup_record_ Drain *plan = dry_run(fleet, (RequestOptions){ 0 });
        assert_blocked(plan, "nat", "default");
        assert_planned(plan, "lan", "c");
        assert_int_equal(step_of(plan, "plain")->fate, FATE_MOVE);

        assert_int_equal(fleet->moves, 0);
        LIST_FOREACH(const Vm, vm, scenario_agent(fleet, "a")->vms)
                assert_int_equal(list_length(vm->backoff), 0);
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                assert_true(host->agent->booked.vcpus == 0 && !host->agent->status.maintenance);
}

TEST(a_dry_run_trusts_no_earlier_refusal) {
        SCENARIO(2, STILL);
        Hidden hidden = { .behind_nat = "nat ", .bridged = "lan ", .without_bridge = "b " };

        prepare(fleet, &hidden, "nat lan");
        scenario_refused(fleet, "nat", "b", "default");
        scenario_refused(fleet, "lan", "b", "br7");
        hidden = (Hidden){ 0 };

        _cleanup_record_ Drain *plan = dry_run(fleet, (RequestOptions){ 0 });
        assert_planned(plan, "nat", "b");
        assert_planned(plan, "lan", "b");
}

TEST(a_dry_run_measures_the_dirty_rate_anew) {
        SCENARIO(2, STILL);
        Hidden hidden = { .dirty_bytes_per_sec = 10e9 };

        prepare(fleet, &hidden, "busy");
        _cleanup_record_ Drain *before = dry_run(fleet, (RequestOptions){ 0 });
        assert_blocked(before, "busy", "dirties");

        hidden.dirty_bytes_per_sec = 0;
        _cleanup_record_ Drain *after = dry_run(fleet, (RequestOptions){ 0 });
        assert_planned(after, "busy", "b");
}

TEST(a_dry_run_knows_the_room_of_this_moment) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 1, 40);
        scenario_run(fleet, MINUTES(1));
        for (int i = 0; i < 2; i++) {
                scenario_start(fleet, "b", i == 0 ? "job" : "next", 1, 40);
                _cleanup_record_ Drain *full = dry_run(fleet, (RequestOptions){ 0 });
                assert_blocked(full, "web", "room");

                scenario_run(fleet, SECONDS(2));
                scenario_end(fleet, i == 0 ? "job" : "next");
                _cleanup_record_ Drain *empty = dry_run(fleet, (RequestOptions){ 0 });
                assert_planned(empty, "web", "b");
        }
}

TEST(a_dry_run_tries_another_mechanism_and_a_last_resort) {
        SCENARIO(2, STILL SUSPENDS);
        Hidden hidden = { .unmigratable = "odd " };

        scenario_host(fleet, "b")->older_qemu = true;
        prepare(fleet, &hidden, "odd plain");
        _cleanup_record_ Drain *plan = dry_run(fleet, (RequestOptions){ 0 });
        assert_planned(plan, "odd", "b");
        assert_planned(plan, "plain", "b");
        assert_int_equal(step_of(plan, "odd")->estimate.mechanism, MECHANISM_SUSPEND);
}

TEST(a_silent_peer_is_waited_for_once) {
        SCENARIO(3, STILL "; Host.VCPUs=64");

        for (int i = 0; i < 50; i++) {
                _cleanup_free_ char *name = xasprintf("web-%d", i);

                scenario_start(fleet, "a", name, 1, 1);
        }
        scenario_run(fleet, MINUTES(1));
        scenario_host(fleet, "b")->mute = true;

        _cleanup_record_ Drain *plan = dry_run(fleet, (RequestOptions){ 0 });
        LIST_FOREACH(const DrainStep, step, plan->steps)
                assert_string_equal(step->target, "c");
}

TEST(copied_disks_count_in_the_time_and_must_fit_together) {
        SCENARIO(2, STILL "; VM.CopyDisks=yes");
        Hidden hidden = { .with_disk = "db1 db2 db3 " };

        prepare(fleet, &hidden, "db1 db2 db3 web");
        _cleanup_record_ Drain *plan = dry_run(fleet, (RequestOptions){ 0 });
        assert_planned(plan, "db1", "b");
        assert_planned(plan, "db2", "b");
        assert_blocked(plan, "db3", "those of the VMs before it");

        /* The link carries 1 GiB a second. */
        assert_near(
                usec_to_seconds(step_of(plan, "db1")->duration_usec - step_of(plan, "web")->duration_usec),
                10,
                0.1);
}

TEST(only_the_disks_that_fit_nowhere_are_blocked) {
        SCENARIO(3, STILL "; VM.CopyDisks=yes");
        Hidden hidden = { .with_disk = "db1 db2 db3 db4 db5 " };
        unsigned blocked = 0;

        prepare(fleet, &hidden, "db1 db2 db3 db4 db5");
        _cleanup_record_ Drain *plan = dry_run(fleet, (RequestOptions){ 0 });
        LIST_FOREACH(const DrainStep, step, plan->steps)
                blocked += step->fate == FATE_BLOCKED;
        assert_int_equal(blocked, 1);
}

TEST(a_dry_run_shows_the_fallback_and_checks_shut_off_vms_without_starting_them) {
        SCENARIO(3, STILL);
        Hidden hidden = { .behind_nat = "nat cold ", .bridged = "lan ", .without_bridge = "b " };

        prepare(fleet, &hidden, "nat cold lan");
        scenario_shut_off(fleet, "cold", false);
        scenario_shut_off(fleet, "lan", false);

        _cleanup_record_ Drain *plan = dry_run(fleet, (RequestOptions){ .dormant_too = true });
        assert_blocked(plan, "cold", "default");
        assert_planned(plan, "lan", "c");

        _cleanup_record_ Drain *lenient =
                dry_run(fleet, (RequestOptions){ .dormant_too = true, .fallback = DRAIN_FALLBACK_SAVE });
        assert_int_equal(step_of(lenient, "nat")->fate, FATE_FALLBACK);
        assert_int_equal(step_of(lenient, "cold")->fate, FATE_DORMANT);
        assert_int_equal(scenario_host(fleet, "a")->tasks & ~(1U << TASK_INSPECT | 1U << TASK_MEASURE), 0);
}

TEST(only_a_few_dry_runs_are_under_way_at_once) {
        SCENARIO(2, STILL);
        Event event = { EVENT_REQUEST, .options = &(RequestOptions){ 0 }, .request = REQUEST_TRY_DRAIN };

        prepare(fleet, &(Hidden){ 0 }, "web");
        for (int i = 0; i < 3; i++)
                assert_int_equal(scenario_step(fleet, "a", &event, NULL), 0);
        assert_int_equal(scenario_step(fleet, "a", &event, NULL), -EPERM);
        scenario_run(fleet, SECONDS(1));
        assert_int_equal(scenario_step(fleet, "a", &event, NULL), 0);
}

TEST(whether_a_vm_can_move_is_checked_on_both_hosts_and_only_on_request) {
        SCENARIO(2, STILL);
        Hidden hidden = { .behind_nat = "nat ", .bridged = "lan ", .without_bridge = "b " };

        prepare(fleet, &hidden, "nat lan plain");
        scenario_run(fleet, HOURS(1));
        assert_int_equal(scenario_host(fleet, "a")->tasks, 0);

        assert_contains(check_vm(fleet, "nat"), "default");
        assert_contains(check_vm(fleet, "lan"), "br7");
        assert_string_equal(check_vm(fleet, "plain"), "yes");
        hidden = (Hidden){ 0 };
        assert_string_equal(check_vm(fleet, "nat"), "yes");
        assert_string_equal(check_vm(fleet, "lan"), "yes");
}

TEST(a_blocked_drain_goes_on_within_a_minute_of_a_cause_on_either_host) {
        for (int on_target = 0; on_target <= 1; on_target++) {
                SCENARIO(3, STILL);
                Hidden hidden = on_target ? (Hidden){ .bridged = "vm ", .without_bridge = "b c " }
                                          : (Hidden){ .behind_nat = "vm " };

                prepare(fleet, &hidden, "vm");
                drain(fleet, "a", (RequestOptions){ 0 });
                scenario_run(fleet, SECONDS(2));
                stay_blocked(fleet, 3 * 3600);
                hidden = (Hidden){ 0 };
                scenario_run(fleet, SECONDS(30));
                assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
        }
}

TEST(a_lack_of_room_blocks_a_drain_after_ten_seconds) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 1, 40);
        scenario_start(fleet, "b", "job", 1, 40);
        scenario_run(fleet, MINUTES(1));
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(8));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_RUNNING);
        scenario_run(fleet, SECONDS(3));
        stay_blocked(fleet, 600);
        scenario_end(fleet, "job");
        scenario_run(fleet, SECONDS(30));
        assert_non_null(test_vm_target(scenario_vm(fleet, "web")));
}

TEST(a_drain_with_a_deadline_knows_at_once_what_will_block_it) {
        SCENARIO(2, STILL);
        Hidden hidden = { .behind_nat = "nat " };

        prepare(fleet, &hidden, "nat plain");
        drain(fleet, "a", (RequestOptions){ HOURS(4) });
        scenario_run(fleet, SECONDS(5));
        assert_step(fleet, "nat", FATE_BLOCKED, "default");
        scenario_run(fleet, HOURS(2));
        assert_step(fleet, "nat", FATE_BLOCKED, "default");

        hidden = (Hidden){ 0 };
        scenario_run(fleet, SECONDS(30));
        assert_step(fleet, "nat", FATE_MOVE, "");
        assert_int_equal(fleet->moves, 0);
}

TEST(a_shut_off_vm_that_is_refused_is_started_again_only_once_it_can_move) {
        SCENARIO(2, STILL);
        Hidden hidden = { .behind_nat = "cold " };

        prepare(fleet, &hidden, "cold");
        scenario_shut_off(fleet, "cold", false);
        drain(fleet, "a", (RequestOptions){ .dormant_too = true });
        scenario_run(fleet, SECONDS(5));
        stay_blocked(fleet, 3600);
        hidden = (Hidden){ 0 };
        scenario_run(fleet, SECONDS(45));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
        assert_string_equal(scenario_where(fleet, "cold"), "b");
}

TEST(transfers_that_fail_in_a_drain_blow_no_fuse_and_are_tried_again) {
        SCENARIO(2, STILL);
        static const char *const bad[] = { "a1", "a2", "a3", "a4" };

        prepare(fleet, &(Hidden){ 0 }, "a1 a2 a3 a4 w1 w2 w3 w4");
        for (size_t i = 0; i < ELEMENTSOF(bad); i++)
                scenario_vm(fleet, bad[i])->stalls = true;
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(3));
        assert_int_equal(fleet->moves, 4);
        scenario_run(fleet, HOURS(3));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_BLOCKED);
        assert_false(scenario_agent(fleet, "a")->mover->fuse_blown);

        for (size_t i = 0; i < ELEMENTSOF(bad); i++)
                scenario_vm(fleet, bad[i])->stalls = false;
        scenario_run(fleet, SECONDS(90));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
}

TEST(a_dry_run_warns_of_a_transfer_that_has_just_failed) {
        SCENARIO(2, STILL);

        prepare(fleet, &(Hidden){ 0 }, "web");
        scenario_vm(fleet, "web")->stalls = true;
        scenario_ask(fleet, "a", REQUEST_MOVE, "web", "b", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));

        _cleanup_record_ Drain *plan = dry_run(fleet, (RequestOptions){ 0 });
        assert_int_equal(step_of(plan, "web")->fate, FATE_MOVE);
        assert_contains(step_of(plan, "web")->detail, "sent nothing");
}

TEST(a_vm_whose_transfers_keep_failing_is_put_away_without_blocking_the_drain) {
        SCENARIO(2, STILL "; VM.DrainFallback=save");

        prepare(fleet, &(Hidden){ 0 }, "web");
        scenario_vm(fleet, "web")->stalls = true;
        drain(fleet, "a", (RequestOptions){ 0 });
        for (int i = 0; i < 180 && drain_state(fleet, "a") == DRAIN_RUNNING; i++)
                scenario_run(fleet, SECONDS(1));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
        assert_step(fleet, "web", FATE_PUT_AWAY, "sent nothing");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_dry_run_makes_the_checks_of_both_hosts_and_leaves_nothing_behind),
                cmocka_unit_test(a_dry_run_trusts_no_earlier_refusal),
                cmocka_unit_test(a_dry_run_measures_the_dirty_rate_anew),
                cmocka_unit_test(a_dry_run_knows_the_room_of_this_moment),
                cmocka_unit_test(a_dry_run_tries_another_mechanism_and_a_last_resort),
                cmocka_unit_test(a_silent_peer_is_waited_for_once),
                cmocka_unit_test(copied_disks_count_in_the_time_and_must_fit_together),
                cmocka_unit_test(only_the_disks_that_fit_nowhere_are_blocked),
                cmocka_unit_test(a_dry_run_shows_the_fallback_and_checks_shut_off_vms_without_starting_them),
                cmocka_unit_test(only_a_few_dry_runs_are_under_way_at_once),
                cmocka_unit_test(whether_a_vm_can_move_is_checked_on_both_hosts_and_only_on_request),
                cmocka_unit_test(a_blocked_drain_goes_on_within_a_minute_of_a_cause_on_either_host),
                cmocka_unit_test(a_lack_of_room_blocks_a_drain_after_ten_seconds),
                cmocka_unit_test(a_drain_with_a_deadline_knows_at_once_what_will_block_it),
                cmocka_unit_test(a_shut_off_vm_that_is_refused_is_started_again_only_once_it_can_move),
                cmocka_unit_test(transfers_that_fail_in_a_drain_blow_no_fuse_and_are_tried_again),
                cmocka_unit_test(a_dry_run_warns_of_a_transfer_that_has_just_failed),
                cmocka_unit_test(a_vm_whose_transfers_keep_failing_is_put_away_without_blocking_the_drain),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
