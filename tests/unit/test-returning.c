/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A host that returns after its VMs were recovered on others, and the strict guard at a boot. Host "a" is
 * the one that dies. The tests write the ledger themselves, so that they can give a host any record. */

#include "base/alloc.h"
#include "policy/host/duplicates.h"
#include "policy/host/ownership.h"
#include "policy/move/guard.h"
#include "policy/records/roster.h"
#include "policy/recovery/clearance.h"
#include "policy/recovery/ledger.h"
#include "policy/recovery/returning.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/hook.h"
#include "tests/fleet/power.h"
#include "tests/unit/drains.h"

#define STRICT STILL "; Integration.GuardDuplicates=strict"

#define HOST(name) scenario_host(fleet, name)

static TestDomain *domain_on(const TestFleet *fleet, const char *host, const char *vm) {
        return test_domain(HOST(host), scenario_vm(fleet, vm));
}

static bool runs_on(const TestFleet *fleet, const char *host, const char *vm) {
        return domain_on(fleet, host, vm)->executing;
}

static void start_with_autostart(TestFleet *fleet, const char *host, const char *vm) {
        scenario_start(fleet, host, vm, 1, 1);
        scenario_set_autostart(fleet, vm);
}

/* Each letter of `hosts` names one. */
static void cut_power(TestFleet *fleet, const char *hosts) {
        scenario_run(fleet, SECONDS(1));
        for (; *hosts; hosts++)
                test_power_cut(HOST(((char[]){ *hosts, 0 })));
        scenario_run(fleet, MINUTES(1));
}

static void boot(TestFleet *fleet, const char *hosts, usec_t span_usec) {
        for (; *hosts; hosts++)
                test_power_on(HOST(((char[]){ *hosts, 0 })));
        scenario_run(fleet, span_usec);
}

/* Gives each agent that is up, but a's, the record that b has taken the VM from a. */
static void record(TestFleet *fleet, const char *vm, RecoveryState state) {
        LIST_FOREACH(TestHost, host, fleet->hosts) {
                _cleanup_record_ LedgerMessage *message = record_new(&ledger_message_schema);

                /* A target settles its own claims, so it is given none. */
                if (host->index == 0 || (host->index == 1 && state == RECOVERY_CLAIMED))
                        continue;

                Recovery *recovery = record_new(&recovery_schema);
                *recovery = (Recovery){ g_str_hash(vm), xstrdup(vm), xstrdup(vm),    xstrdup("a"),
                                        xstrdup("b"),   state,       fleet->now_usec };
                list_append(&message->recoveries, recovery);
                test_daemon_tell(
                        host,
                        (Event){ EVENT_MESSAGE, .peer = host->index == 1 ? "c" : "b", .record = message });
        }
        scenario_run(fleet, SECONDS(1));
}

static void recover(TestFleet *fleet, const char *vm) {
        TestDomain *domain = domain_on(fleet, "b", vm);

        domain->definition = domain_on(fleet, "a", vm)->definition;
        test_domain_boot(domain);
        record(fleet, vm, RECOVERY_DONE);
}

static void assert_put_aside(const TestFleet *fleet, const char *vm) {
        const TestDomain *domain = domain_on(fleet, "a", vm);

        assert_false(test_domain_is_active(domain) || domain->definition.exists || domain->recovered_mark);
        assert_true(domain->put_aside.exists);
}

/* Returns what a's status says of its first record, or "". */
static const char *shown(const TestFleet *fleet) {
        static Error text;
        _cleanup_list_ GPtrArray *records = returning_list(HOST("a")->agent);
        _cleanup_free_ char *detail =
                records ? returning_describe(HOST("a")->agent, records->pdata[0]) : NULL;

        error_format(&text, "%s", strempty(detail));
        return text.message;
}

/* a has run web and db with autostart, and is dead. */
static TestFleet *fleet_with_dead_host(const char *settings) {
        TestFleet *fleet = scenario_new(3, settings);

        start_with_autostart(fleet, "a", "web");
        start_with_autostart(fleet, "a", "db");
        cut_power(fleet, "a");
        return fleet;
}

