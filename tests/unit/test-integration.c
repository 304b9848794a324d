/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Placing new VMs, the guards, the alarm on duplicates, the operator's script, and moves by a manager. */

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"
#include "policy/move/guard.h"
#include "policy/move/script.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "tests/unit/stage.h"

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
ask_place(Stage *stage, const char *host, const char *name, uint64_t gib, RequestOptions terms) {
        _cleanup_record_ VmInfo *info = describe(name, gib);
        Answer answer = { 0 };

        (void) stage_step(
                stage,
                host,
                &(Event){ EVENT_REQUEST, .record = info, .options = &terms, .request = REQUEST_PLACE },
                &answer);
        return answer;
}

static const char *placed(Stage *stage, const char *host, Answer answer) {
        assert_string_equal(answer.error.message, "");
        stage_run(stage, SECONDS(1));

        const RoomSearch *search = room_search(stage_agent(stage, host), answer.job_id);
        assert_true(search->ended_usec > 0);
        return strempty(search->host);
}

static const char *place(Stage *stage, const char *name, uint64_t gib) {
        return placed(stage, "a", ask_place(stage, "a", name, gib, (RequestOptions){ 0 }));
}

TEST(a_new_vm_goes_to_a_busy_host_whose_room_is_held_until_it_starts_or_the_time_is_up) {
        STAGE(3, STILL);

        stage_start(stage, "b", "old", 1, 16);
        stage_run(stage, MINUTES(1));
        assert_string_equal(
                placed(stage, "a", ask_place(stage, "a", "new", 8, (RequestOptions){ .dry_run = true })),
                "b");
        assert_int_equal(stage_agent(stage, "b")->booked.memory_bytes, 0);

        assert_string_equal(place(stage, "new", 8), "b");
        assert_int_equal(stage_agent(stage, "b")->booked.memory_bytes, 8 * GIB);
        stage_start(stage, "b", "new", 1, 8);
        assert_int_equal(stage_agent(stage, "b")->booked.memory_bytes, 0);

        assert_string_equal(place(stage, "never", 8), "b");
        stage_run(stage, MINUTES(2));
        assert_int_equal(stage_agent(stage, "b")->booked.memory_bytes, 0);
}

TEST(two_hosts_that_place_at_once_get_different_room_and_nothing_makes_way) {
        STAGE(3, STILL);

        stage_start(stage, "b", "old", 1, 16);
        stage_run(stage, MINUTES(1));
        Answer first = ask_place(stage, "a", "one", 40, (RequestOptions){ 0 }),
               second = ask_place(stage, "c", "two", 40, (RequestOptions){ 0 });
        assert_string_equal(placed(stage, "a", first), "b");
        assert_string_equal(placed(stage, "c", second), "a");
        assert_string_equal(place(stage, "three", 40), "c");
        assert_string_equal(place(stage, "four", 8), "b");

        stage_run(stage, MINUTES(1));
        assert_contains(ask_place(stage, "a", "five", 40, (RequestOptions){ 0 }).error.message,
                        "No host has 1 vCPUs and 40G");
        assert_int_equal(stage->moves, 0);
}

TEST(placing_keeps_the_rules_even_among_vms_that_have_yet_to_start) {
        STAGE(3,
              STILL
              "; VM db*.KeepApart=db; VM gpu*.Hosts=gpu; VM app*.KeepWith=app; VM web*.PreferApart=web");

        stage_configure(stage, "c", "Host.Labels=gpu");
        stage_start(stage, "b", "db-0", 1, 16);
        stage_start(stage, "b", "web-0", 1, 1);
        stage_start(stage, "a", "app-0", 1, 1);
        stage_run(stage, MINUTES(1));
        assert_string_equal(place(stage, "plain", 1), "b");
        assert_string_equal(place(stage, "web-1", 1), "a");
        assert_string_equal(place(stage, "app-1", 1), "a");
        assert_string_equal(place(stage, "gpu-1", 1), "c");

        Answer first = ask_place(stage, "b", "db-1", 1, (RequestOptions){ 0 }),
               second = ask_place(stage, "b", "db-2", 1, (RequestOptions){ 0 });
        assert_string_equal(placed(stage, "b", first), "a");
        assert_string_equal(placed(stage, "b", second), "c");
        assert_contains(ask_place(stage, "a", "db-3", 1, (RequestOptions){ 0 }).error.message,
                        "KeepApart=db");
}

