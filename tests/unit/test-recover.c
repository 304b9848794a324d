/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* "larsctl recover": when it refuses, what it plans, and that each VM starts once. Host "a" is the one that
 * dies, and the command is run on "b" unless another is named. */

#include <errno.h>

#include "policy/host/duplicates.h"
#include "policy/recovery/ledger.h"
#include "policy/recovery/recover.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/hook.h"
#include "tests/fleet/local-disk.h"
#include "tests/fleet/power.h"
#include "tests/fleet/reports.h"
#include "tests/unit/drains.h"

#define HOST(name) scenario_host(fleet, name)
#define POWERED_OFF ((RequestOptions){ .powered_off = true })
#define FENCED ((RequestOptions){ 0 })

/* a runs web, with autostart. */
static TestFleet *fleet_new(size_t n_hosts) {
        TestFleet *fleet = scenario_new_with_rosters(n_hosts, STILL "; Integration.GuardDuplicates=strict");

        LIST_FOREACH(TestHost, host, fleet->hosts)
                host->settings->power.has_fence_command = true;
        scenario_run(fleet, SECONDS(1));
        scenario_start(fleet, "a", "web", 1, 1);
        scenario_set_autostart(fleet, "web");
        return fleet;
}

#define FLEET(n_hosts) _cleanup_(test_fleet_freep) TestFleet *fleet = fleet_new(n_hosts)

static TestDomain *domain_on(const TestFleet *fleet, const char *host, const char *vm) {
        return test_domain(HOST(host), scenario_vm(fleet, vm));
}

/* Returns the name of the one host on which the VM runs, or "". */
static const char *running_on(const TestFleet *fleet, const char *vm) {
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                if (domain_on(fleet, host->name, vm)->executing)
                        return host->name;
        return "";
}

static void share_rosters(TestFleet *fleet) {
        LIST_FOREACH(TestHost, host, fleet->hosts)
                test_report_now(host);
        scenario_run(fleet, SECONDS(2));
}

static void cut_power(TestFleet *fleet, const char *host) {
        share_rosters(fleet);
        test_power_cut(HOST(host));
        scenario_run(fleet, SECONDS(20));
}

static void set_cut(TestFleet *fleet, const char *host, const char *peer, bool cut) {
        HOST(host)->cut[HOST(peer)->index] = HOST(peer)->cut[HOST(host)->index] = cut;
}

static void isolate_a(TestFleet *fleet) {
        share_rosters(fleet);
        set_cut(fleet, "a", "b", true);
        set_cut(fleet, "a", "c", true);
        scenario_run(fleet, SECONDS(20));
}

static const RecoveryJob *
begin(TestFleet *fleet, const char *host, const char *dead, RequestOptions options) {
        return recover_job(HOST(host)->agent,
                           scenario_ask(fleet, host, REQUEST_RECOVER, dead, NULL, options));
}

static void run_until(TestFleet *fleet, const RecoveryJob *job, RecoveryJobState state) {
        for (int i = 0; job->state < state; i++) {
                assert_true(i < 6000);
                scenario_run(fleet, 100 * USEC_PER_MSEC);
        }
}

static const RecoveryJob *
recover_on(TestFleet *fleet, const char *host, const char *dead, RequestOptions options) {
        const RecoveryJob *job = begin(fleet, host, dead, options);

        run_until(fleet, job, RECOVERY_JOB_PLANNED);
        return job;
}

static const RecoveryJob *recover(TestFleet *fleet, RequestOptions options) {
        return recover_on(fleet, "b", "a", options);
}

static const RecoveryItem *item_of(const RecoveryJob *job, const char *vm) {
        LIST_FOREACH(const RecoveryItem, item, job->items)
                if (streq(item->vm->name, vm))
                        return item;
        abort();
}

static void assert_fate(const RecoveryJob *job, const char *vm, const char *fate, const char *words) {
        assert_string_equal(recovery_item_fate_name(item_of(job, vm)), fate);
        assert_contains(strempty(item_of(job, vm)->detail), words);
}