#define SCENARIO_WITH_DEAD_HOST(settings) \
        _cleanup_(test_fleet_freep) TestFleet *fleet = fleet_with_dead_host(settings)

/* --- The strict guard --- */

TEST(a_strict_host_starts_only_the_vms_that_are_still_its_own) {
        SCENARIO_WITH_DEAD_HOST(STRICT);

        recover(fleet, "web");
        test_power_on_without_agent(HOST("a"));
        scenario_run(fleet, MINUTES(5));
        assert_false(runs_on(fleet, "a", "web") || runs_on(fleet, "a", "db"));

        test_daemon_start(HOST("a"));
        scenario_run(fleet, SECONDS(2));
        assert_true(runs_on(fleet, "a", "db") && runs_on(fleet, "b", "web"));
        assert_put_aside(fleet, "web");
        assert_contains(shown(fleet), "web was recovered on b. Its old definition is put aside");

        scenario_run(fleet, 8 * USEC_PER_DAY);
        assert_string_equal(shown(fleet), "");
}

TEST(a_record_is_closed_although_its_host_is_now_listed_by_another_name) {
        SCENARIO(2, STRICT);

        scenario_run(fleet, MINUTES(1));
        test_daemon_tell(HOST("b"), (Event){ EVENT_OWN_NAMES, "x.example x" });
        for (RecoveryState told = RECOVERY_DONE; told <= RECOVERY_CLOSED; told++) {
                _cleanup_record_ LedgerMessage *message = record_new(&ledger_message_schema);
                Recovery *recovery = record_new(&recovery_schema);

                *recovery = (Recovery){ 1,
                                        xstrdup("web"),
                                        xstrdup("web"),
                                        xstrdup(told == RECOVERY_DONE ? "x.example" : "x"),
                                        xstrdup("a"),
                                        told,
                                        fleet->now_usec };
                list_append(&message->recoveries, recovery);
                test_daemon_tell(HOST("b"), (Event){ EVENT_MESSAGE, .peer = "a", .record = message });
                assert_int_equal(ledger_find(scenario_agent(fleet, "b"), 1)->state, told);
        }
}

TEST(a_restart_of_the_agent_at_any_moment_of_the_return_changes_nothing) {
        for (usec_t usec = 0; usec < 12 * USEC_PER_MSEC; usec += USEC_PER_MSEC / 2) {
                SCENARIO_WITH_DEAD_HOST(STRICT);

                recover(fleet, "web");
                boot(fleet, "a", usec);
                test_daemon_kill(HOST("a"));
                assert_false(test_hook_allows(domain_on(fleet, "a", "web")) &&
                             domain_on(fleet, "a", "web")->definition.exists);
                test_daemon_start(HOST("a"));
                scenario_run(fleet, SECONDS(30));
                assert_true(runs_on(fleet, "a", "db"));
                assert_put_aside(fleet, "web");
        }
}

TEST(one_peer_that_stayed_up_is_enough_even_if_the_target_is_down) {
        SCENARIO_WITH_DEAD_HOST(STRICT);

        recover(fleet, "web");
        test_daemon_kill(HOST("b"));
        boot(fleet, "a", SECONDS(2));
        assert_true(runs_on(fleet, "a", "db"));
        assert_put_aside(fleet, "web");
}

TEST(a_peer_that_was_dead_too_cannot_clear_a_host) {
        SCENARIO_WITH_DEAD_HOST(STRICT);

        cut_power(fleet, "c");
        recover(fleet, "web");
        test_daemon_kill(HOST("b"));
        boot(fleet, "ca", HOURS(1));
        assert_false(runs_on(fleet, "a", "db"));

        _cleanup_free_ char *missing = clearance_missing_peers(HOST("a")->agent);
        assert_string_equal(missing, "b");

        test_daemon_start(HOST("b"));
        scenario_run(fleet, SECONDS(2));
        assert_true(runs_on(fleet, "a", "db"));
        assert_put_aside(fleet, "web");
}