/* --- The guards --- */

/* On host a, while b says that it runs "web" on two disks. Gives "" if the start may go ahead. */
static const char *judge(const Stage *stage, const char *name, const char *disks, bool restoring) {
        static Error why;
        _cleanup_record_ VmInfo *info = describe(name, 1);
        g_autoptr(GArray) tenants = g_array_new(false, false, sizeof(PeerVm));
        RosterEntry web = { (char *) "web", (char *) "web", true, .disks = (char *) "/nfs/root\n/nfs/data" };

        g_array_append_vals(tenants, &(PeerVm){ "b", &web }, 1);
        Refusal refusal = guard_judge(
                stage_agent(stage, "a"), stage->now_usec, &(Start){ info, disks, restoring }, tenants, &why);
        return refusal == REFUSAL_NONE ? "" : why.message;
}

TEST(a_uuid_or_a_disk_that_a_peer_uses_is_refused_if_the_guard_is_on_and_the_peer_is_up) {
        STAGE(2, STILL);

        assert_string_equal(judge(stage, "web", NULL, false), "");
        stage_configure(stage, "a", GUARDED);
        assert_contains(judge(stage, "web", NULL, false), "web already runs on b");
        assert_contains(judge(stage, "web", NULL, true), "web already runs on b");
        assert_contains(judge(stage, "clone", "/own\n/nfs/data", false),
                        "web on b writes to the disk /nfs/data");
        assert_string_equal(judge(stage, "other", "/nfs/dat\n/nfs/data2", false), "");

        (void) stage_step(stage, "a", &(Event){ EVENT_PEER_DOWN, .peer = "b" }, NULL);
        assert_string_equal(judge(stage, "web", "/nfs/data", false), "");
}

TEST(a_vm_that_has_just_moved_is_refused_before_its_new_host_has_told_of_it) {
        STAGE(2, GUARDED);

        stage_start(stage, "a", "db", 1, 1);
        stage_run(stage, MINUTES(1));
        stage_ask(stage, "a", REQUEST_MOVE, "db", "b", (RequestOptions){ 0 });
        stage_run(stage, SECONDS(5));
        assert_contains(judge(stage, "db", NULL, false), "db has just moved to b");
        stage_run(stage, SECONDS(15));
        assert_string_equal(judge(stage, "db", NULL, false), "");
}

TEST(a_host_in_maintenance_refuses_only_new_vms_and_never_what_its_drain_starts) {
        STAGE(2, GUARDED);

        stage_start(stage, "a", "asleep", 1, 1);
        stage_shut_off(stage, "asleep", false);
        stage_run(stage, HOURS(1));
        stage_start(stage, "a", "rebooted", 1, 1);
        stage_shut_off(stage, "rebooted", false);
        assert_string_equal(judge(stage, "new", NULL, false), "");

        stage_ask(stage, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        assert_contains(judge(stage, "new", NULL, false), "a is in maintenance");
        assert_contains(judge(stage, "asleep", NULL, false), "a is in maintenance");
        assert_string_equal(judge(stage, "rebooted", NULL, false), "");
        assert_string_equal(judge(stage, "saved", NULL, true), "");

        stage_end(stage, "rebooted");
        stage_ask(stage, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ .dormant_too = true });
        assert_int_equal(annotations_of(stage_agent(stage, "a"), "asleep")->suspend_state,
                         SUSPEND_STARTED_PAUSED);
        assert_string_equal(judge(stage, "asleep", NULL, false), "");
}

static void await_closing(Stage *stage) {
        stage_run(stage, SECONDS(10));
        for (int i = 0; i < 3600 && host_status(stage_agent(stage, "a"), NULL).state != HOST_CLOSED; i++)
                stage_run(stage, SECONDS(1));
        assert_int_equal(host_status(stage_agent(stage, "a"), NULL).state, HOST_CLOSED);
}

