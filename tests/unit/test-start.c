/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* "larsctl start": which host a shut-off or saved VM runs on, and what becomes of it after a fault. The
 * fleet itself fails a test if a guest runs twice, on stale memory or disks, or without room. */

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/move/guard.h"
#include "policy/reasons/start.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/hook.h"
#include "tests/fleet/local-disk.h"
#include "tests/unit/drains.h"

#define SAVING STILL "; Migration.SaveDirectory=/images"

/* Leaves a VM shut off or saved on "a", which is then empty, so that any busy host is a better one. */
static TestVm *dormant(TestFleet *fleet, const char *name, uint64_t gib, bool saved) {
        TestVm *vm = scenario_start(fleet, "a", name, 1, gib);

        vm->has_disks = true;
        scenario_report(fleet, vm);
        scenario_shut_off(fleet, name, saved);
        scenario_run(fleet, MINUTES(1));
        return vm;
}

static void busy(TestFleet *fleet, const char *host, const char *name, uint64_t gib) {
        scenario_start(fleet, host, name, 1, gib);
        scenario_run(fleet, MINUTES(1));
}

static uint64_t ask(TestFleet *fleet, const char *vm, const char *host) {
        return scenario_ask(fleet, "a", REQUEST_START, vm, host, (RequestOptions){ 0 });
}

static const Start *await(TestFleet *fleet, uint64_t id) {
        const Start *start = start_find(scenario_agent(fleet, "a"), id);

        for (int i = 0; i < 600 && !start_has_ended(start); i++)
                scenario_run(fleet, SECONDS(1));
        assert_true(start_has_ended(start));
        return start;
}

static bool runs(const TestVm *vm) {
        return test_vm_is_active(vm) && !test_vm_is_paused(vm);
}

static size_t count_definitions(const TestFleet *fleet, const TestVm *vm) {
        size_t count = 0;

        LIST_FOREACH(const TestHost, host, fleet->hosts)
                count += test_domain(host, vm)->definition.exists;
        return count;
}

static void assert_starts(TestFleet *fleet, const char *name, const char *wish, const char *host) {
        const Start *start = await(fleet, ask(fleet, name, wish));

        if (start->state != START_DONE)
                fail_msg("%s", start->detail);
        assert_string_equal(start->host, host);
        assert_true(runs(scenario_vm(fleet, name)));

        scenario_run(fleet, MINUTES(2));
        assert_string_equal(scenario_where(fleet, name), host);
        assert_true(runs(scenario_vm(fleet, name)));
        assert_int_equal(count_definitions(fleet, scenario_vm(fleet, name)), 1);
}

static void assert_stays_off(TestFleet *fleet, const char *name, const char *wish, const char *words) {
        const TestVm *vm = scenario_vm(fleet, name);
        bool saved = test_vm_is_saved(vm);
        uint64_t epoch = vm->epoch;
        Answer answer = { 0 };

        if (scenario_step(fleet,
                          "a",
                          &(Event){ EVENT_REQUEST,
                                    name,
                                    wish,
                                    .options = &(RequestOptions){ 0 },
                                    .request = REQUEST_START },
                          &answer) >= 0)
                error_format(&answer.error, "%s", strempty(await(fleet, answer.job_id)->detail));
        assert_contains(answer.error.message, words);

        scenario_run(fleet, MINUTES(2));
        assert_false(test_domain_is_active(test_domain(scenario_host(fleet, "a"), vm)));
        assert_true(test_domain(scenario_host(fleet, "a"), vm)->definition.exists);
        assert_int_equal(test_vm_is_saved(vm), saved);
        assert_int_equal(vm->epoch, epoch);
}

/* --- Which host --- */