TEST(a_fleet_that_boots_at_once_starts_its_vms_when_the_last_host_is_up) {
        SCENARIO(3, STRICT);

        start_with_autostart(fleet, "a", "web");
        start_with_autostart(fleet, "b", "db");
        cut_power(fleet, "abc");
        boot(fleet, "ab", MINUTES(10));
        assert_int_equal(scenario_busy_hosts(fleet), 0);

        boot(fleet, "c", SECONDS(2));
        assert_true(runs_on(fleet, "a", "web") && runs_on(fleet, "b", "db"));
}

TEST(with_no_peer_the_vms_wait_for_the_operator_who_clears_only_that_host_and_boot) {
        SCENARIO(3, STRICT);

        start_with_autostart(fleet, "a", "web");
        start_with_autostart(fleet, "b", "db");
        cut_power(fleet, "abc");
        boot(fleet, "a", HOURS(1));
        assert_false(runs_on(fleet, "a", "web"));

        test_hook_clear(HOST("a"));
        boot(fleet, "b", MINUTES(1));
        assert_true(runs_on(fleet, "a", "web"));
        assert_false(runs_on(fleet, "b", "db"));

        /* b has been up since a was cleared, so it would have seen a recovery. */
        cut_power(fleet, "a");
        boot(fleet, "a", MINUTES(1));
        assert_true(runs_on(fleet, "a", "web"));

        cut_power(fleet, "ab");
        boot(fleet, "ab", MINUTES(1));
        assert_false(runs_on(fleet, "a", "web"));
}

TEST(a_ledger_that_is_lost_on_the_way_is_asked_for_again) {
        SCENARIO_WITH_DEAD_HOST(STRICT);

        HOST("b")->mute = HOST("c")->mute = true;
        boot(fleet, "a", MINUTES(1));
        assert_false(runs_on(fleet, "a", "db"));

        HOST("c")->mute = false;
        scenario_run(fleet, SECONDS(6));
        assert_true(runs_on(fleet, "a", "db"));
}

TEST(a_peer_whose_store_is_broken_clears_nobody) {
        SCENARIO_WITH_DEAD_HOST(STRICT);

        test_daemon_kill(HOST("b"));
        test_daemon_tell(HOST("c"), (Event){ EVENT_STORE_BROKEN, "It is malformed." });
        boot(fleet, "a", MINUTES(1));
        assert_false(runs_on(fleet, "a", "db"));
}

TEST(a_peer_of_the_first_release_counts_as_heard_and_a_host_without_peers_waits_for_none) {
        SCENARIO(2, STRICT);
        _cleanup_record_ Summary *summary = record_new(&summary_schema);

        start_with_autostart(fleet, "a", "web");
        cut_power(fleet, "ab");
        boot(fleet, "a", MINUTES(1));
        test_daemon_tell(HOST("a"), (Event){ EVENT_PEER_UP, .peer = "b" });
        test_daemon_tell(HOST("a"), (Event){ EVENT_MESSAGE, .peer = "b", .record = summary });
        scenario_run(fleet, SECONDS(1));
        assert_true(runs_on(fleet, "a", "web"));

        cut_power(fleet, "a");
        boot(fleet, "a", MINUTES(1));
        test_daemon_tell(HOST("a"), (Event){ EVENT_PEER_LIST });
        scenario_run(fleet, SECONDS(1));
        assert_false(runs_on(fleet, "a", "web"));
        test_daemon_tell(HOST("a"), (Event){ EVENT_PEER_LIST, "" });
        scenario_run(fleet, SECONDS(1));
        assert_true(runs_on(fleet, "a", "web"));
}

TEST(a_held_start_is_made_up_once_and_only_with_autostart_or_saved_memory) {
        SCENARIO(2, STRICT);

        start_with_autostart(fleet, "a", "web");
        scenario_start(fleet, "a", "plain", 1, 1);
        scenario_start(fleet, "a", "saved", 1, 1);
        scenario_shut_off(fleet, "saved", true);
        cut_power(fleet, "a");
        test_power_on_without_agent(HOST("a"));
        assert_false(test_hook_allows(domain_on(fleet, "a", "plain")) ||
                     test_hook_allows(domain_on(fleet, "a", "saved")));
        test_daemon_start(HOST("a"));
        scenario_run(fleet, SECONDS(2));
        assert_true(runs_on(fleet, "a", "web") && runs_on(fleet, "a", "saved"));
        assert_false(runs_on(fleet, "a", "plain"));

        scenario_shut_off(fleet, "web", false);
        scenario_restart_agent(fleet, "a");
        scenario_run(fleet, MINUTES(1));
        assert_false(runs_on(fleet, "a", "web"));
}

