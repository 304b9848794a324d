/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A roll: its plan, its course on a fleet, and its record. */

#include <errno.h>

#include "base/alloc.h"
#include "policy/roll/keeper.h"
#include "tests/fleet/roller.h"
#include "tests/unit/drains.h"

#define WORDS(...) ((char *const *) (const char *const[]){ __VA_ARGS__, NULL })

/* --- On a fleet --- */

static const Agent *agent_at(void *userdata, size_t index) {
        const TestFleet *fleet = userdata;

        return index < fleet->hosts->len ? ((const TestHost *) fleet->hosts->pdata[index])->agent : NULL;
}

static void request(void *fleet, const char *host, const Event *event) {
        assert_int_equal(scenario_step(fleet, host, event, NULL), 0);
}

static void reboot(void *fleet, const char *host) {
        assert_int_equal(scenario_count(fleet, host), 0);
        scenario_restart_agent(fleet, host);
}

#define ROLLER(...)                                                                                      \
        _cleanup_(roller_done) Roller roller = { agent_at, request,         reboot,                      \
                                                 fleet,    { __VA_ARGS__ }, .reboot_usec = MINUTES(5) }; \
        scenario_run(fleet, MINUTES(1));                                                                 \
        roller_begin(&roller)

static RollState run_roll(TestFleet *fleet, Roller *roller) {
        usec_t until_usec = fleet->now_usec + HOURS(12);
        RollState state;

        while ((state = roller_step(roller, fleet->now_usec)) == ROLL_RUNNING &&
               fleet->now_usec < until_usec)
                scenario_run(fleet, SECONDS(5));
        return state;
}

/* Starts this many VMs on each host, named "a0", "a1", "b0" and so on. */
static void populate(TestFleet *fleet, const char *counts, uint64_t vcpus) {
        for (size_t i = 0; counts[i]; i++)
                for (char number = '0'; number < counts[i]; number++) {
                        char host[] = { (char) ('a' + i), 0 }, name[] = { host[0], number, 0 };

                        scenario_start(fleet, host, name, vcpus, 1);
                }
}

/* `order` is like "c ab d!": the batches, with '!' after a host that is blocked. */
static void assert_order(const TestFleet *fleet, const Roller *roller, const char *order) {
        _cleanup_record_ RollPlan *plan = roller_plan(roller, fleet->now_usec);
        g_autoptr(GString) text = g_string_new(NULL);
        uint32_t batch = 1;

        LIST_FOREACH(const RollStep, step, plan->steps) {
                g_string_append_printf(text,
                                       "%s%s%s",
                                       step->batch > batch ? " " : "",
                                       step->host,
                                       step->blockers ? "!" : "");
                batch = step->batch;
        }
        assert_string_equal(text->str, order);
}

static void assert_blocker(const TestFleet *fleet, const Roller *roller, const char *words) {
        _cleanup_record_ RollPlan *plan = roller_plan(roller, fleet->now_usec);
        g_autoptr(GString) all = g_string_new(NULL);

        assert_true(plan->blocked);
        LIST_FOREACH(const RollStep, step, plan->steps)
                LIST_FOREACH(const RollBlocker, blocker, step->blockers) {
                        _cleanup_free_ char *text = roll_describe_blocker(step, blocker);

                        g_string_append(all, text);
                }
        assert_contains(all->str, words);
}

static uint32_t planned_migrations(const TestFleet *fleet, const Roller *roller) {
        _cleanup_record_ RollPlan *plan = roller_plan(roller, fleet->now_usec);

        return plan->migrations;
}

TEST(every_vm_ends_at_home_after_the_moves_that_were_planned) {
        SCENARIO(4, STILL);
        populate(fleet, "3142", 2);
        ROLLER(.own_host = NULL);

        assert_order(fleet, &roller, "b d a c");
        assert_int_equal(planned_migrations(fleet, &roller), 20);
        assert_int_equal(run_roll(fleet, &roller), ROLL_DONE);
        assert_int_equal(fleet->moves, 20);
        LIST_FOREACH(const TestVm, vm, fleet->vms)
                assert_int_equal(scenario_where(fleet, vm->name)[0], vm->name[0]);
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                assert_false(host->agent->status.maintenance);
}

