/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Placing new VMs, the guards, the alarm on duplicates, the operator's script, and moves by a manager. */

#include "base/alloc.h"
#include "policy/agent.h"
#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"
#include "policy/move/guard.h"
#include "policy/move/script.h"
#include "policy/move/stage.h"
#include "policy/reasons/drain.h"
#include "policy/reasons/room-search.h"
#include "tests/unit/last-decision.h"
#include "tests/unit/scenario.h"

/* With this goal no VM moves for consolidation or balance. */
#define STILL "Policy.Goal=maintenance"
#define GUARDED STILL "; Integration.GuardDuplicates=yes; Integration.GuardClosed=yes"
#define SCRIPTED STILL "; Integration.Script=/script"
#define MANAGED "VM nova*.Manager=Nova"
#define DELEGATING STILL "; " MANAGED "; Integration.MoveCommand=/move"

static VmInfo *describe(const char *name, uint64_t gib) {
        VmInfo *info = record_new(&vm_info_schema);

        *info = (VmInfo){ xstrdup(name), xstrdup(name), .size = { 1, gib * GIB } };
        return info;
}

/* --- Placing --- */

static Answer
ask_place(TestFleet *fleet, const char *host, const char *name, uint64_t gib, RequestOptions options) {
        _cleanup_record_ VmInfo *info = describe(name, gib);
        Answer answer = { 0 };

        (void) scenario_step(
                fleet,
                host,
                &(Event){ EVENT_REQUEST, .record = info, .options = &options, .request = REQUEST_PLACE },
                &answer);
        return answer;
}

static const char *placed(TestFleet *fleet, const char *host, Answer answer) {
        assert_string_equal(answer.error.message, "");
        scenario_run(fleet, SECONDS(1));

        const RoomSearch *search = room_search(scenario_agent(fleet, host), answer.job_id);
        assert_true(search->ended_usec > 0);
        return strempty(search->host);
}

static const char *place(TestFleet *fleet, const char *name, uint64_t gib) {
        return placed(fleet, "a", ask_place(fleet, "a", name, gib, (RequestOptions){ 0 }));
}

TEST(a_new_vm_goes_to_a_busy_host_whose_room_is_held_until_it_starts_or_the_time_is_up) {
        SCENARIO(3, STILL);

        scenario_start(fleet, "b", "old", 1, 16);
        scenario_run(fleet, MINUTES(1));
        assert_string_equal(
                placed(fleet, "a", ask_place(fleet, "a", "new", 8, (RequestOptions){ .dry_run = true })),
                "b");
        assert_int_equal(scenario_agent(fleet, "b")->booked.memory_bytes, 0);

        assert_string_equal(place(fleet, "new", 8), "b");
        assert_int_equal(scenario_agent(fleet, "b")->booked.memory_bytes, 8 * GIB);
        scenario_start(fleet, "b", "new", 1, 8);
        assert_int_equal(scenario_agent(fleet, "b")->booked.memory_bytes, 0);

        assert_string_equal(place(fleet, "never", 8), "b");
        scenario_run(fleet, MINUTES(2));
        assert_int_equal(scenario_agent(fleet, "b")->booked.memory_bytes, 0);
}

TEST(two_hosts_that_place_at_once_get_different_room_and_nothing_makes_way) {
        SCENARIO(3, STILL);

        scenario_start(fleet, "b", "old", 1, 16);
        scenario_run(fleet, MINUTES(1));
        Answer first = ask_place(fleet, "a", "one", 40, (RequestOptions){ 0 }),
               second = ask_place(fleet, "c", "two", 40, (RequestOptions){ 0 });
        assert_string_equal(placed(fleet, "a", first), "b");
        assert_string_equal(placed(fleet, "c", second), "a");
        assert_string_equal(place(fleet, "three", 40), "c");
        assert_string_equal(place(fleet, "four", 8), "b");

        scenario_run(fleet, MINUTES(1));
        assert_contains(ask_place(fleet, "a", "five", 40, (RequestOptions){ 0 }).error.message,
                        "No host has 1 vCPU and 40G");
        assert_int_equal(fleet->moves, 0);
}