TEST(a_start_that_fails_is_tried_again_but_not_for_ever_and_holds_up_no_other) {
        SCENARIO_WITH_DEAD_HOST(STRICT);

        scenario_vm(fleet, "web")->fails_to_start = scenario_vm(fleet, "db")->fails_to_start = true;
        boot(fleet, "a", SECONDS(5));
        scenario_vm(fleet, "db")->fails_to_start = false;
        scenario_run(fleet, MINUTES(1));
        assert_true(runs_on(fleet, "a", "db"));

        scenario_vm(fleet, "web")->fails_to_start = false;
        scenario_run(fleet, MINUTES(10));
        assert_false(runs_on(fleet, "a", "web"));
}

static bool recovers_web(_unused_ const Agent *agent, const char *vm_id) {
        return streq(vm_id, "web");
}

TEST(a_recovery_starts_its_vm_on_a_host_that_is_not_cleared) {
        SCENARIO_WITH_DEAD_HOST(STRICT);

        cut_power(fleet, "b");
        test_daemon_kill(HOST("c"));
        boot(fleet, "b", MINUTES(1));
        HOST("b")->agent->is_recovering = recovers_web;
        assert_true(test_hook_allows(domain_on(fleet, "b", "web")));
        assert_false(test_hook_allows(domain_on(fleet, "b", "db")));
}

/* --- Whatever the guard is --- */

TEST(an_old_definition_is_put_aside_and_blocks_no_move_or_drain) {
        static const char *const guards[] = { STILL, STILL "; Integration.GuardDuplicates=yes", STRICT };

        for (size_t i = 0; i < ELEMENTSOF(guards); i++) {
                SCENARIO(3, guards[i]);

                scenario_start(fleet, "a", "web", 1, 1);
                cut_power(fleet, "a");
                recover(fleet, "web");
                boot(fleet, "a", SECONDS(2));
                assert_put_aside(fleet, "web");

                drain(fleet, "a", (RequestOptions){ .dormant_too = true });
                scenario_run(fleet, MINUTES(1));
                assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
                undrain(fleet, "a", false);
                scenario_run(fleet, MINUTES(1));
                scenario_ask(fleet, "b", REQUEST_MOVE, "web", "a", (RequestOptions){ 0 });
                scenario_run(fleet, MINUTES(1));
                assert_true(runs_on(fleet, "a", "web"));

                /* A stale copy of the record doesn't take it away again. */
                scenario_shut_off(fleet, "web", false);
                record(fleet, "web", RECOVERY_DONE);
                scenario_restart_agent(fleet, "a");
                scenario_run(fleet, MINUTES(5));
                assert_true(domain_on(fleet, "a", "web")->definition.exists);
        }
}

TEST(a_record_of_a_vm_that_the_host_never_had_is_closed_quietly) {
        SCENARIO_WITH_DEAD_HOST(STRICT);

        record(fleet, "stranger", RECOVERY_DONE);
        record(fleet, "claimed", RECOVERY_CLAIMED);
        boot(fleet, "a", SECONDS(5));
        assert_string_equal(shown(fleet), "");
        assert_int_equal(ledger_find(HOST("c")->agent, g_str_hash("stranger"))->state, RECOVERY_CLOSED);
        assert_int_equal(ledger_find(HOST("c")->agent, g_str_hash("claimed"))->state, RECOVERY_CLOSED);
}

TEST(a_claim_holds_the_vm_across_boots_until_its_target_or_the_operator_speaks) {
        SCENARIO_WITH_DEAD_HOST(STRICT);

        cut_power(fleet, "b");
        record(fleet, "web", RECOVERY_CLAIMED);
        record(fleet, "db", RECOVERY_CLAIMED);
        boot(fleet, "a", MINUTES(10));
        assert_contains(shown(fleet), "It is held here until that host says");

        scenario_configure(fleet, "a", "Integration.GuardDuplicates=no");
        cut_power(fleet, "a");
        boot(fleet, "a", MINUTES(10));
        assert_int_equal(scenario_count(fleet, "a"), 0);

        record(fleet, "web", RECOVERY_ABANDONED);
        assert_true(runs_on(fleet, "a", "web"));
        test_hook_lift(domain_on(fleet, "a", "db"));
        scenario_run(fleet, SECONDS(1));
        assert_true(runs_on(fleet, "a", "db"));
}