TEST(without_return_only_the_first_hosts_vms_move_twice) {
        SCENARIO(5, STILL);
        populate(fleet, "45163", 2);
        ROLLER(.no_return = true);

        assert_int_equal(planned_migrations(fleet, &roller), 20);
        assert_int_equal(run_roll(fleet, &roller), ROLL_DONE);
        LIST_FOREACH(const TestVm, vm, fleet->vms)
                assert_int_equal(vm->moves, vm->name[0] == 'c' ? 2 : 1);
}

TEST(the_host_that_runs_the_roll_goes_last_and_alone) {
        SCENARIO(4, STILL);
        populate(fleet, "0123", 1);
        ROLLER(.parallel = 2, .own_host = "a");

        assert_order(fleet, &roller, "bc d a");
}

TEST(hosts_go_together_only_as_far_as_room_allows) {
        SCENARIO(5, STILL);
        populate(fleet, "22222", 4);
        ROLLER(.parallel = 4);

        assert_order(fleet, &roller, "ab cd e");
        assert_int_equal(run_roll(fleet, &roller), ROLL_DONE);
        assert_int_equal(roller.most_open, 2);
        LIST_FOREACH(const TestVm, vm, fleet->vms)
                assert_int_equal(scenario_where(fleet, vm->name)[0], vm->name[0]);
}

TEST(a_drain_whose_room_is_taken_waits_for_the_other_host_of_its_batch) {
        for (int no_return = 0; no_return <= 1; no_return++) {
                SCENARIO(3, STILL);
                populate(fleet, "11", 6);
                ROLLER(.parallel = 2, .no_return = no_return, .own_host = "c");

                assert_order(fleet, &roller, "ab c");
                scenario_start(fleet, "c", "late", 6, 1);
                roll_turn(roller.roll, "a")->stage = roll_turn(roller.roll, "b")->stage = TURN_DRAINING;
                assert_int_equal(run_roll(fleet, &roller), ROLL_DONE);
                assert_int_equal(roller.most_open, 2);
        }
}

static Emptiness emptiness_of(const TestFleet *fleet, const char *host) {
        _cleanup_record_ RollStatus *status = roll_status(scenario_agent(fleet, host), fleet->now_usec);

        return status->emptiness;
}

TEST(a_drain_that_gets_its_room_never_looks_blocked_by_something_else) {
        SCENARIO(2, STILL);
        populate(fleet, "11", 10);
        scenario_run(fleet, MINUTES(1));
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(emptiness_of(fleet, "a"), EMPTINESS_NO_ROOM);

        scenario_end(fleet, "b0");
        for (int i = 0; i < 1200; i++) {
                assert_int_not_equal(emptiness_of(fleet, "a"), EMPTINESS_BLOCKED);
                scenario_run(fleet, 100 * USEC_PER_MSEC);
        }
        assert_int_equal(emptiness_of(fleet, "a"), EMPTINESS_EMPTY);
}

TEST(hosts_go_together_only_if_that_leaves_the_spares) {
        SCENARIO(5, STILL);
        populate(fleet, "11111", 4);
        ROLLER(.parallel = 4);

        assert_order(fleet, &roller, "abc de");
        scenario_configure(fleet, NULL, "Rules.SpareHosts=1");
        assert_order(fleet, &roller, "ab cd e");
        scenario_configure(fleet, NULL, "Rules.SpareHosts=4");
        assert_order(fleet, &roller, "a b c d e");
}

TEST(hosts_whose_vms_must_stay_apart_do_not_go_together) {
        SCENARIO(3, STILL "; VM [ab]0.KeepApart=dns");
        populate(fleet, "112", 1);
        ROLLER(.parallel = 2);

        assert_order(fleet, &roller, "a b c");
        assert_int_equal(run_roll(fleet, &roller), ROLL_DONE);
}

TEST(a_deadline_lets_vms_end_and_is_kept) {
        for (int by = 0; by <= 1; by++) {
                SCENARIO(3, STILL);
                populate(fleet, "122", 1);
                scenario_start_aged(fleet, "a", "job", 1, 1, MINUTES(1));
                ROLLER(.own_host = NULL);
                usec_t began_usec = fleet->now_usec;

                roller.deadline_usec = by ? began_usec + HOURS(6) : 0;
                while (fleet->now_usec < began_usec + MINUTES(20) &&
                       roller_step(&roller, fleet->now_usec) == ROLL_RUNNING)
                        scenario_run(fleet, SECONDS(5));
                scenario_end(fleet, "job");
                if (roller.roll->state != ROLL_DONE)
                        assert_int_equal(run_roll(fleet, &roller), ROLL_DONE);
                assert_int_equal(scenario_vm(fleet, "job")->moves, by ? 0 : 2);
                assert_true(fleet->now_usec <= began_usec + HOURS(6));
        }
}