TEST(placing_keeps_the_rules_even_among_vms_that_have_yet_to_start) {
        SCENARIO(3,
                 STILL
                 "; VM db*.KeepApart=db; VM gpu*.Hosts=gpu; VM app*.KeepWith=app; VM web*.PreferApart=web");

        scenario_configure(fleet, "c", "Host.Labels=gpu");
        scenario_start(fleet, "b", "db-0", 1, 16);
        scenario_start(fleet, "b", "web-0", 1, 1);
        scenario_start(fleet, "a", "app-0", 1, 1);
        scenario_run(fleet, MINUTES(1));
        assert_string_equal(place(fleet, "plain", 1), "b");
        assert_string_equal(place(fleet, "web-1", 1), "a");
        assert_string_equal(place(fleet, "app-1", 1), "a");
        assert_string_equal(place(fleet, "gpu-1", 1), "c");

        Answer first = ask_place(fleet, "b", "db-1", 1, (RequestOptions){ 0 }),
               second = ask_place(fleet, "b", "db-2", 1, (RequestOptions){ 0 });
        assert_string_equal(placed(fleet, "b", first), "a");
        assert_string_equal(placed(fleet, "b", second), "c");
        assert_contains(ask_place(fleet, "a", "db-3", 1, (RequestOptions){ 0 }).error.message,
                        "KeepApart=db");
}

/* --- The guards --- */

/* Asks a's guard about a start, while b says that it runs "web" on two disks. Returns why it is refused, or
 * "". */
static const char *judge(const TestFleet *fleet, const char *name, const char *disks, bool restoring) {
        static Error why;
        _cleanup_record_ VmInfo *info = describe(name, 1);
        g_autoptr(GArray) peer_vms = g_array_new(false, false, sizeof(PeerVm));
        RosterEntry web = { (char *) "web", (char *) "web", true, .disks = (char *) "/nfs/root\n/nfs/data" };

        g_array_append_vals(peer_vms, &(PeerVm){ "b", &web }, 1);
        Refusal refusal = guard_judge(scenario_agent(fleet, "a"),
                                      fleet->now_usec,
                                      &(VmStart){ info, disks, restoring },
                                      peer_vms,
                                      &why);
        return refusal == REFUSAL_NONE ? "" : why.message;
}

TEST(a_uuid_or_a_disk_that_a_peer_uses_is_refused_if_the_guard_is_on_and_the_peer_is_up) {
        SCENARIO(2, STILL);

        assert_string_equal(judge(fleet, "web", NULL, false), "");
        scenario_configure(fleet, "a", GUARDED);
        assert_contains(judge(fleet, "web", NULL, false), "web already runs on b");
        assert_contains(judge(fleet, "web", NULL, true), "web already runs on b");
        assert_contains(judge(fleet, "clone", "/own\n/nfs/data", false),
                        "web on b writes to the disk /nfs/data");
        assert_string_equal(judge(fleet, "other", "/nfs/dat\n/nfs/data2", false), "");

        (void) scenario_step(fleet, "a", &(Event){ EVENT_PEER_DOWN, .peer = "b" }, NULL);
        assert_string_equal(judge(fleet, "web", "/nfs/data", false), "");
}

TEST(a_vm_that_has_just_moved_is_refused_before_its_new_host_has_told_of_it) {
        SCENARIO(2, GUARDED);

        scenario_start(fleet, "a", "db", 1, 1);
        scenario_run(fleet, MINUTES(1));
        scenario_ask(fleet, "a", REQUEST_MOVE, "db", "b", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(5));
        assert_contains(judge(fleet, "db", NULL, false), "db has just moved to b");
        scenario_run(fleet, SECONDS(15));
        assert_string_equal(judge(fleet, "db", NULL, false), "");
}