static void assert_failed(const RecoveryJob *job, const char *words) {
        assert_int_equal(job->state, RECOVERY_JOB_FAILED);
        assert_contains(job->failure, words);
}

/* --- When it refuses --- */

TEST(silence_is_not_enough) {
        FLEET(3);

        HOST("b")->settings->power.has_fence_command = false;
        cut_power(fleet, "a");
        assert_failed(recover(fleet, FENCED), "larsctl recover a --powered-off");
        assert_string_equal(running_on(fleet, "web"), "");
}

TEST(a_host_whose_agent_any_peer_reaches_is_not_fenced) {
        FLEET(3);

        share_rosters(fleet);
        set_cut(fleet, "a", "b", true);
        scenario_run(fleet, SECONDS(20));
        assert_failed(recover(fleet, FENCED), "c still reaches the agent of a.");
        assert_failed(recover(fleet, POWERED_OFF), "c still reaches the agent of a.");
        assert_int_equal(HOST("a")->fence_calls, 0);
}

TEST(nor_one_whose_libvirt_any_peer_reaches) {
        FLEET(3);

        share_rosters(fleet);
        test_daemon_kill(HOST("a"));
        set_cut(fleet, "a", "b", true);
        scenario_run(fleet, SECONDS(20));
        assert_failed(recover(fleet, FENCED), "c still reaches the libvirt of a.");
        assert_int_equal(HOST("a")->fence_calls, 0);
}

TEST(a_failed_fence_starts_nothing) {
        FLEET(3);

        isolate_a(fleet);
        HOST("a")->fails_to_fence = true;
        assert_failed(recover(fleet, FENCED), "has not confirmed that a is off");
        assert_string_equal(running_on(fleet, "web"), "a");

        HOST("a")->fails_to_fence = false;
        assert_int_equal(recover(fleet, FENCED)->state, RECOVERY_JOB_DONE);
        assert_false(HOST("a")->powered);
        assert_string_not_equal(running_on(fleet, "web"), "");
}

TEST(a_second_silent_host_must_be_named_too) {
        FLEET(3);

        scenario_start(fleet, "c", "db", 1, 1);
        cut_power(fleet, "a");
        cut_power(fleet, "c");
        assert_failed(recover(fleet, POWERED_OFF), "larsctl recover a c");
        assert_int_equal(recover_on(fleet, "b", "C a", POWERED_OFF)->state, RECOVERY_JOB_DONE);
        assert_int_equal(scenario_count(fleet, "b"), 2);
}

TEST(a_host_that_has_booted_takes_part_only_once_it_is_cleared) {
        FLEET(2);

        cut_power(fleet, "a");
        cut_power(fleet, "b");
        test_power_on(HOST("b"));
        scenario_run(fleet, SECONDS(20));
        assert_failed(recover(fleet, POWERED_OFF), "b has booted");

        test_daemon_tell(HOST("b"), (Event){ EVENT_CLEARED });
        assert_int_equal(recover(fleet, POWERED_OFF)->state, RECOVERY_JOB_DONE);
}

TEST(only_a_peer_can_be_named) {
        FLEET(3);
        Answer answer = { 0 };

        assert_int_equal(
                scenario_step(
                        fleet,
                        "b",
                        &(Event){ EVENT_REQUEST, "b", .options = &POWERED_OFF, .request = REQUEST_RECOVER },
                        &answer),
                -EINVAL);
        assert_int_equal(scenario_step(fleet,
                                       "b",
                                       &(Event){ EVENT_REQUEST,
                                                 "a z",
                                                 .options = &POWERED_OFF,
                                                 .request = REQUEST_RECOVER },
                                       &answer),
                         -ENOENT);
        assert_contains(answer.error.message, "z is not a peer");
}

TEST(a_host_with_an_older_list_sends_the_operator_to_one_with_the_later) {
        FLEET(3);

        share_rosters(fleet);
        set_cut(fleet, "a", "b", true);
        scenario_run(fleet, MINUTES(1));
        scenario_start(fleet, "a", "db", 1, 1);
        cut_power(fleet, "a");
        assert_failed(recover(fleet, POWERED_OFF), "c has a later list");
        assert_int_equal(recover_on(fleet, "c", "a", POWERED_OFF)->items->len, 2);
}