TEST(a_closed_host_refuses_a_new_vm_unless_it_only_advises_or_holds_room_for_it) {
        STAGE(2, "Policy.MinBusyHosts=1; Integration.GuardClosed=yes; Agent.Mode=advise; VM new.Hosts=a");

        stage_start(stage, "b", "big", 1, 32);
        stage_start(stage, "a", "small", 1, 1)->slowness = 1000;
        await_closing(stage);
        assert_string_equal(judge(stage, "new", NULL, false), "");
        stage_configure(stage, NULL, "Agent.Mode=act");
        await_closing(stage);
        assert_contains(judge(stage, "new", NULL, false), "a is closed");
        assert_string_equal(place(stage, "new", 1), "a");
        assert_string_equal(judge(stage, "new", NULL, false), "");
}

/* --- The script --- */

/* The host's oldest errand must be of this occasion. Answers it. */
static void run_errand(Stage *stage, const char *host, ScriptEvent event, const char *failure) {
        GPtrArray *errands = stage_host(stage, host)->errands;

        assert_true(list_length(errands) > 0);
        _cleanup_record_ ScriptRun *errand = g_ptr_array_steal_index(errands, 0);
        assert_string_equal(name_of(&script_event_names, (int) errand->event),
                            name_of(&script_event_names, (int) event));
        (void) stage_step(stage, host, &(Event){ EVENT_SCRIPT_DONE, failure, .record = errand }, NULL);
}

static size_t count_errands(const Stage *stage, const char *host) {
        return list_length(stage_host(stage, host)->errands);
}

static const Move *begin_move(Stage *stage, const char *name) {
        stage_run(stage, MINUTES(1));
        uint64_t id = stage_ask(stage, "a", REQUEST_MOVE, name, "b", (RequestOptions){ 0 });
        stage_run(stage, SECONDS(1));
        return agent_move(stage_agent(stage, "a"), id);
}

static void start_two_with_script(Stage *stage) {
        stage_start(stage, "a", "web", 1, 1);
        stage_start(stage, "a", "stays", 1, 1);
        stage_configure(stage, "a", SCRIPTED);
        stage_run(stage, SECONDS(1));
        run_errand(stage, "a", SCRIPT_HOST_OPENED, NULL);
}

TEST(a_move_waits_for_a_slow_script_and_the_script_hears_of_its_end) {
        STAGE(2, STILL);

        start_two_with_script(stage);
        const Move *move = begin_move(stage, "web");
        stage_run(stage, MINUTES(5));
        assert_int_equal(move->started_usec, 0);
        assert_int_equal(stage_agent(stage, "b")->n_bookings, 1);

        run_errand(stage, "a", SCRIPT_BEFORE_MOVE, NULL);
        stage_run(stage, SECONDS(5));
        assert_string_equal(stage_where(stage, "web"), "b");
        assert_int_equal(((ScriptRun *) stage_host(stage, "a")->errands->pdata[0])->move->outcome,
                         OUTCOME_MOVED);
        run_errand(stage, "a", SCRIPT_AFTER_MOVE, NULL);
        assert_int_equal(count_errands(stage, "a"), 0);
}

TEST(a_veto_leaves_the_vm_untouched_frees_the_room_and_spares_the_fuse) {
        STAGE(2, STILL);

        start_two_with_script(stage);
        const Move *move = begin_move(stage, "web");
        run_errand(stage, "a", SCRIPT_BEFORE_MOVE, "Not during the backup.");
        stage_run(stage, SECONDS(5));
        assert_int_equal(move->outcome, OUTCOME_REFUSED);
        assert_contains(move->detail, "vetoed the move. Not during the backup.");
        assert_false(stage_host(stage, "a")->tasks & 1U << TASK_TRANSFER);
        assert_int_equal(stage_agent(stage, "b")->n_bookings, 0);
        assert_int_equal(stage_agent(stage, "a")->mover->failures, 0);
        run_errand(stage, "a", SCRIPT_AFTER_MOVE, NULL);
}