/* The host's own share of the six hours is less than two. */
TEST(a_turn_waits_for_a_declared_end) {
        for (int declared = 0; declared <= 1; declared++) {
                SCENARIO(3, STILL);
                populate(fleet, "022", 1);
                if (declared)
                        scenario_configure(fleet, NULL, "VM class.Lifetime=4h");
                scenario_start(fleet, "b", "b2", 1, 1);
                scenario_start_aged(fleet, "b", "job", 1, 1, 0);
                scenario_start_aged(fleet, "c", "other", 1, 1, 0);
                scenario_start_aged(fleet, "a", "class", 1, 1, 0);
                usec_t began_usec = fleet->now_usec;
                ROLLER(.own_host = NULL);

                roller.deadline_usec = began_usec + HOURS(6);
                while (fleet->now_usec < began_usec + HOURS(4) &&
                       roller_step(&roller, fleet->now_usec) == ROLL_RUNNING)
                        scenario_run(fleet, SECONDS(5));
                scenario_end(fleet, "class");
                assert_int_equal(run_roll(fleet, &roller), ROLL_DONE);
                assert_int_equal(scenario_vm(fleet, "class")->moves == 0, declared);
                assert_true(fleet->now_usec <= began_usec + HOURS(6));
        }
}

TEST(the_plan_names_what_blocks) {
        SCENARIO(3, STILL);
        populate(fleet, "111", 2);
        scenario_start(fleet, "a", "wide", 14, 1);
        scenario_start(fleet, "b", "b1", 2, 1);
        scenario_start(fleet, "c", "c1", 2, 1);
        ROLLER(.own_host = "c");

        assert_blocker(fleet, &roller, "a: wide can't move.");
        roller.options.fallback = true;
        assert_order(fleet, &roller, "a b c");
        scenario_end(fleet, "wide");

        scenario_configure(fleet, NULL, "Peers.RemoteChanges=no");
        assert_blocker(fleet, &roller, "RemoteChanges=no");
        scenario_configure(fleet, NULL, "Peers.RemoteChanges=yes");

        scenario_ask(fleet, "b", REQUEST_PAUSE, NULL, NULL, (RequestOptions){ 0 });
        assert_blocker(fleet, &roller, "b: Moves are paused");
        scenario_ask(fleet, "b", REQUEST_RESUME, NULL, NULL, (RequestOptions){ 0 });
        drain(fleet, "b", (RequestOptions){ 0 });
        assert_blocker(fleet, &roller, "b: It is in maintenance already");
}

TEST(a_blocked_drain_stops_the_roll_before_its_command_and_the_next_run_goes_on) {
        SCENARIO(3, STILL "; VM b0.Pin=yes; VM b1.Hosts=b c");
        populate(fleet, "123", 1);
        ROLLER(.own_host = NULL);

        assert_int_equal(run_roll(fleet, &roller), ROLL_STOPPED);
        assert_contains(roller.failure.message, "b0 can't move");

        /* The VM that has left "b" for "c" will be back before the turn of "c". */
        assert_int_equal(planned_migrations(fleet, &roller), 6);

        scenario_restart_agent(fleet, "c");
        const Roll *kept = scenario_agent(fleet, "c")->roll;
        assert_int_equal(roll_stage(kept, "a"), TURN_DONE);
        assert_int_equal(roll_stage(kept, "b"), TURN_DRAINING);
        assert_int_equal(roll_stage(kept, "c"), TURN_WAITING);

        scenario_configure(fleet, NULL, "VM b0.Pin=no");
        assert_int_equal(run_roll(fleet, &roller), ROLL_DONE);
        LIST_FOREACH(const TestVm, vm, fleet->vms)
                assert_int_equal(vm->moves, 2);
}