/* --- The plan --- */

TEST(a_dry_run_fences_and_starts_nothing) {
        FLEET(3);

        isolate_a(fleet);
        assert_fate(recover(fleet, (RequestOptions){ .dry_run = true }), "web", "start", "");
        assert_int_equal(HOST("a")->fence_calls, 0);
        assert_int_equal(list_length(ledger_records(HOST("c")->agent)), 0);
}

TEST(a_vm_keeps_its_definition_and_its_autostart_and_a_transient_one_stays_so) {
        FLEET(2);

        domain_on(fleet, "a", "web")->definition.version = 7;
        scenario_start(fleet, "a", "job", 1, 1);
        test_domain_undefine(domain_on(fleet, "a", "job"));
        cut_power(fleet, "a");
        assert_string_equal(recover(fleet, FENCED)->warnings->str, "");

        const TestDomain *web = domain_on(fleet, "b", "web"), *job = domain_on(fleet, "b", "job");
        assert_true(web->executing && web->definition.autostart && web->definition.version == 7);
        assert_true(job->executing && !job->definition.exists);
}

TEST(the_highest_priority_gets_the_room) {
        FLEET(2);

        scenario_configure(fleet, NULL, "VM db.Priority=9");
        scenario_start(fleet, "a", "big", 4, 4);
        scenario_start(fleet, "a", "db", 3, 3);
        scenario_start(fleet, "b", "resident", 12, 12);
        cut_power(fleet, "a");

        const RecoveryJob *job = recover(fleet, FENCED);
        assert_int_equal(job->state, RECOVERY_JOB_BLOCKED);
        assert_ptr_equal(job->items->pdata[0], item_of(job, "db"));
        assert_fate(job, "db", "started", "");
        assert_fate(job, "big", "blocked", "has 4 vCPUs and 4G free");
        assert_fate(job, "web", "started", "");
}

TEST(rules_hold_among_the_recovered_vms_and_with_those_of_the_living) {
        FLEET(3);

        scenario_start(fleet, "a", "db-1", 1, 1);
        scenario_start(fleet, "a", "db-2", 1, 1);
        scenario_start(fleet, "b", "db-3", 1, 1);
        scenario_start(fleet, "a", "app-1", 1, 1);
        scenario_start(fleet, "a", "app-2", 1, 1);
        scenario_ask(fleet, "a", REQUEST_PAUSE, NULL, NULL, (RequestOptions){ 0 });
        scenario_configure(fleet, NULL, "VM db-*.KeepApart=db; VM app-*.KeepWith=app");
        cut_power(fleet, "a");

        const RecoveryJob *job = recover(fleet, FENCED);
        assert_string_equal(running_on(fleet, "db-1"), "c");
        assert_fate(job, "db-2", "blocked", "KeepApart");
        assert_fate(job, "app-1", "started", "");
        assert_string_equal(running_on(fleet, "app-1"), running_on(fleet, "app-2"));
}

TEST(what_cannot_be_recovered_is_named_and_the_rest_goes_on) {
        FLEET(3);

        scenario_configure(fleet, NULL, "VM pinned.Pin=yes");
        scenario_start(fleet, "a", "pinned", 1, 1);
        scenario_start(fleet, "a", "local", 1, 1);
        test_disk_create(domain_on(fleet, "a", "local"));
        scenario_start(fleet, "a", "broken", 1, 1)->fails_to_start = true;
        cut_power(fleet, "a");

        const RecoveryJob *job = recover(fleet, FENCED);
        assert_fate(job, "pinned", "blocked", "Pin=yes");
        assert_fate(job, "local", "blocked", "on a local file system of a");
        assert_fate(job, "broken", "blocked", "Cannot start the VM.");
        assert_fate(job, "web", "started", "");

        /* What was not recovered is still a's. */
        test_power_on(HOST("a"));
        scenario_run(fleet, MINUTES(1));
        assert_true(domain_on(fleet, "a", "broken")->definition.exists);
        assert_false(domain_on(fleet, "b", "broken")->definition.exists ||
                     domain_on(fleet, "c", "broken")->definition.exists);
        assert_false(domain_on(fleet, "a", "web")->definition.exists);
}