TEST(a_host_in_maintenance_refuses_only_new_vms_and_never_what_its_drain_starts) {
        SCENARIO(2, GUARDED);

        scenario_start(fleet, "a", "asleep", 1, 1);
        scenario_shut_off(fleet, "asleep", false);
        scenario_run(fleet, HOURS(1));
        scenario_start(fleet, "a", "rebooted", 1, 1);
        scenario_shut_off(fleet, "rebooted", false);
        assert_string_equal(judge(fleet, "new", NULL, false), "");

        scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        assert_contains(judge(fleet, "new", NULL, false), "a is in maintenance");
        assert_contains(judge(fleet, "asleep", NULL, false), "a is in maintenance");
        assert_string_equal(judge(fleet, "rebooted", NULL, false), "");
        assert_string_equal(judge(fleet, "saved", NULL, true), "");

        scenario_end(fleet, "rebooted");
        scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ .dormant_too = true });
        assert_int_equal(annotations_of(scenario_agent(fleet, "a"), "asleep")->suspend_state,
                         SUSPEND_STARTED_PAUSED);
        assert_string_equal(judge(fleet, "asleep", NULL, false), "");
}

static void await_closing(TestFleet *fleet) {
        scenario_run(fleet, SECONDS(10));
        for (int i = 0; i < 3600 && host_status(scenario_agent(fleet, "a"), NULL).state != HOST_CLOSED; i++)
                scenario_run(fleet, SECONDS(1));
        assert_int_equal(host_status(scenario_agent(fleet, "a"), NULL).state, HOST_CLOSED);
}

TEST(a_closed_host_refuses_a_new_vm_unless_it_only_advises_or_holds_room_for_it) {
        SCENARIO(2, "Policy.MinBusyHosts=1; Integration.GuardClosed=yes; Agent.Mode=advise; VM new.Hosts=a");

        scenario_start(fleet, "b", "big", 1, 32);
        scenario_start(fleet, "a", "small", 1, 1)->slowness = 1000;
        await_closing(fleet);
        assert_string_equal(judge(fleet, "new", NULL, false), "");
        scenario_configure(fleet, NULL, "Agent.Mode=act");
        await_closing(fleet);
        assert_contains(judge(fleet, "new", NULL, false), "a is closed");
        assert_string_equal(place(fleet, "new", 1), "a");
        assert_string_equal(judge(fleet, "new", NULL, false), "");
}

/* --- The script --- */

/* Ends the oldest script that the host has asked for, which must be for this event. `failure` may be NULL.
 */
static void finish_script(TestFleet *fleet, const char *host, ScriptEvent event, const char *failure) {
        GPtrArray *script_runs = scenario_host(fleet, host)->script_runs;

        assert_true(list_length(script_runs) > 0);
        _cleanup_record_ ScriptRun *run = g_ptr_array_steal_index(script_runs, 0);
        assert_string_equal(name_of(&script_event_names, (int) run->event),
                            name_of(&script_event_names, (int) event));
        (void) scenario_step(fleet, host, &(Event){ EVENT_SCRIPT_DONE, failure, .record = run }, NULL);
}

static size_t count_script_runs(const TestFleet *fleet, const char *host) {
        return list_length(scenario_host(fleet, host)->script_runs);
}

static const Move *begin_move(TestFleet *fleet, const char *name) {
        scenario_run(fleet, MINUTES(1));
        uint64_t id = scenario_ask(fleet, "a", REQUEST_MOVE, name, "b", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(1));
        return agent_move(scenario_agent(fleet, "a"), id);
}

static void start_two_with_script(TestFleet *fleet) {
        scenario_start(fleet, "a", "web", 1, 1);
        scenario_start(fleet, "a", "stays", 1, 1);
        scenario_configure(fleet, "a", SCRIPTED);
        scenario_run(fleet, SECONDS(1));
        finish_script(fleet, "a", SCRIPT_HOST_OPENED, NULL);
}

TEST(a_move_waits_for_a_slow_script_and_the_script_hears_of_its_end) {
        SCENARIO(2, STILL);

        start_two_with_script(fleet);
        const Move *move = begin_move(fleet, "web");
        scenario_run(fleet, MINUTES(5));
        assert_int_equal(move->started_usec, 0);
        assert_int_equal(scenario_agent(fleet, "b")->n_bookings, 1);

        finish_script(fleet, "a", SCRIPT_BEFORE_MOVE, NULL);
        scenario_run(fleet, SECONDS(5));
        assert_string_equal(scenario_where(fleet, "web"), "b");
        assert_int_equal(((ScriptRun *) scenario_host(fleet, "a")->script_runs->pdata[0])->move->outcome,
                         OUTCOME_MOVED);
        finish_script(fleet, "a", SCRIPT_AFTER_MOVE, NULL);
        assert_int_equal(count_script_runs(fleet, "a"), 0);
}