static void pause_on_qemu(TestFleet *fleet, const char *name, uint64_t major) {
        LIST_FOREACH(TestHost, host, fleet->hosts) {
                host->info.qemu_major = major;
                (void) scenario_step(fleet, host->name, &(Event){ EVENT_HOST_UP, .host = host->info }, NULL);
        }
        fleet->full_reports = scenario_vm(fleet, name)->has_disks = true;
        scenario_set_paused(fleet, name, true);
}

TEST(a_paused_vm_that_can_move_only_once_goes_to_a_host_that_is_done) {
        for (int no_return = 0; no_return <= 1; no_return++) {
                SCENARIO(3, STILL);
                populate(fleet, "122", 1);
                pause_on_qemu(fleet, "a0", 9);
                ROLLER(.parallel = 2, .no_return = no_return, .own_host = "c");

                assert_order(fleet, &roller, "b a c");
                assert_int_equal(planned_migrations(fleet, &roller), no_return ? 7 : 9);
                assert_int_equal(run_roll(fleet, &roller), ROLL_DONE);
                assert_string_equal(scenario_where(fleet, "a0"), "b");
                assert_int_equal(scenario_vm(fleet, "a0")->moves, 1);
        }
}

TEST(a_paused_vm_that_would_have_to_move_twice_blocks_with_an_old_qemu) {
        SCENARIO(2, STILL);
        populate(fleet, "11", 1);
        pause_on_qemu(fleet, "a0", 9);
        ROLLER(.own_host = "b");

        assert_blocker(fleet, &roller, "b: a0 can't move. It is paused, an earlier turn brings it here");
        pause_on_qemu(fleet, "a0", 10);
        assert_order(fleet, &roller, "a b");
        assert_int_equal(planned_migrations(fleet, &roller), 4);
}

TEST(consolidation_waits_for_the_roll) {
        SCENARIO(3, "Agent.Mode=advise");
        populate(fleet, "122", 1);
        ROLLER(.own_host = NULL);

        roller.reboot_usec = MINUTES(50);
        roller_step(&roller, fleet->now_usec);
        scenario_configure(fleet, NULL, "Agent.Mode=act");
        assert_int_equal(run_roll(fleet, &roller), ROLL_DONE);
        assert_int_equal(fleet->moves, 10);
        scenario_run(fleet, HOURS(6));
        assert_true(fleet->moves > 10);
}

/* --- The record --- */

static Roll *take_up(const Roll *latest, RollWish wish, int expected) {
        Roll *roll = NULL;

        wish.hosts = wish.hosts ?: WORDS("a", "b", "c");
        wish.command = wish.command ?: WORDS("ssh", "%h", "reboot");
        wish.runner_id = wish.runner_id ?: "first";
        wish.runner_host = "a";
        assert_int_equal(roll_take_up(latest, &wish, &roll, NULL), expected);
        if (roll)
                roll->serial++;
        return roll;
}

static int put(TestFleet *fleet, const Roll *roll) {
        return scenario_step(
                fleet, "a", &(Event){ EVENT_REQUEST, .record = roll, .request = REQUEST_SET_ROLL }, NULL);
}

TEST(one_runner_has_the_roll_until_its_lease_runs_out) {
        SCENARIO(1, STILL);
        _cleanup_record_ Roll *first = take_up(NULL, (RollWish){ 0 }, 0),
                              *second = take_up(first, (RollWish){ .runner_id = "second" }, 0),
                              *empty = record_new(&roll_schema);

        assert_int_equal(put(fleet, empty), -EINVAL);
        for (int i = 0; i < 3; i++) {
                assert_int_equal(put(fleet, first), 0);
                scenario_run(fleet, ROLL_LEASE_USEC - SECONDS(1));
                assert_int_equal(put(fleet, second), -EPERM);
        }
        scenario_run(fleet, SECONDS(2));
        assert_int_equal(put(fleet, second), 0);
        scenario_run(fleet, HOURS(1));
        assert_int_equal(put(fleet, first), -EPERM);
}