TEST(a_failed_start_is_named_rather_than_the_rule_that_excludes_another_host) {
        FLEET(3);

        scenario_configure(fleet, NULL, "VM web.Hosts=a c");
        scenario_vm(fleet, "web")->fails_to_start = true;
        cut_power(fleet, "a");
        assert_fate(recover(fleet, FENCED), "web", "blocked", "c refuses: Cannot start the VM.");
}

TEST(it_waits_for_the_storage_to_drop_the_dead_hosts_lock) {
        FLEET(3);

        scenario_vm(fleet, "web")->disk_locked = true;
        cut_power(fleet, "a");
        const RecoveryJob *job = begin(fleet, "b", "a", POWERED_OFF);
        scenario_run(fleet, SECONDS(90));
        assert_int_equal(job->state, RECOVERY_JOB_STARTING);
        assert_contains(job->warnings->str, "A disk of web is still locked.");

        scenario_vm(fleet, "web")->disk_locked = false;
        run_until(fleet, job, RECOVERY_JOB_PLANNED);
        assert_int_equal(job->state, RECOVERY_JOB_DONE);
        assert_string_not_equal(running_on(fleet, "web"), "");
}

TEST(a_disk_that_stays_locked_blocks_only_its_vm_which_stays_the_dead_hosts) {
        FLEET(3);

        scenario_start(fleet, "a", "db", 1, 2)->disk_locked = true;
        scenario_set_autostart(fleet, "db");
        cut_power(fleet, "a");
        const RecoveryJob *job = recover(fleet, FENCED);
        assert_fate(job, "db", "blocked", "stays locked");
        assert_fate(job, "web", "started", "");

        test_power_on(HOST("a"));
        scenario_run(fleet, MINUTES(5));
        assert_string_equal(running_on(fleet, "db"), "a");
}

TEST(a_host_that_comes_back_while_a_disk_is_locked_keeps_the_vm) {
        FLEET(3);

        scenario_vm(fleet, "web")->disk_locked = true;
        isolate_a(fleet);
        const RecoveryJob *job = begin(fleet, "b", "a", POWERED_OFF);
        scenario_run(fleet, SECONDS(40));
        assert_contains(job->warnings->str, "still locked");

        set_cut(fleet, "a", "b", false);
        set_cut(fleet, "a", "c", false);
        run_until(fleet, job, RECOVERY_JOB_PLANNED);
        assert_failed(job, "Run the command again.");
        scenario_run(fleet, MINUTES(1));
        assert_string_equal(scenario_where(fleet, "web"), "a");
}

TEST(a_shut_off_vm_is_defined_only_on_request_and_stays_off) {
        FLEET(2);

        scenario_shut_off(fleet, "web", false);
        cut_power(fleet, "a");
        assert_fate(recover(fleet, FENCED), "web", "dormant", "");
        assert_int_equal(HOST("a")->fence_calls, 0);

        assert_fate(recover(fleet, (RequestOptions){ .dormant_too = true }), "web", "defined", "");
        assert_true(domain_on(fleet, "b", "web")->definition.autostart);
        assert_string_equal(running_on(fleet, "web"), "");
}

TEST(a_host_that_was_not_strict_gets_a_warning) {
        FLEET(3);

        scenario_configure(fleet, "a", "Integration.GuardDuplicates=yes");
        cut_power(fleet, "a");
        assert_contains(recover(fleet, FENCED)->warnings->str, "a did not have GuardDuplicates=strict");
}

TEST(a_definition_that_a_migration_has_left_behind_does_not_hold_the_vm) {
        FLEET(3);

        domain_on(fleet, "b", "web")->definition.exists = true;
        cut_power(fleet, "a");
        assert_fate(recover(fleet, FENCED), "web", "started", "");
        assert_string_equal(running_on(fleet, "web"), "c");
}