TEST(a_veto_leaves_the_vm_untouched_frees_the_room_and_spares_the_fuse) {
        SCENARIO(2, STILL);

        start_two_with_script(fleet);
        const Move *move = begin_move(fleet, "web");
        assert_string_equal(move_stage(move).name, "script");
        finish_script(fleet, "a", SCRIPT_BEFORE_MOVE, "Not during the backup.");
        scenario_run(fleet, SECONDS(5));
        assert_int_equal(move->outcome, OUTCOME_REFUSED);
        assert_contains(move->detail, "vetoed the move. Not during the backup.");
        assert_false(scenario_host(fleet, "a")->tasks & 1U << TASK_TRANSFER);
        assert_int_equal(scenario_agent(fleet, "b")->n_bookings, 0);
        assert_int_equal(scenario_agent(fleet, "a")->mover->failures, 0);
        finish_script(fleet, "a", SCRIPT_AFTER_MOVE, NULL);
}

TEST(the_script_hears_the_host_close_empty_and_open_and_a_failure_is_repeated) {
        SCENARIO(2, STILL);

        start_two_with_script(fleet);
        scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ HOURS(10) });
        scenario_run(fleet, SECONDS(1));
        finish_script(fleet, "a", SCRIPT_HOST_CLOSED, "The manager is down.");
        assert_int_equal(count_script_runs(fleet, "a"), 0);
        scenario_run(fleet, MINUTES(1));
        finish_script(fleet, "a", SCRIPT_HOST_CLOSED, NULL);

        scenario_end(fleet, "web");
        scenario_end(fleet, "stays");
        finish_script(fleet, "a", SCRIPT_HOST_EMPTIED, NULL);
        scenario_ask(fleet, "a", REQUEST_UNDRAIN, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(5));
        finish_script(fleet, "a", SCRIPT_HOST_OPENED, NULL);
        assert_int_equal(count_script_runs(fleet, "a"), 0);
}

TEST(no_script_runs_in_advise_mode) {
        SCENARIO(2, SCRIPTED "; Agent.Mode=advise");

        scenario_start(fleet, "a", "web", 1, 1);
        (void) begin_move(fleet, "web");
        scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_string_equal(scenario_where(fleet, "web"), "b");
        assert_int_equal(count_script_runs(fleet, "a") + count_script_runs(fleet, "b"), 0);
}

/* --- Managers --- */

static void manager_moves(TestFleet *fleet, const char *name, const char *target) {
        scenario_migrate(fleet, name, target);
        scenario_run(fleet, SECONDS(10));
}

static void assert_only_looked(const TestFleet *fleet) {
        LIST_FOREACH(const TestHost, host, fleet->hosts) {
                assert_int_equal(host->tasks & ~(1U << TASK_OBSERVE | 1U << TASK_MEASURE), 0);
                assert_int_equal(host->agent->booked.memory_bytes, 0);
        }
}

TEST(a_managed_vm_is_advised_on_and_neither_moved_nor_started) {
        SCENARIO(2, MANAGED "; Policy.MinBusyHosts=1; Agent.Mode=advise");

        scenario_start(fleet, "b", "nova-big", 1, 32);
        scenario_start(fleet, "a", "nova-small", 1, 1);
        scenario_start(fleet, "a", "nova-off", 1, 1);
        scenario_shut_off(fleet, "nova-off", false);
        scenario_run(fleet, HOURS(2));
        assert_int_equal(last_decision(scenario_agent(fleet, "a"))->verdict, VERDICT_MOVE);
        scenario_refused(fleet, "nova-small", "b", "It belongs to Nova");

        scenario_configure(fleet, NULL, "Agent.Mode=act");
        scenario_run(fleet, HOURS(2));
        scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ .dormant_too = true });
        scenario_run(fleet, MINUTES(5));
        assert_only_looked(fleet);
}