TEST(a_host_that_has_missed_a_change_gets_it_from_a_peer) {
        for (int refuses = 0; refuses <= 1; refuses++) {
                SCENARIO(2, refuses ? STILL "; Peers.RemoteChanges=no" : STILL);
                _cleanup_record_ Roll *first = take_up(NULL, (RollWish){ 0 }, 0),
                                      *later = take_up(first, (RollWish){ 0 }, 0);

                later->state = ROLL_DONE;
                request(fleet, "b", &(Event){ EVENT_REQUEST, .record = first, .request = REQUEST_SET_ROLL });
                assert_int_equal(put(fleet, later), 0);
                scenario_restart_agent(fleet, "b");
                scenario_run(fleet, MINUTES(1));
                assert_int_equal(scenario_agent(fleet, "a")->roll->state, ROLL_DONE);
                assert_int_equal(scenario_agent(fleet, "b")->roll->state,
                                 refuses ? ROLL_RUNNING : ROLL_DONE);
        }
}

TEST(a_sleeping_host_is_woken_for_its_turn) {
        SCENARIO(2, STILL "; Power.Sleep=poweroff; Power.WakeMAC=00:00:5e:00:53:01; Power.MinHosts=1");
        _cleanup_record_ Roll *waiting = take_up(NULL, (RollWish){ .hosts = WORDS("a", "b") }, 0),
                              *begun = take_up(waiting, (RollWish){ 0 }, 0);

        scenario_run(fleet, HOURS(2));
        assert_int_equal(put(fleet, waiting), 0);
        scenario_run(fleet, MINUTES(10));
        assert_false(scenario_host(fleet, "b")->powered);

        roll_turn(begun, "b")->stage = TURN_DRAINING;
        assert_int_equal(put(fleet, begun), 0);
        scenario_run(fleet, MINUTES(10));
        assert_true(scenario_host(fleet, "b")->powered);
}

TEST(a_sleeping_host_that_is_listed_by_an_alias_is_woken_for_its_turn) {
        SCENARIO(2, STILL "; Power.Sleep=poweroff; Power.WakeMAC=00:00:5e:00:53:01; Power.MinHosts=1");
        _cleanup_record_ Roll *roll = take_up(NULL, (RollWish){ .hosts = WORDS("a", "kvm2") }, 0);

        (void) scenario_step(fleet, "a", &(Event){ EVENT_OWN_NAMES, .name = "b kvm2" }, NULL);
        scenario_run(fleet, HOURS(2));
        assert_false(scenario_host(fleet, "b")->powered);

        roll_turn(roll, "kvm2")->stage = TURN_DRAINING;
        assert_int_equal(put(fleet, roll), 0);
        scenario_run(fleet, MINUTES(10));
        assert_true(scenario_host(fleet, "b")->powered);
}

TEST(a_run_goes_on_only_with_the_same_command_unless_it_is_told) {
        _cleanup_record_ Roll *first = take_up(NULL, (RollWish){ 0 }, 0);

        roll_turn(first, "b")->stage = TURN_DONE;
        take_up(first, (RollWish){ .command = WORDS("ssh", "%hreboot") }, -EEXIST);

        _cleanup_record_ Roll *told =
                take_up(first, (RollWish){ .command = WORDS("%h"), .any_command = true }, 0);
        assert_int_equal(roll_stage(told, "b"), TURN_DONE);

        _cleanup_record_ Roll *fewer = take_up(first, (RollWish){ WORDS("C"), true }, 0);
        assert_int_equal(fewer->turns->len, 2);
        assert_null(roll_turn(fewer, "a"));

        first->state = ROLL_DONE;
        _cleanup_record_ Roll *next = take_up(first, (RollWish){ 0 }, 0);
        assert_int_equal(roll_count(next, TURN_WAITING), 3);
        assert_ptr_equal(roll_later(first, next), next);
}

TEST(a_host_that_is_left_out_in_maintenance_is_named) {
        _cleanup_record_ Roll *first = take_up(NULL, (RollWish){ 0 }, 0);

        roll_turn(first, "c")->stage = TURN_DRAINING;
        _cleanup_record_ Roll *same = take_up(first, (RollWish){ 0 }, 0),
                              *other = take_up(first, (RollWish){ WORDS("b"), true }, 0);
        _cleanup_list_ GPtrArray *dropped = roll_dropped_turns(first, other);

        assert_null(roll_dropped_turns(first, same));
        assert_int_equal(list_length(dropped), 1);
        assert_ptr_equal(dropped->pdata[0], roll_turn(first, "c"));
}