TEST(the_script_hears_the_host_close_empty_and_open_and_a_failure_is_repeated) {
        STAGE(2, STILL);

        start_two_with_script(stage);
        stage_ask(stage, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ HOURS(10) });
        stage_run(stage, SECONDS(1));
        run_errand(stage, "a", SCRIPT_HOST_CLOSED, "The manager is down.");
        assert_int_equal(count_errands(stage, "a"), 0);
        stage_run(stage, MINUTES(1));
        run_errand(stage, "a", SCRIPT_HOST_CLOSED, NULL);

        stage_end(stage, "web");
        stage_end(stage, "stays");
        run_errand(stage, "a", SCRIPT_HOST_EMPTIED, NULL);
        stage_ask(stage, "a", REQUEST_UNDRAIN, NULL, NULL, (RequestOptions){ 0 });
        stage_run(stage, MINUTES(5));
        run_errand(stage, "a", SCRIPT_HOST_OPENED, NULL);
        assert_int_equal(count_errands(stage, "a"), 0);
}

TEST(no_script_runs_in_advise_mode) {
        STAGE(2, SCRIPTED "; Agent.Mode=advise");

        stage_start(stage, "a", "web", 1, 1);
        (void) begin_move(stage, "web");
        stage_ask(stage, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        stage_run(stage, MINUTES(1));
        assert_string_equal(stage_where(stage, "web"), "b");
        assert_int_equal(count_errands(stage, "a") + count_errands(stage, "b"), 0);
}

/* --- Managers --- */

static void manager_moves(Stage *stage, const char *name, const char *target) {
        Actor *actor = stage_actor(stage, name);
        const StageHost *source = actor->host;

        actor->host = stage_host(stage, target);
        stage_report(stage, actor);
        (void) stage_step(
                stage, source->name, &(Event){ EVENT_VM_GONE, name, .ending = ENDING_MIGRATED }, NULL);
        stage_run(stage, SECONDS(10));
}

static void assert_only_looked(const Stage *stage) {
        LIST_FOREACH(const StageHost, host, stage->hosts) {
                assert_int_equal(host->tasks & ~(1U << TASK_OBSERVE | 1U << TASK_MEASURE), 0);
                assert_int_equal(host->agent->booked.memory_bytes, 0);
        }
}

TEST(a_managed_vm_is_advised_on_and_neither_moved_nor_started) {
        STAGE(2, MANAGED "; Policy.MinBusyHosts=1; Agent.Mode=advise");

        stage_start(stage, "b", "nova-big", 1, 32);
        stage_start(stage, "a", "nova-small", 1, 1);
        stage_start(stage, "a", "nova-off", 1, 1);
        stage_shut_off(stage, "nova-off", false);
        stage_run(stage, HOURS(2));
        assert_int_equal(planner_decision(stage_agent(stage, "a"))->verdict, VERDICT_MOVE);
        stage_refused(stage, "nova-small", "b", "It belongs to Nova");

        stage_configure(stage, NULL, "Agent.Mode=act");
        stage_run(stage, HOURS(2));
        stage_ask(stage, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ .dormant_too = true });
        stage_run(stage, MINUTES(5));
        assert_only_looked(stage);
}

TEST(a_manager_moves_its_vm_and_larsd_only_books_and_verifies) {
        STAGE(2, DELEGATING);

        Actor *actor = stage_start(stage, "a", "nova", 1, 8);
        needs_add(&actor->needs, NEED_MANAGER, "Nova", NULL);
        needs_add(&actor->needs, NEED_PRIVATE_LINK, "ethernet", NULL);
        stage_report(stage, actor);
        stage_set_cost(stage, "nova", "cache", MINUTES(1), 0);
        const Move *move = begin_move(stage, "nova");
        run_errand(stage, "a", SCRIPT_MOVE, NULL);
        stage_run(stage, MINUTES(10));
        assert_int_equal(move->outcome, OUTCOME_PENDING);
        assert_false(move->unsettled);
        assert_int_equal(stage_agent(stage, "b")->booked.memory_bytes, 8 * GIB);

        manager_moves(stage, "nova", "b");
        assert_int_equal(move->outcome, OUTCOME_MOVED);
        assert_int_equal(list_length(annotations_of(stage_agent(stage, "b"), "nova")->costs), 1);
        assert_null(agent_vm(stage_agent(stage, "b"), "nova")->move);
        assert_only_looked(stage);
}