TEST(a_manager_moves_its_vm_and_larsd_only_books_and_verifies) {
        SCENARIO(2, DELEGATING);

        TestVm *vm = scenario_start(fleet, "a", "nova", 1, 8);
        needs_add(&vm->needs, NEED_MANAGER, "Nova", NULL);
        needs_add(&vm->needs, NEED_PRIVATE_LINK, "ethernet", NULL);
        scenario_report(fleet, vm);
        scenario_set_cost(fleet, "nova", "cache", MINUTES(1), 0);
        const Move *move = begin_move(fleet, "nova");
        finish_script(fleet, "a", SCRIPT_MOVE, NULL);
        scenario_run(fleet, MINUTES(10));
        assert_int_equal(move->outcome, OUTCOME_PENDING);
        assert_false(move->unsettled);
        assert_int_equal(scenario_agent(fleet, "b")->booked.memory_bytes, 8 * GIB);
        assert_string_equal(move_stage(move).summary.message, "Waiting for Nova to move it");
        assert_false(move_stage(move).cancellable);

        manager_moves(fleet, "nova", "b");
        assert_int_equal(move->outcome, OUTCOME_MOVED);
        assert_int_equal(list_length(annotations_of(scenario_agent(fleet, "b"), "nova")->costs), 1);
        assert_null(agent_vm(scenario_agent(fleet, "b"), "nova")->move);
        assert_only_looked(fleet);
}

TEST(a_command_that_fails_or_only_claims_success_fails_the_move) {
        SCENARIO(2, DELEGATING);

        scenario_start(fleet, "a", "nova", 1, 8);
        const Move *move = begin_move(fleet, "nova");
        finish_script(fleet, "a", SCRIPT_MOVE, "No valid host.");
        assert_int_equal(move->outcome, OUTCOME_FAILED);
        assert_contains(move->detail, "No valid host.");

        move = begin_move(fleet, "nova");
        finish_script(fleet, "a", SCRIPT_MOVE, NULL);
        scenario_run(fleet, MINUTES(31));
        assert_int_equal(move->outcome, OUTCOME_FAILED);
        assert_contains(move->detail, "It still runs here");
        assert_int_equal(scenario_agent(fleet, "a")->mover->failures, 2);
        assert_only_looked(fleet);
}

TEST(a_vm_that_its_manager_takes_elsewhere_has_not_moved_as_asked) {
        SCENARIO(3, DELEGATING);

        scenario_start(fleet, "a", "nova", 1, 8);
        const Move *move = begin_move(fleet, "nova");
        finish_script(fleet, "a", SCRIPT_MOVE, NULL);
        manager_moves(fleet, "nova", "c");
        scenario_run(fleet, MINUTES(3));
        assert_int_equal(move->outcome, OUTCOME_FAILED);
        assert_contains(move->detail, "b didn't see it arrive");
        assert_only_looked(fleet);
}

TEST(agents_that_restart_verify_the_move_and_do_not_repeat_the_command) {
        SCENARIO(2, DELEGATING);

        scenario_start(fleet, "a", "nova", 1, 8);
        uint64_t id = begin_move(fleet, "nova")->id;
        scenario_restart_agent(fleet, "a");
        scenario_restart_agent(fleet, "b");
        scenario_run(fleet, MINUTES(3));
        manager_moves(fleet, "nova", "b");
        assert_int_equal(agent_move(scenario_agent(fleet, "a"), id)->outcome, OUTCOME_MOVED);
        assert_int_equal(count_script_runs(fleet, "a"), 1);
        assert_only_looked(fleet);
}

/* --- Two copies of the VM "web", as host a sees them --- */

#define ALARM_SECONDS 30 /* longer than any grace */

static RosterEntry *roster_entry_of(const char *vm_id, RosterState state) {
        RosterEntry *entry = record_new(&roster_entry_schema);

        *entry = (RosterEntry){ xstrdup(vm_id), xstrdup(vm_id), true, .state = state };
        return entry;
}

static void tell_a(TestFleet *fleet, Event event) {
        (void) scenario_step(fleet, "a", &event, NULL);
}