TEST(a_vm_that_had_left_and_was_shut_down_since_is_not_started) {
        FLEET(3);

        /* b misses the move, and forgets when it lost a. */
        share_rosters(fleet);
        test_daemon_kill(HOST("b"));
        scenario_ask(fleet, "a", REQUEST_MOVE, "web", "c", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        scenario_shut_off(fleet, "web", false);
        cut_power(fleet, "a");
        scenario_restart_agent(fleet, "c");
        test_daemon_start(HOST("b"));
        scenario_run(fleet, SECONDS(20));

        assert_fate(recover(fleet, FENCED), "web", "elsewhere", "is defined on c");
        assert_string_equal(running_on(fleet, "web"), "");
}

TEST(nor_one_that_left_just_before_its_host_died) {
        FLEET(3);

        share_rosters(fleet);
        scenario_ask(fleet, "a", REQUEST_MOVE, "web", "c", (RequestOptions){ 0 });
        while (!domain_on(fleet, "c", "web")->executing)
                scenario_run(fleet, USEC_PER_MSEC);
        test_power_cut(HOST("a"));
        scenario_run(fleet, SECONDS(20));
        scenario_shut_off(fleet, "web", false);

        assert_fate(recover(fleet, (RequestOptions){ .powered_off = true, .dormant_too = true }),
                    "web",
                    "elsewhere",
                    "is defined on c");
        assert_false(domain_on(fleet, "b", "web")->definition.exists);
}

TEST(a_host_that_boots_during_its_fence_is_said_to_be_off_again) {
        FLEET(3);

        cut_power(fleet, "a");

        const RecoveryJob *job = begin(fleet, "b", "a", FENCED);
        run_until(fleet, job, RECOVERY_JOB_FENCING);
        test_power_on(HOST("a"));
        scenario_run(fleet, MINUTES(1));
        assert_failed(job, "has switched it off all the same");
        assert_fate(recover(fleet, FENCED), "web", "started", "");
}

/* --- Once, and only once --- */

static void start_many(TestFleet *fleet) {
        for (char name[] = "vm-0"; name[3] <= '7'; name[3]++)
                scenario_start(fleet, "a", name, 1, 1);
}

static void assert_each_started_once(const TestFleet *fleet) {
        LIST_FOREACH(const TestVm, vm, fleet->vms) {
                assert_string_not_equal(running_on(fleet, vm->name), "");
                assert_int_equal(domain_on(fleet, "b", vm->name)->process +
                                         domain_on(fleet, "c", vm->name)->process,
                                 1);
        }
}

TEST(two_recoveries_at_once_start_each_vm_once) {
        FLEET(3);

        start_many(fleet);
        cut_power(fleet, "a");

        const RecoveryJob *first = begin(fleet, "b", "a", POWERED_OFF),
                          *second = begin(fleet, "c", "a", POWERED_OFF);
        scenario_run(fleet, MINUTES(3));
        assert_int_equal(first->state, RECOVERY_JOB_DONE);
        assert_int_equal(second->state, RECOVERY_JOB_DONE);
        assert_each_started_once(fleet);
}

/* The VMs that the first recovery takes fill the room, or meet the rules, that the second plans with. */
TEST(a_recovery_does_not_call_a_vm_blocked_that_another_is_taking) {
        for (usec_t lead_usec = 0; lead_usec < SECONDS(6); lead_usec += USEC_PER_MSEC + lead_usec / 3)
                for (int by_rule = 0; by_rule <= 1; by_rule++) {
                        FLEET(3);

                        scenario_start(fleet, "b", "old-1", 10, 1);
                        scenario_start(fleet, "c", "old-2", 10, 1);
                        scenario_start(fleet, "a", "db-1", by_rule ? 1 : 5, 1);
                        scenario_start(fleet, "a", "db-2", by_rule ? 1 : 5, 1);
                        scenario_ask(fleet, "a", REQUEST_PAUSE, NULL, NULL, (RequestOptions){ 0 });
                        if (by_rule)
                                scenario_configure(fleet, NULL, "VM db-*.KeepApart=db");
                        cut_power(fleet, "a");

                        const RecoveryJob *first = begin(fleet, "b", "a", POWERED_OFF);
                        scenario_run(fleet, lead_usec);
                        const RecoveryJob *second = begin(fleet, "c", "a", POWERED_OFF);
                        scenario_run(fleet, SECONDS(50));
                        assert_int_equal(first->state, RECOVERY_JOB_DONE);
                        assert_int_equal(second->state, RECOVERY_JOB_DONE);
                        assert_each_started_once(fleet);
                }
}

TEST(a_recovery_whose_agent_dies_goes_on_when_it_is_run_again) {
        FLEET(3);

        start_many(fleet);
        cut_power(fleet, "a");
        run_until(fleet, begin(fleet, "b", "a", POWERED_OFF), RECOVERY_JOB_STARTING);
        scenario_run(fleet, SECONDS(3));
        test_daemon_kill(HOST("b"));
        scenario_run(fleet, SECONDS(5));
        assert_in_range(scenario_count(fleet, "b") + scenario_count(fleet, "c"), 1, 8);

        test_daemon_start(HOST("b"));
        scenario_run(fleet, SECONDS(5));
        assert_int_equal(recover(fleet, POWERED_OFF)->state, RECOVERY_JOB_DONE);
        assert_each_started_once(fleet);
}

TEST(a_host_that_comes_back_meanwhile_stops_the_recovery_and_keeps_the_rest) {
        FLEET(3);

        start_many(fleet);
        LIST_FOREACH(const TestVm, vm, fleet->vms)
                scenario_set_autostart(fleet, vm->name);
        cut_power(fleet, "a");

        const RecoveryJob *job = begin(fleet, "b", "a", POWERED_OFF);
        run_until(fleet, job, RECOVERY_JOB_STARTING);
        scenario_run(fleet, SECONDS(3));
        test_power_on(HOST("a"));
        scenario_run(fleet, MINUTES(1));

        assert_failed(job, "reaches the agent of a");
        assert_in_range(scenario_count(fleet, "a"), 1, 8);
        assert_int_equal(
                scenario_count(fleet, "a") + scenario_count(fleet, "b") + scenario_count(fleet, "c"), 9);
}

TEST(a_move_whose_two_ends_died_does_not_start_the_vm_again) {
        FLEET(3);

        scenario_configure(fleet, NULL, "VM.Mechanisms=restart");
        scenario_ask(fleet, "a", REQUEST_MOVE, "web", "c", (RequestOptions){ 0 });
        while (domain_on(fleet, "c", "web")->state != COPY_ARRIVING)
                scenario_run(fleet, 100 * USEC_PER_MSEC);
        set_cut(fleet, "a", "c", true);
        scenario_run(fleet, SECONDS(4));
        test_power_cut(HOST("c"));
        cut_power(fleet, "a");
        assert_fate(recover_on(fleet, "b", "a c", POWERED_OFF), "web", "started", "");
        assert_true(domain_on(fleet, "b", "web")->definition.autostart);

        set_cut(fleet, "a", "b", true);
        set_cut(fleet, "c", "b", true);
        set_cut(fleet, "a", "c", false);
        test_power_on(HOST("a"));
        test_power_on(HOST("c"));
        scenario_run(fleet, MINUTES(5));
        assert_int_equal(scenario_count(fleet, "a") + scenario_count(fleet, "c"), 0);
}

TEST(a_vm_that_has_come_home_is_not_put_aside_for_a_write_that_failed) {
        FLEET(3);

        cut_power(fleet, "a");
        (void) recover(fleet, FENCED);
        test_power_on(HOST("a"));
        while (domain_on(fleet, "a", "web")->definition.exists)
                scenario_run(fleet, USEC_PER_MSEC / 2);
        HOST("a")->disk_full = true;
        scenario_run(fleet, SECONDS(2));
        HOST("a")->disk_full = false;
        scenario_run(fleet, SECONDS(10));

        scenario_ask(fleet, running_on(fleet, "web"), REQUEST_MOVE, "web", "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        scenario_shut_off(fleet, "web", false);
        isolate_a(fleet);
        scenario_restart_agent(fleet, "a");
        scenario_run(fleet, MINUTES(1));
        assert_true(domain_on(fleet, "a", "web")->definition.exists);
}

TEST(a_host_that_could_not_store_what_it_learned_waits_for_its_peers_again) {
        FLEET(3);

        cut_power(fleet, "a");
        (void) recover(fleet, FENCED);
        HOST("a")->disk_full = true;
        test_power_on(HOST("a"));
        scenario_run(fleet, SECONDS(2));
        assert_true(HOST("a")->agent->status.cleared);

        isolate_a(fleet);
        scenario_restart_agent(fleet, "a");
        scenario_run(fleet, MINUTES(1));
        assert_false(test_hook_allows(domain_on(fleet, "a", "web")));
}

TEST(a_false_powered_off_sounds_the_alarm_once_the_hosts_can_talk) {
        FLEET(3);

        scenario_vm(fleet, "web")->may_run_twice = true;
        isolate_a(fleet);
        assert_fate(recover(fleet, POWERED_OFF), "web", "started", "");
        set_cut(fleet, "a", "b", false);
        set_cut(fleet, "a", "c", false);
        scenario_run(fleet, SECONDS(10));
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                assert_int_equal(duplicates_check(host->agent, "web", NULL), REFUSAL_DUPLICATE);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(silence_is_not_enough),
                cmocka_unit_test(a_host_whose_agent_any_peer_reaches_is_not_fenced),
                cmocka_unit_test(nor_one_whose_libvirt_any_peer_reaches),
                cmocka_unit_test(a_failed_fence_starts_nothing),
                cmocka_unit_test(a_second_silent_host_must_be_named_too),
                cmocka_unit_test(a_host_that_has_booted_takes_part_only_once_it_is_cleared),
                cmocka_unit_test(only_a_peer_can_be_named),
                cmocka_unit_test(a_host_with_an_older_list_sends_the_operator_to_one_with_the_later),
                cmocka_unit_test(a_dry_run_fences_and_starts_nothing),
                cmocka_unit_test(a_vm_keeps_its_definition_and_its_autostart_and_a_transient_one_stays_so),
                cmocka_unit_test(the_highest_priority_gets_the_room),
                cmocka_unit_test(rules_hold_among_the_recovered_vms_and_with_those_of_the_living),
                cmocka_unit_test(what_cannot_be_recovered_is_named_and_the_rest_goes_on),
                cmocka_unit_test(a_failed_start_is_named_rather_than_the_rule_that_excludes_another_host),
                cmocka_unit_test(it_waits_for_the_storage_to_drop_the_dead_hosts_lock),
                cmocka_unit_test(a_disk_that_stays_locked_blocks_only_its_vm_which_stays_the_dead_hosts),
                cmocka_unit_test(a_host_that_comes_back_while_a_disk_is_locked_keeps_the_vm),
                cmocka_unit_test(a_shut_off_vm_is_defined_only_on_request_and_stays_off),
                cmocka_unit_test(a_host_that_was_not_strict_gets_a_warning),
                cmocka_unit_test(a_definition_that_a_migration_has_left_behind_does_not_hold_the_vm),
                cmocka_unit_test(a_vm_that_had_left_and_was_shut_down_since_is_not_started),
                cmocka_unit_test(nor_one_that_left_just_before_its_host_died),
                cmocka_unit_test(a_host_that_boots_during_its_fence_is_said_to_be_off_again),
                cmocka_unit_test(two_recoveries_at_once_start_each_vm_once),
                cmocka_unit_test(a_recovery_does_not_call_a_vm_blocked_that_another_is_taking),
                cmocka_unit_test(a_recovery_whose_agent_dies_goes_on_when_it_is_run_again),
                cmocka_unit_test(a_host_that_comes_back_meanwhile_stops_the_recovery_and_keeps_the_rest),
                cmocka_unit_test(a_move_whose_two_ends_died_does_not_start_the_vm_again),
                cmocka_unit_test(a_vm_that_has_come_home_is_not_put_aside_for_a_write_that_failed),
                cmocka_unit_test(a_host_that_could_not_store_what_it_learned_waits_for_its_peers_again),
                cmocka_unit_test(a_false_powered_off_sounds_the_alarm_once_the_hosts_can_talk),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