TEST(a_command_that_fails_or_only_claims_success_fails_the_move) {
        STAGE(2, DELEGATING);

        stage_start(stage, "a", "nova", 1, 8);
        const Move *move = begin_move(stage, "nova");
        run_errand(stage, "a", SCRIPT_MOVE, "No valid host.");
        assert_int_equal(move->outcome, OUTCOME_FAILED);
        assert_contains(move->detail, "No valid host.");

        move = begin_move(stage, "nova");
        run_errand(stage, "a", SCRIPT_MOVE, NULL);
        stage_run(stage, MINUTES(31));
        assert_int_equal(move->outcome, OUTCOME_FAILED);
        assert_contains(move->detail, "It still runs here");
        assert_int_equal(stage_agent(stage, "a")->mover->failures, 2);
        assert_only_looked(stage);
}

TEST(a_vm_that_its_manager_takes_elsewhere_has_not_moved_as_asked) {
        STAGE(3, DELEGATING);

        stage_start(stage, "a", "nova", 1, 8);
        const Move *move = begin_move(stage, "nova");
        run_errand(stage, "a", SCRIPT_MOVE, NULL);
        manager_moves(stage, "nova", "c");
        stage_run(stage, MINUTES(3));
        assert_int_equal(move->outcome, OUTCOME_FAILED);
        assert_contains(move->detail, "b didn't see it arrive");
        assert_only_looked(stage);
}

TEST(agents_that_restart_verify_the_move_and_do_not_repeat_the_command) {
        STAGE(2, DELEGATING);

        stage_start(stage, "a", "nova", 1, 8);
        uint64_t id = begin_move(stage, "nova")->id;
        stage_restart_agent(stage, "a");
        stage_restart_agent(stage, "b");
        stage_run(stage, MINUTES(3));
        manager_moves(stage, "nova", "b");
        assert_int_equal(agent_move(stage_agent(stage, "a"), id)->outcome, OUTCOME_MOVED);
        assert_int_equal(count_errands(stage, "a"), 1);
        assert_only_looked(stage);
}

/* --- Two copies of the VM "web", as host a sees them --- */

#define ALARM_SECONDS 30 /* longer than any grace */

static RosterEntry *holding_of(const char *vm_id, RosterState state) {
        RosterEntry *holding = record_new(&roster_entry_schema);

        *holding = (RosterEntry){ xstrdup(vm_id), xstrdup(vm_id), true, .state = state };
        return holding;
}

static void tell_a(Stage *stage, Event event) {
        (void) stage_step(stage, "a", &event, NULL);
}

static void has_copy(Stage *stage, const char *host, RosterState state) {
        _cleanup_record_ RosterEntry *holding = holding_of("web", state);

        if (streq(host, "a"))
                tell_a(stage, (Event){ EVENT_ROSTER_ENTRY, "web", .record = holding });
        else
                tell_a(stage, (Event){ EVENT_MESSAGE, .peer = host, .record = holding });
}

static void has_no_copy(Stage *stage, const char *peer) {
        _cleanup_record_ Roster *roster = record_new(&roster_schema);

        tell_a(stage, (Event){ EVENT_MESSAGE, .peer = peer, .record = roster });
}

/* Time passes, and each of `peers`, which are letters, is heard from every second. Gives a's alarm, or "".
 */
static const char *alarm_after(Stage *stage, unsigned seconds, const char *peers) {
        static Error why;

        for (unsigned i = 0; i < seconds; i++) {
                stage_run(stage, SECONDS(1));
                for (const char *peer = peers; *peer; peer++)
                        tell_a(stage, (Event){ EVENT_PEER_HEARD, .peer = (char[]){ *peer, 0 } });
        }
        return duplicates_check(stage_agent(stage, "a"), "web", &why) == REFUSAL_DUPLICATE ? why.message
                                                                                           : "";
}