static void has_copy(TestFleet *fleet, const char *host, RosterState state) {
        _cleanup_record_ RosterEntry *entry = roster_entry_of("web", state);

        if (streq(host, "a"))
                tell_a(fleet, (Event){ EVENT_ROSTER_ENTRY, "web", .record = entry });
        else
                tell_a(fleet, (Event){ EVENT_MESSAGE, .peer = host, .record = entry });
}

static void has_no_copy(TestFleet *fleet, const char *peer) {
        _cleanup_record_ Roster *roster = record_new(&roster_schema);

        tell_a(fleet, (Event){ EVENT_MESSAGE, .peer = peer, .record = roster });
}

/* Lets time pass, while a hears every second from each host whose letter is in `peers`. Returns a's alarm,
 * or "".
 */
static const char *alarm_after(TestFleet *fleet, unsigned seconds, const char *peers) {
        static Error why;

        for (unsigned i = 0; i < seconds; i++) {
                scenario_run(fleet, SECONDS(1));
                for (const char *peer = peers; *peer; peer++)
                        tell_a(fleet, (Event){ EVENT_PEER_HEARD, .peer = (char[]){ *peer, 0 } });
        }
        return duplicates_check(scenario_agent(fleet, "a"), "web", &why) == REFUSAL_DUPLICATE ? why.message
                                                                                              : "";
}

/* web runs on a, and is so slow to move that a transfer outlasts a test. */
static TestFleet *fleet_with_web(void) {
        TestFleet *fleet = scenario_new(3, STILL);

        scenario_start(fleet, "a", "web", 1, 1)->slowness = 200;
        scenario_run(fleet, MINUTES(1));
        has_copy(fleet, "a", ROSTER_RUNNING);
        return fleet;
}

#define SCENARIO_WITH_WEB _cleanup_(test_fleet_freep) TestFleet *fleet = fleet_with_web()

TEST(two_running_copies_raise_the_alarm_within_seconds_and_nothing_moves_until_one_is_gone) {
        SCENARIO_WITH_WEB;

        has_copy(fleet, "b", ROSTER_RUNNING);
        assert_contains(alarm_after(fleet, 4, "b"),
                        "web is running on a and running on b. Two running copies");
        scenario_refused(fleet, "web", "c", "virsh destroy web");

        scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(10));
        assert_int_equal(scenario_host(fleet, "b")->offers + scenario_host(fleet, "c")->offers, 0);
        assert_int_equal(drain_stored(scenario_agent(fleet, "a"))->state, DRAIN_BLOCKED);

        has_no_copy(fleet, "b");
        assert_string_equal(alarm_after(fleet, 0, ""), "");
        assert_false(duplicates_suspected(scenario_agent(fleet, "a")));
        scenario_run(fleet, SECONDS(5));
        assert_non_null(test_vm_target(scenario_vm(fleet, "web")));
}

TEST(a_third_host_raises_the_alarm_and_takes_neither_copy) {
        SCENARIO(3, STILL);

        scenario_start(fleet, "b", "web", 1, 1);
        scenario_run(fleet, MINUTES(1));
        has_copy(fleet, "c", ROSTER_RUNNING);
        has_copy(fleet, "b", ROSTER_RUNNING);
        assert_contains(alarm_after(fleet, 4, "bc"), "running on b and running on c");
        scenario_refused(fleet, "web", "a", "running on b and running on c");
}

TEST(a_migration_raises_no_alarm_though_rosters_are_a_moment_apart) {
        SCENARIO_WITH_WEB;

        has_copy(fleet, "b", ROSTER_MOVING);
        assert_string_equal(alarm_after(fleet, 600, "b"), "");
        has_copy(fleet, "b", ROSTER_RUNNING);
        assert_string_equal(alarm_after(fleet, 2, "b"), "");
        has_copy(fleet, "a", ROSTER_MOVING);
        assert_string_equal(alarm_after(fleet, ALARM_SECONDS, "b"), "");
}

TEST(a_copy_that_stays_paused_raises_the_alarm_later) {
        SCENARIO_WITH_WEB;

        has_copy(fleet, "b", ROSTER_PAUSED);
        assert_string_equal(alarm_after(fleet, 8, "b"), "");
        assert_contains(alarm_after(fleet, 4, "b"), "running on a and paused on b. Resuming");
        has_copy(fleet, "b", ROSTER_RUNNING);
        assert_contains(alarm_after(fleet, 0, ""), "Two running copies");
}