TEST(a_later_run_is_as_careful_as_the_last_unless_it_is_told) {
        const RollWish plain = { .settle_usec = MINUTES(1) };
        _cleanup_record_ Roll *first =
                take_up(NULL,
                        (RollWish){ .expect_reboot = true, .settle_given = true, .settle_usec = MINUTES(5) },
                        0);
        _cleanup_record_ Roll *again = take_up(first, plain, 0);
        _cleanup_record_ Roll *told =
                take_up(again, (RollWish){ .no_expect_reboot = true, .settle_given = true }, 0);

        assert_true(again->expect_reboot);
        assert_int_equal(again->settle_usec, MINUTES(5));
        assert_false(told->expect_reboot);
        assert_int_equal(told->settle_usec, 0);

        again->state = ROLL_DONE;
        _cleanup_record_ Roll *next = take_up(again, plain, 0);
        assert_false(next->expect_reboot);
        assert_int_equal(next->settle_usec, MINUTES(1));
}

TEST(a_host_is_named_once) {
        _cleanup_free_ char *own = roll_about_host("b", "b is down."),
                            *other = roll_about_host("b", "b0 is held.");

        assert_string_equal(own, "b is down.");
        assert_string_equal(other, "b: b0 is held.");
}

TEST(a_command_that_would_hit_the_wrong_host_is_refused) {
        take_up(NULL, (RollWish){ .command = WORDS("reboot") }, -EINVAL);
        take_up(NULL, (RollWish){ .command = WORDS("echo", "%%h") }, -EINVAL);
        take_up(NULL, (RollWish){ WORDS("-v") }, -EINVAL);
        record_unref(take_up(NULL, (RollWish){ WORDS("a"), true, WORDS("reboot") }, 0));
}

TEST(a_hosts_name_stays_text_in_the_command) {
        g_auto(GStrv) words = roll_expand_command(WORDS("%h.%h", "100%", "%%h", "+%s", ""), "x y;%h");
        g_autofree char *all = g_strjoinv("|", words);

        assert_string_equal(all, "x y;%h.x y;%h|100%|%h|+%s|");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(every_vm_ends_at_home_after_the_moves_that_were_planned),
                cmocka_unit_test(without_return_only_the_first_hosts_vms_move_twice),
                cmocka_unit_test(the_host_that_runs_the_roll_goes_last_and_alone),
                cmocka_unit_test(hosts_go_together_only_as_far_as_room_allows),
                cmocka_unit_test(a_drain_whose_room_is_taken_waits_for_the_other_host_of_its_batch),
                cmocka_unit_test(a_drain_that_gets_its_room_never_looks_blocked_by_something_else),
                cmocka_unit_test(hosts_go_together_only_if_that_leaves_the_spares),
                cmocka_unit_test(hosts_whose_vms_must_stay_apart_do_not_go_together),
                cmocka_unit_test(a_deadline_lets_vms_end_and_is_kept),
                cmocka_unit_test(a_turn_waits_for_a_declared_end),
                cmocka_unit_test(the_plan_names_what_blocks),
                cmocka_unit_test(a_blocked_drain_stops_the_roll_before_its_command_and_the_next_run_goes_on),
                cmocka_unit_test(consolidation_waits_for_the_roll),
                cmocka_unit_test(one_runner_has_the_roll_until_its_lease_runs_out),
                cmocka_unit_test(a_sleeping_host_is_woken_for_its_turn),
                cmocka_unit_test(a_sleeping_host_that_is_listed_by_an_alias_is_woken_for_its_turn),
                cmocka_unit_test(a_run_goes_on_only_with_the_same_command_unless_it_is_told),
                cmocka_unit_test(a_command_that_would_hit_the_wrong_host_is_refused),
                cmocka_unit_test(a_hosts_name_stays_text_in_the_command),
                cmocka_unit_test(a_paused_vm_that_can_move_only_once_goes_to_a_host_that_is_done),
                cmocka_unit_test(a_paused_vm_that_would_have_to_move_twice_blocks_with_an_old_qemu),
                cmocka_unit_test(a_host_that_is_left_out_in_maintenance_is_named),
                cmocka_unit_test(a_later_run_is_as_careful_as_the_last_unless_it_is_told),
                cmocka_unit_test(a_host_is_named_once),
                cmocka_unit_test(a_host_that_has_missed_a_change_gets_it_from_a_peer),
        };

        /* The model's agents are only partly filled in, and GLib merely complains of a table that is
         * missing. */
        g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
        return cmocka_run_group_tests(tests, NULL, NULL);
}