TEST(on_a_full_disk_the_definition_stays_and_is_held_until_there_is_room) {
        SCENARIO_WITH_DEAD_HOST(STRICT);

        recover(fleet, "web");
        HOST("a")->disk_full = true;
        boot(fleet, "a", MINUTES(1));
        assert_contains(shown(fleet), "No space left");
        assert_true(domain_on(fleet, "a", "web")->definition.exists);
        assert_false(test_hook_allows(domain_on(fleet, "a", "web")));

        HOST("a")->disk_full = false;
        scenario_run(fleet, MINUTES(6));
        assert_put_aside(fleet, "web");
}

TEST(larsd_itself_does_not_bring_back_a_recovered_vm_that_a_drain_had_saved) {
        SCENARIO(3, STILL "; VM.DrainFallback=save; VM.Pin=yes");

        scenario_start(fleet, "a", "web", 1, 1);
        drain(fleet, "a", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(5));
        assert_true(domain_on(fleet, "a", "web")->saved);
        cut_power(fleet, "a");
        recover(fleet, "web");

        HOST("b")->mute = HOST("c")->mute = true;
        boot(fleet, "a", SECONDS(1));
        undrain(fleet, "a", false);
        scenario_run(fleet, SECONDS(3));
        HOST("b")->mute = HOST("c")->mute = false;
        scenario_restart_agent(fleet, "c");
        scenario_run(fleet, MINUTES(1));
        assert_put_aside(fleet, "web");
}

TEST(a_move_that_the_death_cut_short_ends_and_starts_nothing) {
        static const char *const settings[] = { STRICT "; VM.Mechanisms=live",
                                                STRICT "; VM.Mechanisms=restart",
                                                STRICT
                                                "; VM.Mechanisms=suspend; Migration.SaveDirectory=/save" };

        for (size_t i = 0; i < ELEMENTSOF(settings); i++)
                for (usec_t usec = 0; usec < SECONDS(8); usec += 230 * USEC_PER_MSEC) {
                        SCENARIO(3, settings[i]);

                        start_with_autostart(fleet, "a", "web");
                        scenario_run(fleet, MINUTES(1));
                        scenario_ask(fleet, "a", REQUEST_MOVE, "web", "c", (RequestOptions){ 0 });
                        scenario_run(fleet, usec);
                        test_power_cut(HOST("a"));
                        scenario_run(fleet, MINUTES(5));
                        if (test_domain_is_active(domain_on(fleet, "c", "web")))
                                continue;

                        recover(fleet, "web");
                        boot(fleet, "a", MINUTES(5));
                        assert_true(runs_on(fleet, "b", "web"));
                        assert_put_aside(fleet, "web");
                        assert_null(agent_open_move(HOST("a")->agent, "web"));
                        assert_null(agent_open_move(HOST("c")->agent, "web"));
                }
}

/* --- A host that was never dead --- */

static RosterEntry *running_web(void) {
        RosterEntry *entry = record_new(&roster_entry_schema);

        *entry = (RosterEntry){ xstrdup("web"), xstrdup("web"), .running = true, .state = ROSTER_RUNNING };
        return entry;
}

static void tell_roster(TestFleet *fleet, bool has_web) {
        _cleanup_record_ Roster *roster = record_new(&roster_schema);

        if (has_web)
                list_append(&roster->entries, running_web());
        test_daemon_tell(HOST("a"), (Event){ EVENT_MESSAGE, .peer = "b", .record = roster });
}