TEST(an_open_move_excuses_a_paused_copy_but_not_two_that_run) {
        SCENARIO_WITH_WEB;

        scenario_ask(fleet, "a", REQUEST_MOVE, "web", "b", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(1));
        assert_int_equal(duplicates_own_state(scenario_agent(fleet, "b"), "web", ROSTER_PAUSED),
                         ROSTER_MOVING);
        assert_int_equal(duplicates_own_state(scenario_agent(fleet, "c"), "web", ROSTER_PAUSED),
                         ROSTER_PAUSED);

        has_copy(fleet, "a", ROSTER_PAUSED);
        has_copy(fleet, "b", ROSTER_RUNNING);
        assert_string_equal(alarm_after(fleet, 15, "b"), "");
        has_copy(fleet, "a", ROSTER_RUNNING);
        assert_contains(alarm_after(fleet, 4, "b"), "Two running copies");
        assert_non_null(test_vm_target(scenario_vm(fleet, "web")));
}

TEST(a_host_counts_only_while_it_is_heard_from_and_its_libvirt_answers) {
        SCENARIO_WITH_WEB;

        has_copy(fleet, "b", ROSTER_RUNNING);
        assert_string_equal(alarm_after(fleet, ALARM_SECONDS, "c"), "");

        (void) scenario_step(fleet, "b", &(Event){ EVENT_HOST_DOWN }, NULL);
        scenario_run(fleet, SECONDS(2));
        assert_string_equal(alarm_after(fleet, ALARM_SECONDS, "b"), "");
        (void) scenario_step(
                fleet, "b", &(Event){ EVENT_HOST_UP, .host = scenario_host(fleet, "b")->info }, NULL);
        assert_contains(alarm_after(fleet, ALARM_SECONDS, "b"), "running on b");

        tell_a(fleet, (Event){ EVENT_PEER_DOWN, .peer = "b" });
        assert_string_equal(alarm_after(fleet, 0, ""), "");
}

TEST(a_heartbeat_that_was_stuck_ahead_of_the_news_confirms_nothing) {
        SCENARIO_WITH_WEB;

        has_copy(fleet, "b", ROSTER_RUNNING);
        assert_string_equal(alarm_after(fleet, 10, ""), "");
        tell_a(fleet, (Event){ EVENT_PEER_HEARD, .peer = "b" });
        scenario_run(fleet, 900 * USEC_PER_MSEC);
        assert_string_equal(alarm_after(fleet, 0, ""), "");
}

TEST(a_first_release_peers_copy_counts_unless_this_host_is_sending_it) {
        _cleanup_record_ RosterEntry *own = roster_entry_of("web", ROSTER_RUNNING);
        SCENARIO_WITH_WEB;

        assert_false(duplicates_need_job(scenario_agent(fleet, "a"), "web"));
        has_copy(fleet, "b", ROSTER_UNKNOWN);
        assert_true(duplicates_need_job(scenario_agent(fleet, "a"), "web"));
        tell_a(fleet, (Event){ EVENT_ROSTER_ENTRY, "web", .record = own, .migrating_out = true });
        assert_string_equal(alarm_after(fleet, ALARM_SECONDS, "b"), "");

        has_copy(fleet, "a", ROSTER_RUNNING);
        assert_contains(alarm_after(fleet, 12, "b"), "running on a and running or paused on b");
}

TEST(a_third_host_cannot_judge_a_first_release_peers_copy) {
        SCENARIO(3, STILL);

        scenario_run(fleet, MINUTES(1));
        has_copy(fleet, "b", ROSTER_RUNNING);
        has_copy(fleet, "c", ROSTER_UNKNOWN);
        assert_string_equal(alarm_after(fleet, ALARM_SECONDS, "bc"), "");
}