/* web runs on a, and is so slow to move that a transfer outlasts a test. */
static Stage *stage_with_web(void) {
        Stage *stage = stage_new(3, STILL);

        stage_start(stage, "a", "web", 1, 1)->slowness = 200;
        stage_run(stage, MINUTES(1));
        has_copy(stage, "a", ROSTER_RUNNING);
        return stage;
}

#define STAGE_WITH_WEB _cleanup_(stage_freep) Stage *stage = stage_with_web()

TEST(two_running_copies_raise_the_alarm_within_seconds_and_nothing_moves_until_one_is_gone) {
        STAGE_WITH_WEB;

        has_copy(stage, "b", ROSTER_RUNNING);
        assert_contains(alarm_after(stage, 4, "b"),
                        "web is running on a and running on b. Two running copies");
        stage_refused(stage, "web", "c", "virsh destroy web");

        stage_ask(stage, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        stage_run(stage, MINUTES(10));
        assert_int_equal(stage_host(stage, "b")->offers + stage_host(stage, "c")->offers, 0);
        assert_int_equal(drain_stored(stage_agent(stage, "a"))->state, DRAIN_BLOCKED);

        has_no_copy(stage, "b");
        assert_string_equal(alarm_after(stage, 0, ""), "");
        assert_false(duplicates_suspected(stage_agent(stage, "a")));
        stage_run(stage, SECONDS(5));
        assert_non_null(stage_actor(stage, "web")->target);
}

TEST(a_third_host_raises_the_alarm_and_takes_neither_copy) {
        STAGE(3, STILL);

        stage_start(stage, "b", "web", 1, 1);
        stage_run(stage, MINUTES(1));
        has_copy(stage, "c", ROSTER_RUNNING);
        has_copy(stage, "b", ROSTER_RUNNING);
        assert_contains(alarm_after(stage, 4, "bc"), "running on b and running on c");
        stage_refused(stage, "web", "a", "running on b and running on c");
}

TEST(a_migration_raises_no_alarm_though_rosters_are_a_moment_apart) {
        STAGE_WITH_WEB;

        has_copy(stage, "b", ROSTER_MOVING);
        assert_string_equal(alarm_after(stage, 600, "b"), "");
        has_copy(stage, "b", ROSTER_RUNNING);
        assert_string_equal(alarm_after(stage, 2, "b"), "");
        has_copy(stage, "a", ROSTER_MOVING);
        assert_string_equal(alarm_after(stage, ALARM_SECONDS, "b"), "");
}

TEST(a_copy_that_stays_paused_raises_the_alarm_later) {
        STAGE_WITH_WEB;

        has_copy(stage, "b", ROSTER_PAUSED);
        assert_string_equal(alarm_after(stage, 8, "b"), "");
        assert_contains(alarm_after(stage, 4, "b"), "running on a and paused on b. Resuming");
        has_copy(stage, "b", ROSTER_RUNNING);
        assert_contains(alarm_after(stage, 0, ""), "Two running copies");
}

TEST(an_open_move_excuses_a_paused_copy_but_not_two_that_run) {
        STAGE_WITH_WEB;

        stage_ask(stage, "a", REQUEST_MOVE, "web", "b", (RequestOptions){ 0 });
        stage_run(stage, SECONDS(1));
        assert_int_equal(duplicates_own_state(stage_agent(stage, "b"), "web", ROSTER_PAUSED), ROSTER_MOVING);
        assert_int_equal(duplicates_own_state(stage_agent(stage, "c"), "web", ROSTER_PAUSED), ROSTER_PAUSED);

        has_copy(stage, "a", ROSTER_PAUSED);
        has_copy(stage, "b", ROSTER_RUNNING);
        assert_string_equal(alarm_after(stage, 15, "b"), "");
        has_copy(stage, "a", ROSTER_RUNNING);
        assert_contains(alarm_after(stage, 4, "b"), "Two running copies");
        assert_non_null(stage_actor(stage, "web")->target);
}

TEST(a_host_counts_only_while_it_is_heard_from_and_its_libvirt_answers) {
        STAGE_WITH_WEB;

        has_copy(stage, "b", ROSTER_RUNNING);
        assert_string_equal(alarm_after(stage, ALARM_SECONDS, "c"), "");

        (void) stage_step(stage, "b", &(Event){ EVENT_HOST_DOWN }, NULL);
        stage_run(stage, SECONDS(2));
        assert_string_equal(alarm_after(stage, ALARM_SECONDS, "b"), "");
        (void) stage_step(stage, "b", &(Event){ EVENT_HOST_UP, .host = stage_host(stage, "b")->info }, NULL);
        assert_contains(alarm_after(stage, ALARM_SECONDS, "b"), "running on b");

        tell_a(stage, (Event){ EVENT_PEER_DOWN, .peer = "b" });
        assert_string_equal(alarm_after(stage, 0, ""), "");
}

TEST(a_heartbeat_that_was_stuck_ahead_of_the_news_confirms_nothing) {
        STAGE_WITH_WEB;

        has_copy(stage, "b", ROSTER_RUNNING);
        assert_string_equal(alarm_after(stage, 10, ""), "");
        tell_a(stage, (Event){ EVENT_PEER_HEARD, .peer = "b" });
        stage_run(stage, 900 * USEC_PER_MSEC);
        assert_string_equal(alarm_after(stage, 0, ""), "");
}

TEST(a_first_release_peers_copy_counts_unless_this_host_is_sending_it) {
        _cleanup_record_ RosterEntry *own = holding_of("web", ROSTER_RUNNING);
        STAGE_WITH_WEB;

        assert_false(duplicates_need_job(stage_agent(stage, "a"), "web"));
        has_copy(stage, "b", ROSTER_UNKNOWN);
        assert_true(duplicates_need_job(stage_agent(stage, "a"), "web"));
        tell_a(stage, (Event){ EVENT_ROSTER_ENTRY, "web", .record = own, .migrating_out = true });
        assert_string_equal(alarm_after(stage, ALARM_SECONDS, "b"), "");

        has_copy(stage, "a", ROSTER_RUNNING);
        assert_contains(alarm_after(stage, 12, "b"), "running on a and running or paused on b");
}

TEST(a_third_host_cannot_judge_a_first_release_peers_copy) {
        STAGE(3, STILL);

        stage_run(stage, MINUTES(1));
        has_copy(stage, "b", ROSTER_RUNNING);
        has_copy(stage, "c", ROSTER_UNKNOWN);
        assert_string_equal(alarm_after(stage, ALARM_SECONDS, "bc"), "");
}

TEST(only_a_connected_peers_current_roster_names_it_as_having_a_vm) {
        STAGE_WITH_WEB;
        const Agent *agent = stage_agent(stage, "a");

        assert_null(duplicates_active_peer(agent, "web", NULL));
        has_copy(stage, "b", ROSTER_MOVING);
        assert_string_equal(duplicates_active_peer(agent, "web", NULL), "b");
        assert_null(duplicates_active_peer(agent, "web", "b"));
        tell_a(stage, (Event){ EVENT_PEER_UP, .peer = "b" });
        assert_null(duplicates_active_peer(agent, "web", NULL));

        tell_a(stage, (Event){ EVENT_PEER_DOWN, .peer = "b" });
        has_copy(stage, "b", ROSTER_RUNNING);
        assert_null(duplicates_active_peer(agent, "web", NULL));
}

TEST(what_one_peer_lists_is_bounded) {
        _cleanup_record_ Roster *roster = record_new(&roster_schema);
        STAGE(2, STILL);

        for (unsigned i = 1; i <= 4097; i++) {
                _cleanup_free_ char *vm_id = xasprintf("%u", i);

                list_append(&roster->entries, holding_of(vm_id, ROSTER_RUNNING));
        }
        tell_a(stage, (Event){ EVENT_MESSAGE, .peer = "b", .record = roster });
        assert_non_null(duplicates_active_peer(stage_agent(stage, "a"), "4096", NULL));
        assert_null(duplicates_active_peer(stage_agent(stage, "a"), "4097", NULL));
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