/* The model forbids a second copy that runs, so b only says that it has one. */
static TestFleet *fleet_with_two_copies(void) {
        TestFleet *fleet = scenario_new(3, STRICT);
        _cleanup_record_ RosterEntry *entry = running_web();

        start_with_autostart(fleet, "a", "web");
        scenario_run(fleet, MINUTES(1));
        test_daemon_tell(HOST("a"), (Event){ EVENT_ROSTER_ENTRY, "web", .record = entry });
        tell_roster(fleet, true);
        record(fleet, "web", RECOVERY_DONE);
        for (int i = 0; i < 60; i++) {
                scenario_run(fleet, SECONDS(1));
                test_daemon_tell(HOST("a"), (Event){ EVENT_PEER_HEARD, .peer = "b" });
        }
        return fleet;
}

TEST(a_copy_that_still_runs_raises_the_alarm_and_is_put_aside_once_it_is_destroyed) {
        _cleanup_(test_fleet_freep) TestFleet *fleet = fleet_with_two_copies();

        assert_true(runs_on(fleet, "a", "web"));
        assert_int_equal(duplicates_check(HOST("a")->agent, "web", NULL), REFUSAL_DUPLICATE);
        assert_contains(shown(fleet), "is active here too");

        scenario_shut_off(fleet, "web", false);
        scenario_run(fleet, SECONDS(2));
        assert_put_aside(fleet, "web");
}

TEST(the_host_keeps_a_copy_that_is_the_only_one_left_but_not_because_the_target_is_silent) {
        _cleanup_(test_fleet_freep) TestFleet *fleet = fleet_with_two_copies();

        test_daemon_kill(HOST("b"));
        scenario_run(fleet, MINUTES(5));
        scenario_refused(fleet, "web", "c", "was recovered on b");

        test_daemon_start(HOST("b"));
        tell_roster(fleet, false);
        scenario_run(fleet, MINUTES(1));
        assert_contains(shown(fleet), "this host keeps it");
        assert_null(ownership_recovery(HOST("a")->agent, "web"));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_strict_host_starts_only_the_vms_that_are_still_its_own),
                cmocka_unit_test(a_record_is_closed_although_its_host_is_now_listed_by_another_name),
                cmocka_unit_test(a_restart_of_the_agent_at_any_moment_of_the_return_changes_nothing),
                cmocka_unit_test(one_peer_that_stayed_up_is_enough_even_if_the_target_is_down),
                cmocka_unit_test(a_peer_that_was_dead_too_cannot_clear_a_host),
                cmocka_unit_test(a_fleet_that_boots_at_once_starts_its_vms_when_the_last_host_is_up),
                cmocka_unit_test(
                        with_no_peer_the_vms_wait_for_the_operator_who_clears_only_that_host_and_boot),
                cmocka_unit_test(a_ledger_that_is_lost_on_the_way_is_asked_for_again),
                cmocka_unit_test(a_peer_whose_store_is_broken_clears_nobody),
                cmocka_unit_test(
                        a_peer_of_the_first_release_counts_as_heard_and_a_host_without_peers_waits_for_none),
                cmocka_unit_test(a_held_start_is_made_up_once_and_only_with_autostart_or_saved_memory),
                cmocka_unit_test(a_start_that_fails_is_tried_again_but_not_for_ever_and_holds_up_no_other),
                cmocka_unit_test(a_recovery_starts_its_vm_on_a_host_that_is_not_cleared),
                cmocka_unit_test(an_old_definition_is_put_aside_and_blocks_no_move_or_drain),
                cmocka_unit_test(a_record_of_a_vm_that_the_host_never_had_is_closed_quietly),
                cmocka_unit_test(a_claim_holds_the_vm_across_boots_until_its_target_or_the_operator_speaks),
                cmocka_unit_test(on_a_full_disk_the_definition_stays_and_is_held_until_there_is_room),
                cmocka_unit_test(larsd_itself_does_not_bring_back_a_recovered_vm_that_a_drain_had_saved),
                cmocka_unit_test(a_move_that_the_death_cut_short_ends_and_starts_nothing),
                cmocka_unit_test(
                        a_copy_that_still_runs_raises_the_alarm_and_is_put_aside_once_it_is_destroyed),
                cmocka_unit_test(
                        the_host_keeps_a_copy_that_is_the_only_one_left_but_not_because_the_target_is_silent),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