TEST(among_equal_hosts_a_vm_starts_where_it_is) {
        SCENARIO(3, STILL);

        scenario_start(fleet, "c", "web", 1, 1);
        scenario_shut_off(fleet, "web", false);
        scenario_run(fleet, MINUTES(1));
        scenario_ask(fleet, "c", REQUEST_START, "web", NULL, (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(5));
        assert_true(runs(scenario_vm(fleet, "web")));
        assert_string_equal(scenario_where(fleet, "web"), "c");
        assert_int_equal(fleet->moves, 0);
}

TEST(a_shut_off_vm_starts_on_the_host_that_a_new_one_would_get_and_keeps_autostart) {
        SCENARIO(3, STILL "; Agent.Mode=advise");
        TestVm *vm = dormant(fleet, "web", 4, false);

        scenario_set_autostart(fleet, "web");
        busy(fleet, "c", "db", 8);
        assert_starts(fleet, "web", NULL, "c");
        assert_true(test_domain(scenario_host(fleet, "c"), vm)->definition.autostart);
}

TEST(a_shut_off_vm_leaves_a_host_that_is_full) {
        SCENARIO(2, STILL);

        dormant(fleet, "web", 8, false);
        busy(fleet, "a", "filler", 60);
        assert_starts(fleet, "web", NULL, "b");
}

TEST(the_room_that_autostart_keeps_is_the_vms_own) {
        SCENARIO(1, STILL);

        dormant(fleet, "web", 40, false);
        scenario_set_autostart(fleet, "web");
        busy(fleet, "a", "filler", 24);
        assert_starts(fleet, "web", NULL, "a");
}

TEST(a_saved_vm_stays_on_its_host_if_it_can_and_otherwise_takes_its_memory_along) {
        for (int maintenance = 0; maintenance <= 1; maintenance++) {
                SCENARIO(2, SAVING);
                TestVm *vm = dormant(fleet, "web", 4, true);

                busy(fleet, "b", "db", 8);
                if (maintenance)
                        drain(fleet, "a", (RequestOptions){ 0 });
                assert_starts(fleet, "web", NULL, maintenance ? "b" : "a");
                assert_false(test_vm_is_saved(vm));
        }
}

TEST(a_saved_vm_that_cant_be_loaded_or_carried_stays_saved) {
        SCENARIO(2, STILL);

        dormant(fleet, "web", 8, true);
        assert_stays_off(fleet, "web", "b", "SaveDirectory=");
        scenario_configure(fleet, NULL, SAVING);
        busy(fleet, "a", "filler", 60);
        assert_stays_off(fleet, "web", NULL, "has to be loaded on a first");
}

TEST(local_disks_are_copied_only_if_the_vm_cant_run_beside_them) {
        for (int full = 0; full <= 1; full++) {
                SCENARIO(2, STILL "; VM web.CopyDisks=yes");
                TestVm *vm = scenario_start(fleet, "a", "web", 1, 8);

                test_disk_create(test_domain(scenario_host(fleet, "a"), vm));
                scenario_shut_off(fleet, "web", false);
                busy(fleet, "b", "db", 8);
                if (full)
                        busy(fleet, "a", "filler", 60);
                assert_starts(fleet, "web", NULL, full ? "b" : "a");
        }
}

TEST(rules_choose_the_host) {
        static const struct {
                const char *rule, *host;
        } cases[] = {
                { "VM.Priority=0", "b" },          { "VM web.Hosts=c", "c" },
                { "VM web.Pin=yes", "a" },         { "VM [wd]*.KeepApart=g", "c" },
                { "VM [wd]*.PreferApart=g", "c" }, { "VM [wm]*.KeepWith=g", "c" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *settings =
                        xasprintf(STILL "; Policy.Placement=nilas; %s", cases[i].rule);
                SCENARIO(3, settings);

                dormant(fleet, "web", 1, false);
                busy(fleet, "b", "db", 32);
                busy(fleet, "c", "mail", 8);
                assert_starts(fleet, "web", NULL, cases[i].host);
        }
}

TEST(a_vm_that_only_passes_through_its_host_drives_no_other_away) {
        SCENARIO(3, STILL "; VM dns-*.KeepApart=dns");

        dormant(fleet, "dns-1", 16, false);
        busy(fleet, "a", "dns-2", 1);
        assert_starts(fleet, "dns-1", NULL, "b");
        assert_int_equal(scenario_vm(fleet, "dns-2")->moves, 0);
}

TEST(a_named_host_is_the_only_one_and_rules_bind_it) {
        SCENARIO(3, STILL "; VM web.Hosts=b c");

        dormant(fleet, "web", 1, false);
        busy(fleet, "b", "db", 8);
        assert_stays_off(fleet, "web", "a", "Hosts=b c");
        assert_stays_off(fleet, "web", "z", "z is not a peer");
        assert_starts(fleet, "web", "c", "c");
}

TEST(a_vm_that_no_host_can_run_is_not_touched_and_each_host_says_why) {
        SCENARIO(3, STILL "; VM web.Hosts=a b");

        dormant(fleet, "web", 8, false);
        busy(fleet, "a", "filler", 60);
        drain(fleet, "b", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_stays_off(
                fleet,
                "web",
                NULL,
                "[a] It has room for only 15 vCPUs and 4G. [b] It is in maintenance. [c] The VM has "
                "Hosts=a b");
        assert_false(scenario_host(fleet, "a")->tasks & 1U << TASK_START_PAUSED);
}

TEST(a_host_that_fails_the_preflight_or_has_an_older_qemu_is_passed_over) {
        SCENARIO(4, STILL "; VM web.Hosts=b c d");
        TestVm *vm = dormant(fleet, "web", 1, false);

        busy(fleet, "b", "db", 32);
        busy(fleet, "c", "mail", 16);
        scenario_host(fleet, "c")->older_qemu = true;
        test_domain(scenario_host(fleet, "b"), vm)->definition.exists = true;
        assert_string_equal(await(fleet, ask(fleet, "web", NULL))->host, "d");
}

TEST(an_older_qemu_is_the_last_resort) {
        SCENARIO(2, STILL "; VM web.Hosts=b");

        dormant(fleet, "web", 1, false);
        scenario_host(fleet, "b")->older_qemu = true;
        assert_starts(fleet, "web", NULL, "b");
}

TEST(a_dry_run_names_the_host_and_starts_nothing) {
        SCENARIO(2, STILL);

        dormant(fleet, "web", 1, false);
        busy(fleet, "b", "db", 8);
        const Start *start = await(
                fleet,
                scenario_ask(fleet, "a", REQUEST_START, "web", NULL, (RequestOptions){ .dry_run = true }));
        assert_int_equal(start->state, START_POSSIBLE);
        assert_string_equal(start->host, "b");
        assert_false(scenario_host(fleet, "a")->tasks & 1U << TASK_START_PAUSED);
}

TEST(starts_at_once_share_the_room_and_a_repeated_one_is_the_same) {
        SCENARIO(3, STILL);
        const char *names[] = { "w", "x", "y", "z" };
        uint64_t ids[ELEMENTSOF(names)];

        for (size_t i = 0; i < ELEMENTSOF(names); i++)
                dormant(fleet, names[i], 40, false);
        for (size_t i = 0; i < ELEMENTSOF(names); i++)
                ids[i] = ask(fleet, names[i], NULL);
        assert_int_equal(ask(fleet, "w", NULL), ids[0]);

        assert_int_equal(await(fleet, ids[3])->state, START_FAILED);
        scenario_run(fleet, MINUTES(2));
        for (size_t i = 0; i < 3; i++)
                assert_true(runs(scenario_vm(fleet, names[i])));
        assert_int_equal(scenario_busy_hosts(fleet), 3);
}

/* --- Other actors, and faults --- */

TEST(a_vm_that_is_active_on_a_peer_is_not_started_again) {
        SCENARIO(2, STILL);
        TestVm *vm = scenario_start(fleet, "b", "web", 1, 1);
        _cleanup_record_ RosterEntry *entry = record_new(&roster_entry_schema);

        test_domain(scenario_host(fleet, "a"), vm)->definition.exists = true;
        dormant(fleet, "other", 1, false);
        *entry = (RosterEntry){ xstrdup("web"), xstrdup("web"), true, .state = ROSTER_RUNNING };
        scenario_step(fleet, "a", &(Event){ EVENT_MESSAGE, .peer = "b", .record = entry }, NULL);
        assert_stays_off(fleet, "web", NULL, "It is active on b");
}

TEST(the_guard_against_a_second_writer_holds_for_a_start) {
        SCENARIO(2, STILL "; Integration.GuardDuplicates=yes");
        char web[] = "web", other[] = "other", disk[] = "/shared/web.raw";
        RosterEntry writer = { other, other, true, .disks = disk };
        g_autoptr(GArray) peer_vms = g_array_new(false, false, sizeof(PeerVm));
        VmStart start = { &(VmInfo){ web, web }, writer.disks };
        Error why;

        dormant(fleet, "web", 1, false);
        g_array_append_vals(peer_vms, &(PeerVm){ "b", &writer }, 1);
        ask(fleet, "web", "a");
        while (!annotations_being_started(scenario_agent(fleet, "a"), "web"))
                scenario_run(fleet, USEC_PER_MSEC);
        assert_int_equal(guard_judge(scenario_agent(fleet, "a"), fleet->now_usec, &start, peer_vms, &why),
                         REFUSAL_DUPLICATE);
}

TEST(after_a_transfer_that_fails_the_vm_runs_on_the_next_host) {
        SCENARIO(2, STILL);

        dormant(fleet, "web", 1, false)->stalls = true;
        busy(fleet, "b", "db", 8);
        assert_starts(fleet, "web", NULL, "a");
}

TEST(after_a_transfer_to_the_only_host_fails_the_vm_is_off_again) {
        SCENARIO(2, STILL);

        dormant(fleet, "web", 1, false)->stalls = true;
        assert_stays_off(fleet, "web", "b", "It can't run there.");
}

TEST(cancelling_the_move_ends_the_start) {
        SCENARIO(2, STILL);
        TestVm *vm = dormant(fleet, "web", 16, false);

        busy(fleet, "b", "db", 8);
        uint64_t id = ask(fleet, "web", NULL);
        scenario_run(fleet, SECONDS(3));
        scenario_ask(fleet, "a", REQUEST_CANCEL, "web", NULL, (RequestOptions){ 0 });
        assert_contains(await(fleet, id)->detail, "cancelled");
        scenario_run(fleet, MINUTES(1));
        assert_false(test_vm_is_active(vm));
}

TEST(a_drain_of_dormant_vms_leaves_one_that_is_being_started_to_run) {
        for (usec_t usec = USEC_PER_MSEC; usec < SECONDS(8); usec *= 2) {
                SCENARIO(2, STILL);
                TestVm *vm = dormant(fleet, "web", 4, false);

                uint64_t id = ask(fleet, "web", "b");
                scenario_run(fleet, usec);
                drain(fleet, "a", (RequestOptions){ .dormant_too = true });
                bool done = await(fleet, id)->state == START_DONE;
                scenario_run(fleet, MINUTES(2));
                assert_int_equal(runs(vm), done);
                assert_true(done || usec < 100 * USEC_PER_MSEC);
                assert_string_equal(scenario_where(fleet, "web"), "b");
                assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
        }
}

/* The first steps take a millisecond each, and the transfer seconds. */
#define FOR_EACH_MOMENT(usec) \
        for (usec_t usec = 0; (usec) < SECONDS(12); (usec) += MAX((usec) / 12, USEC_PER_MSEC))

TEST(virsh_start_or_resume_at_any_moment_leaves_one_copy_running) {
        for (int away = 0; away <= 1; away++)
                FOR_EACH_MOMENT(usec) {
                        SCENARIO(2, STILL);
                        TestVm *vm = dormant(fleet, "web", 4, false);
                        TestDomain *domain = test_domain(scenario_host(fleet, "a"), vm);

                        uint64_t id = ask(fleet, "web", away ? "b" : "a");
                        scenario_run(fleet, usec);
                        if (test_domain_is_steady(domain) && !domain->executing)
                                scenario_set_paused(fleet, "web", false);
                        else if (!test_domain_is_active(domain) && domain->definition.exists &&
                                 test_hook_allows(domain))
                                test_domain_boot(domain);

                        const Start *start = await(fleet, id);
                        assert_int_equal(start->state, START_DONE);
                        assert_string_equal(start->host, scenario_where(fleet, "web"));
                        scenario_run(fleet, MINUTES(2));
                        assert_true(runs(vm));
                        assert_int_equal(count_definitions(fleet, vm), 1);
                }
}

/* Returns whether it runs. If not, it is as it was. */
static bool assert_running_or_as_before(const TestFleet *fleet, const TestVm *vm, bool saved) {
        assert_int_equal(count_definitions(fleet, vm), 1);
        assert_true(test_domain(test_vm_host(vm), vm)->definition.autostart);
        if (runs(vm))
                return true;

        assert_false(test_vm_is_active(vm));
        assert_string_equal(test_vm_host(vm)->name, "a");
        assert_int_equal(test_vm_is_saved(vm), saved);
        return false;
}

static bool start_and_kill_agent(bool saved, const char *target, const char *victim, usec_t usec) {
        SCENARIO(2, SAVING);
        TestVm *vm = dormant(fleet, "web", 2, saved);

        scenario_set_autostart(fleet, "web");
        ask(fleet, "web", target);
        scenario_run(fleet, usec);
        test_daemon_kill(scenario_host(fleet, victim));
        test_daemon_start_after(scenario_host(fleet, victim), SECONDS(8));
        scenario_run(fleet, MINUTES(5));
        return assert_running_or_as_before(fleet, vm, saved);
}

TEST(an_agent_that_dies_at_any_moment_leaves_the_vm_running_once_or_as_it_was) {
        static const char *const cases[][2] = { { "a", "a" }, { "b", "a" }, { "b", "b" } };

        for (int saved = 0; saved <= 1; saved++)
                for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                        unsigned outcomes[2] = { 0 };

                        FOR_EACH_MOMENT(usec)
                        outcomes[start_and_kill_agent(saved, cases[i][0], cases[i][1], usec)]++;
                        assert_true(outcomes[false] > 0 && outcomes[true] > 0);
                }
}

/* Messages are lost, late and repeated, tasks fail, and agents crash between any two actions. */
TEST(random_faults_leave_the_vm_running_once_or_as_it_was) {
        unsigned outcomes[2] = { 0 };

        for (uint64_t seed = 1; seed <= 300; seed++) {
                SCENARIO(3, SAVING);
                TestVm *vm = dormant(fleet, "web", 1, seed % 2);

                scenario_set_autostart(fleet, "web");
                busy(fleet, "b", "db", 8);
                ask(fleet, "web", seed % 3 == 0 ? "c" : NULL);
                fleet->random = (Random){ seed };
                fleet->random_delays = true;
                fleet->fault_rate = 3;
                scenario_run(fleet, MINUTES(2));
                fleet->fault_rate = 0;
                scenario_run(fleet, MINUTES(20));
                outcomes[assert_running_or_as_before(fleet, vm, seed % 2)]++;
        }
        assert_true(outcomes[false] > 0 && outcomes[true] > outcomes[false]);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(among_equal_hosts_a_vm_starts_where_it_is),
                cmocka_unit_test(
                        a_shut_off_vm_starts_on_the_host_that_a_new_one_would_get_and_keeps_autostart),
                cmocka_unit_test(a_shut_off_vm_leaves_a_host_that_is_full),
                cmocka_unit_test(the_room_that_autostart_keeps_is_the_vms_own),
                cmocka_unit_test(
                        a_saved_vm_stays_on_its_host_if_it_can_and_otherwise_takes_its_memory_along),
                cmocka_unit_test(a_saved_vm_that_cant_be_loaded_or_carried_stays_saved),
                cmocka_unit_test(local_disks_are_copied_only_if_the_vm_cant_run_beside_them),
                cmocka_unit_test(rules_choose_the_host),
                cmocka_unit_test(a_vm_that_only_passes_through_its_host_drives_no_other_away),
                cmocka_unit_test(a_named_host_is_the_only_one_and_rules_bind_it),
                cmocka_unit_test(a_vm_that_no_host_can_run_is_not_touched_and_each_host_says_why),
                cmocka_unit_test(a_host_that_fails_the_preflight_or_has_an_older_qemu_is_passed_over),
                cmocka_unit_test(an_older_qemu_is_the_last_resort),
                cmocka_unit_test(a_dry_run_names_the_host_and_starts_nothing),
                cmocka_unit_test(starts_at_once_share_the_room_and_a_repeated_one_is_the_same),
                cmocka_unit_test(a_vm_that_is_active_on_a_peer_is_not_started_again),
                cmocka_unit_test(the_guard_against_a_second_writer_holds_for_a_start),
                cmocka_unit_test(after_a_transfer_that_fails_the_vm_runs_on_the_next_host),
                cmocka_unit_test(after_a_transfer_to_the_only_host_fails_the_vm_is_off_again),
                cmocka_unit_test(cancelling_the_move_ends_the_start),
                cmocka_unit_test(a_drain_of_dormant_vms_leaves_one_that_is_being_started_to_run),
                cmocka_unit_test(virsh_start_or_resume_at_any_moment_leaves_one_copy_running),
                cmocka_unit_test(an_agent_that_dies_at_any_moment_leaves_the_vm_running_once_or_as_it_was),
                cmocka_unit_test(random_faults_leave_the_vm_running_once_or_as_it_was),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