TEST(only_a_connected_peers_current_roster_names_it_as_having_a_vm) {
        SCENARIO_WITH_WEB;
        const Agent *agent = scenario_agent(fleet, "a");

        assert_null(duplicates_active_peer(agent, "web", NULL));
        has_copy(fleet, "b", ROSTER_MOVING);
        assert_string_equal(duplicates_active_peer(agent, "web", NULL), "b");
        assert_null(duplicates_active_peer(agent, "web", "b"));
        tell_a(fleet, (Event){ EVENT_PEER_UP, .peer = "b" });
        assert_null(duplicates_active_peer(agent, "web", NULL));

        tell_a(fleet, (Event){ EVENT_PEER_DOWN, .peer = "b" });
        has_copy(fleet, "b", ROSTER_RUNNING);
        assert_null(duplicates_active_peer(agent, "web", NULL));
}

TEST(what_one_peer_lists_is_bounded) {
        _cleanup_record_ Roster *roster = record_new(&roster_schema);
        SCENARIO(2, STILL);

        for (unsigned i = 1; i <= 4097; i++) {
                _cleanup_free_ char *vm_id = xasprintf("%u", i);

                list_append(&roster->entries, roster_entry_of(vm_id, ROSTER_RUNNING));
        }
        tell_a(fleet, (Event){ EVENT_MESSAGE, .peer = "b", .record = roster });
        assert_non_null(duplicates_active_peer(scenario_agent(fleet, "a"), "4096", NULL));
        assert_null(duplicates_active_peer(scenario_agent(fleet, "a"), "4097", NULL));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(
                        a_new_vm_goes_to_a_busy_host_whose_room_is_held_until_it_starts_or_the_time_is_up),
                cmocka_unit_test(two_hosts_that_place_at_once_get_different_room_and_nothing_makes_way),
                cmocka_unit_test(placing_keeps_the_rules_even_among_vms_that_have_yet_to_start),
                cmocka_unit_test(
                        a_uuid_or_a_disk_that_a_peer_uses_is_refused_if_the_guard_is_on_and_the_peer_is_up),
                cmocka_unit_test(a_vm_that_has_just_moved_is_refused_before_its_new_host_has_told_of_it),
                cmocka_unit_test(a_host_in_maintenance_refuses_only_new_vms_and_never_what_its_drain_starts),
                cmocka_unit_test(a_closed_host_refuses_a_new_vm_unless_it_only_advises_or_holds_room_for_it),
                cmocka_unit_test(a_move_waits_for_a_slow_script_and_the_script_hears_of_its_end),
                cmocka_unit_test(a_veto_leaves_the_vm_untouched_frees_the_room_and_spares_the_fuse),
                cmocka_unit_test(the_script_hears_the_host_close_empty_and_open_and_a_failure_is_repeated),
                cmocka_unit_test(no_script_runs_in_advise_mode),
                cmocka_unit_test(a_managed_vm_is_advised_on_and_neither_moved_nor_started),
                cmocka_unit_test(a_manager_moves_its_vm_and_larsd_only_books_and_verifies),
                cmocka_unit_test(a_command_that_fails_or_only_claims_success_fails_the_move),
                cmocka_unit_test(a_vm_that_its_manager_takes_elsewhere_has_not_moved_as_asked),
                cmocka_unit_test(agents_that_restart_verify_the_move_and_do_not_repeat_the_command),
                cmocka_unit_test(
                        two_running_copies_raise_the_alarm_within_seconds_and_nothing_moves_until_one_is_gone),
                cmocka_unit_test(a_third_host_raises_the_alarm_and_takes_neither_copy),
                cmocka_unit_test(a_migration_raises_no_alarm_though_rosters_are_a_moment_apart),
                cmocka_unit_test(a_copy_that_stays_paused_raises_the_alarm_later),
                cmocka_unit_test(an_open_move_excuses_a_paused_copy_but_not_two_that_run),
                cmocka_unit_test(a_host_counts_only_while_it_is_heard_from_and_its_libvirt_answers),
                cmocka_unit_test(a_heartbeat_that_was_stuck_ahead_of_the_news_confirms_nothing),
                cmocka_unit_test(a_first_release_peers_copy_counts_unless_this_host_is_sending_it),
                cmocka_unit_test(a_third_host_cannot_judge_a_first_release_peers_copy),
                cmocka_unit_test(only_a_connected_peers_current_roster_names_it_as_having_a_vm),
                cmocka_unit_test(what_one_peer_lists_is_bounded),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
