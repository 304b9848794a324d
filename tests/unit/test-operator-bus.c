/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The operator's bus on a private dbus-daemon, for a chain of agents a - b - c that are joined by real TLS.
 * Only a is on the bus. */

#include <arpa/inet.h>
#include <errno.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/client/locate.h"
#include "dbus/loop/budget.h"
#include "dbus/operator/operator-bus.h"
#include "dbus/records/marshal.h"
#include "policy/move/guard.h"
#include "policy/move/message.h"
#include "policy/records/annotations.h"
#include "tests/unit/caps.h"
#include "tests/unit/loop.h"
#include "tests/unit/pki.h"

#define NOBODY 65534
#define BUS_CONFIGURATION                                                                             \
        "<busconfig><auth>EXTERNAL</auth><listen>unix:path=%s/bus</listen><policy context='default'>" \
        "<allow user='*'/><allow own='*'/><allow send_destination='*'/><allow receive_sender='*'/>"   \
        "</policy></busconfig>"

typedef struct BusHost {
        const char *name;
        int reservation; /* keeps other programs from its port */
        uint16_t port;
        Agent *agent;
        PeerLink *link;
        OperatorBus *bus;

        int64_t wall_offset_usec; /* as if the date had been set forward by this since the agent's start */
        unsigned requests;
        unsigned work_seconds; /* of CPU time that showing the host is made to cost */
        bool store_hangs;
        const char *only_vm;  /* of every roster; "" for none, or NULL for endless rosters */
        uint64_t store_token; /* the token of the last change that waits for the store */
        GPtrArray *queries;   /* HistoryReply: those left unanswered while the store hangs */
} BusHost;

static char *directory;
static GPid bus_daemon;
static sd_event *event;
static BusHost a, b, c;
static sd_bus *client;

static int step(void *userdata, const Event *happening, Answer *answer) {
        BusHost *host = userdata;
        Actions actions = { 0 };

        host->requests += happening->kind == EVENT_REQUEST;
        int r = agent_step(host->agent,
                           usec_shift(clock_usec(CLOCK_REALTIME), -host->wall_offset_usec),
                           happening,
                           &actions,
                           answer);
        for (size_t i = 0; i < actions_count(&actions); i++) {
                const Action *action = actions_get(&actions, i);

                if (action->kind == ACTION_ANNOUNCE)
                        operator_bus_notice(host->bus, action->topic, action->name, action->record);
        }
        actions_done(&actions);
        return r;
}

static void on_await_stored(void *userdata, uint64_t token) {
        ((BusHost *) userdata)->store_token = token;
}

/* An endless roster fills every page with entries of 1 MiB each. */
static void on_history(void *userdata, const HistoryQuery *query, HistoryReply *reply) {
        _cleanup_record_ ShownHolding *entry = record_new(&shown_holding_schema);
        _cleanup_list_ GPtrArray *records = NULL;
        BusHost *host = userdata;

        if (host->store_hangs) {
                g_ptr_array_add(host->queries, reply);
                return;
        }
        if (host->only_vm) {
                entry->name = xstrdup(host->only_vm);
                if (!isempty(host->only_vm))
                        list_append(&records, record_ref(entry));
                history_reply_finish(reply, records, 0, NULL);
                return;
        }
        entry->definition = g_strnfill(MIB, 'x');
        while (list_length(records) < query->limit)
                list_append(&records, record_ref(entry));
        history_reply_finish(reply, records, query->cursor + query->limit, NULL);
}

static void on_lacks(void *host, _unused_ GPtrArray **lacks) {
        seem_to_work(((BusHost *) host)->work_seconds);
}

static int64_t on_wall_offset(void *host) {
        return ((BusHost *) host)->wall_offset_usec;
}

static usec_t on_hook_called(_unused_ void *userdata) {
        return 0;
}

/* Fails with a message that holds a noncharacter, and is cut in the middle of a character. */
static int on_parse_domain(_unused_ const char *xml, _unused_ VmInfo **ret_info, Error *error) {
        return error_set(error, -EINVAL, "%s", "Bad \xef\xbf\xbe in caf\xc3");
}

static GArray *on_find_in_rosters(_unused_ void *userdata, _unused_ const char *vm) {
        return g_array_new(false, false, sizeof(PeerVm));
}

static void on_peer(void *host, const char *peer) {
        operator_bus_notice(((BusHost *) host)->bus, TOPIC_PEER, peer, NULL);
}

static void on_message(_unused_ void *userdata, _unused_ const char *peer, _unused_ const void *record) {
        fail_msg("A query or a reply reached the agent");
}

static void start_vm(BusHost *host, const char *name) {
        _cleanup_record_ VmInfo *vm = record_new(&vm_info_schema);

        *vm = (VmInfo){ .id = g_uuid_string_random(), .name = xstrdup(name), .size = { 1, GIB } };
        step(host, &(Event){ .kind = EVENT_VM_SEEN, .record = vm }, NULL);
}

static void host_reserve(BusHost *host, const char *name) {
        *host = (BusHost){ .name = name, .queries = g_ptr_array_new() };
        host->reservation = reserve_port(&host->port);
}

static void host_start(BusHost *host, const BusHost *one, const BusHost *other) {
        static const PeerLinkCallbacks link_callbacks = { on_peer, on_peer, on_message };
        static const OperatorBusCallbacks bus_callbacks = { step,
                                                            on_history,
                                                            on_lacks,
                                                            on_hook_called,
                                                            .await_stored = on_await_stored,
                                                            .parse_domain = on_parse_domain,
                                                            .wall_offset = on_wall_offset,
                                                            .find_in_rosters = on_find_in_rosters };
        _cleanup_free_ char *certificate = xasprintf("%s.pem", host->name),
                            *key = xasprintf("%s.key", host->name);
        _cleanup_record_ Settings *settings = settings_new();
        PeerEntry peers[] = { { one->name, "127.0.0.1", one->port },
                              { other->name, "127.0.0.1", other->port } };
        PeerLinkConfig config = { { "ca.pem", NULL, certificate, key }, "127.0.0.1", host->port, peers, 2 };

        host->agent = agent_new(host->name, settings, 1);
        host->link = peer_link_new(event, host->name, &link_callbacks, host);
        host->bus = operator_bus_new(event, host->agent, host->link, &bus_callbacks, host);
        assert_int_equal(peer_link_configure(host->link, &config, NULL), 0);
        step(host, &(Event){ .kind = EVENT_HOST_UP, .host = { 4, 16 * GIB } }, NULL);
        run_until(event, operator_bus_settled(host->bus));
}

static void host_stop(BusHost *host) {
        g_clear_pointer(&host->bus, operator_bus_free);
        g_clear_pointer(&host->link, peer_link_free);
        g_clear_pointer(&host->agent, agent_free);
        LIST_FOREACH(HistoryReply, reply, host->queries)
                history_reply_finish(reply, NULL, 0, NULL);
        g_ptr_array_set_size(host->queries, 0);
}

/* Connects to the bus as that user if the test runs as root, and otherwise as the test's own. */
static sd_bus *connect_client(uid_t uid) {
        bool drop_root = uid != 0 && geteuid() == 0;
        const char *name;
        sd_bus *bus;

        assert_true(!drop_root || seteuid(uid) == 0);
        int r = sd_bus_open_system(&bus);
        if (r >= 0)
                r = sd_bus_get_unique_name(bus, &name);
        assert_true(!drop_root || (seteuid(0) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0));
        assert_true(r >= 0);
        assert_true(sd_bus_attach_event(bus, event, SD_EVENT_PRIORITY_NORMAL) >= 0);
        return bus;
}

/* The bus admits only users that exist. Skips the test if it can't become that many besides NOBODY. */
static uid_t other_user(unsigned index) {
        for (uid_t uid = 1; geteuid() == 0 && uid < 1000; uid++)
                if (getpwuid(uid) && index-- == 0)
                        return uid;
        skip();
        return 0;
}

static int keep_message(sd_bus_message *message, void *userdata, _unused_ sd_bus_error *error) {
        sd_bus_message **kept = userdata;

        sd_bus_message_unref(*kept);
        *kept = sd_bus_message_ref(message);
        return 0;
}

#define begin_call(bus, reply, method, ...)                 \
        assert_true(sd_bus_call_method_async((bus),         \
                                             NULL,          \
                                             BUS_NAME,      \
                                             BUS_PATH,      \
                                             BUS_INTERFACE, \
                                             (method),      \
                                             keep_message,  \
                                             (reply),       \
                                             __VA_ARGS__) >= 0)

static sd_bus_message *last_reply;

/* Gives the name of the error, or "", and leaves the reply in last_reply. */
#define call(bus, method, ...)                                         \
        ({                                                             \
                last_reply = sd_bus_message_unref(last_reply);         \
                begin_call((bus), &last_reply, (method), __VA_ARGS__); \
                run_until(event, last_reply);                          \
                error_of(last_reply);                                  \
        })

static const char *error_of(sd_bus_message *reply) {
        const sd_bus_error *error = sd_bus_message_get_error(reply);

        return error ? error->name : "";
}

static const char *ask(sd_bus *bus, const char *route, const char *method) {
        return call(bus, "AskHost", "ssa{sv}", route, method, 0);
}

static GPtrArray *records_of(const Schema *schema) {
        GPtrArray *records = NULL;

        assert_true(unmarshal_list(last_reply, schema, &records) >= 0);
        return records;
}

static void start_bus_daemon(void) {
        char program[] = "dbus-daemon", file[] = "--config-file=bus.conf", print[] = "--print-address", byte;
        int output;

        assert_true(g_spawn_async_with_pipes(NULL,
                                             (char *[]){ program, file, print, NULL },
                                             NULL,
                                             G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD,
                                             NULL,
                                             NULL,
                                             &bus_daemon,
                                             NULL,
                                             &output,
                                             NULL,
                                             NULL));
        do
                assert_int_equal(read(output, &byte, 1), 1);
        while (byte != '\n');
        close(output);
}

static void stop_bus_daemon(void) {
        kill(bus_daemon, SIGTERM);
        waitpid(bus_daemon, NULL, 0);
}

TEST(a_vm_with_an_odd_name_is_an_object_that_comes_and_goes) {
        _cleanup_message_ sd_bus_message *added = NULL, *removed = NULL;
        _cleanup_(sd_bus_slot_unrefp) sd_bus_slot *one = NULL, *other = NULL;
        const char *path = "";

        assert_true(sd_bus_add_match(client,
                                     &one,
                                     "member='InterfacesAdded',arg0path='" BUS_PATH "/vm/'",
                                     keep_message,
                                     &added) >= 0);
        assert_true(sd_bus_add_match(client, &other, "member='InterfacesRemoved'", keep_message, &removed) >=
                    0);
        start_vm(&a, "é \"/");
        run_until(event, added);
        assert_true(sd_bus_message_rewind(added, true) >= 0 && sd_bus_message_read(added, "o", &path) > 0);
        assert_string_equal(path, BUS_PATH "/vm/_c3_a9_20_22_2f");
        assert_string_equal(call(client, "GetVM", "s", "é \"/"), "");

        _cleanup_free_ char *id = xstrdup(agent_vm_by_name(a.agent, "é \"/")->info->id);
        step(&a, &(Event){ .kind = EVENT_VM_GONE, .name = id, .ending = ENDING_EXITED }, NULL);
        run_until(event, removed);
        assert_string_equal(call(client, "GetVM", "s", "é \"/"), BUS_ERROR_NOT_FOUND);
}

static int count_message(_unused_ sd_bus_message *message, void *count, _unused_ sd_bus_error *error) {
        ++*(unsigned *) count;
        return 0;
}

/* Returns how many messages the host has sent since the last call. It sends a probe, and compares the serial
 * numbers. */
static uint64_t sent_since(const BusHost *host, uint64_t *cookie) {
        _cleanup_message_ sd_bus_message *probe = NULL;
        uint64_t before = *cookie;

        assert_true(sd_bus_message_new_signal(
                            operator_bus_connection(host->bus), &probe, "/", "a.b", "Probe") >= 0);
        assert_true(sd_bus_send(operator_bus_connection(host->bus), probe, cookie) >= 0);
        return *cookie - before - 1;
}

TEST(many_new_vms_are_announced_over_several_turns_of_the_loop) {
        static const char match[] = "member='InterfacesAdded',arg0path='" BUS_PATH "/vm/'";
        _cleanup_(sd_bus_slot_unrefp) sd_bus_slot *slot = NULL;
        uint64_t cookie = 0, most = 0;
        unsigned added = 0;

        assert_true(sd_bus_add_match(client, &slot, match, count_message, &added) >= 0);
        for (unsigned i = 0; i < 350; i++) {
                _cleanup_free_ char *name = xasprintf("web-%u", i);

                start_vm(&a, name);
        }

        (void) sent_since(&a, &cookie);
        run_until(event, ({
                          uint64_t sent = sent_since(&a, &cookie);

                          most = MAX(most, sent);
                          added == 350;
                  }));
        assert_in_range(most, 1, 120);
}

TEST(a_survival_curve_falls_from_near_one_to_near_zero) {
        start_vm(&a, "web");
        assert_string_equal(call(client, "GetSurvival", "s", "web"), "");

        _cleanup_list_ GPtrArray *points = records_of(&shown_survival_point_schema);
        const ShownSurvivalPoint *first = points->pdata[0], *before = first;
        LIST_FOREACH(const ShownSurvivalPoint, point, points) {
                assert_true(point->ahead_usec >= before->ahead_usec &&
                            point->probability <= before->probability);
                before = point;
        }
        assert_true(first->probability > 0.9 && before->probability < 0.1);
}

TEST(an_ordinary_user_changes_nothing) {
        assert_string_equal(call(client, "Pause", ""), SD_BUS_ERROR_ACCESS_DENIED);
        assert_string_equal(call(client, "MoveVM", "ss", "web", "b"), SD_BUS_ERROR_ACCESS_DENIED);
        assert_string_equal(ask(client, "", "Pause"), SD_BUS_ERROR_UNKNOWN_METHOD);
        assert_string_equal(ask(client, "b", "Pause"), SD_BUS_ERROR_UNKNOWN_METHOD);
        assert_string_equal(call(client, "AskHost", "ssa{sv}", "b", "Pause", 1, "Authorized", "b", true),
                            SD_BUS_ERROR_UNKNOWN_METHOD);
        assert_string_equal(call(client, "PauseHost", "s", "b"), SD_BUS_ERROR_ACCESS_DENIED);
        assert_string_equal(call(client, "Undrain", "b", false), SD_BUS_ERROR_ACCESS_DENIED);
        assert_string_equal(call(client, "ReleaseVM", "ss", "web", "backup"), SD_BUS_ERROR_ACCESS_DENIED);
        assert_int_equal(a.requests + b.requests, 0);
}

TEST(copying_a_new_vms_media_takes_the_action_for_other_hosts) {
        for (int copies = 0; copies <= 1; copies++) {
                assert_string_equal(
                        call(client, "PlaceVM", "a{sv}tb", 1, "CopyMedia", "b", copies, (uint64_t) 0, false),
                        SD_BUS_ERROR_ACCESS_DENIED);
                assert_contains(sd_bus_message_get_error(last_reply)->message,
                                copies ? "org.larsd.Agent1.change-host" : "org.larsd.Agent1.place");
        }
}

TEST(a_drain_is_answered_only_once_it_is_stored) {
        static const char *const failures[] = { NULL, "The disk is full." };

        if (geteuid() != 0)
                skip();

        _cleanup_(sd_bus_close_unrefp) sd_bus *root = connect_client(0);
        for (size_t i = 0; i < ELEMENTSOF(failures); i++) {
                _cleanup_message_ sd_bus_message *reply = NULL;

                a.store_token = 0;
                begin_call(root, &reply, "Drain", "tb", (uint64_t) 0, false);
                run_until(event, a.store_token != 0);
                /* The bus keeps replies in order, so one sent at once would be here before this one. */
                assert_string_equal(call(root, "ListVMs", ""), "");
                assert_null(reply);

                operator_bus_finish(a.bus, a.store_token, failures[i]);
                run_until(event, reply);
                assert_string_equal(error_of(reply), failures[i] ? SD_BUS_ERROR_FAILED : "");
        }
}

TEST(an_error_whose_text_dbus_cannot_carry_still_reaches_the_caller) {
        if (geteuid() != 0)
                skip();

        _cleanup_(sd_bus_close_unrefp) sd_bus *root = connect_client(0);
        assert_string_equal(call(root, "PlaceVM", "a{sv}tb", 1, "Definition", "s", "<", (uint64_t) 0, false),
                            SD_BUS_ERROR_INVALID_ARGS);
        assert_string_equal(sd_bus_message_get_error(last_reply)->message, "Bad ??? in caf?");
}

#define assert_time_from_now(at_usec, seconds) \
        assert_near(usec_to_seconds(at_usec) - usec_to_seconds(clock_usec(CLOCK_REALTIME)), seconds, 120)

TEST(times_are_shown_on_the_wall_clock_and_ages_stay) {
        _cleanup_record_ ShownJob *preview = NULL;

        /* The agent starts again, so that its clock doesn't go back. */
        host_stop(&a);
        a.wall_offset_usec = 3 * USEC_PER_DAY;
        host_start(&a, &b, &c);
        start_vm(&a, "web");

        assert_string_equal(call(client, "PreviewDrain", "tb", USEC_PER_HOUR, false), "");
        assert_true(unmarshal_record(last_reply, &shown_job_schema, &preview) >= 0);
        assert_time_from_now(preview->deadline_usec, 3600);

        RequestOptions hold = { .for_usec = 2 * USEC_PER_HOUR,
                                .cost_name = "hold",
                                .cost_usec = USEC_INFINITY };
        assert_int_equal(
                step(&a, &(Event){ EVENT_REQUEST, "web", .options = &hold, .request = REQUEST_COST }, NULL),
                0);
        assert_string_equal(ask(client, "", "ListVMs"), "");
        _cleanup_list_ GPtrArray *vms = records_of(&shown_vm_schema);
        const ShownVm *vm = vms->pdata[0];
        assert_true(vm->age_usec < USEC_PER_HOUR);
        assert_time_from_now(((const Cost *) vm->costs->pdata[0])->expires_usec, 7200);

        assert_int_equal(step(&a,
                              &(Event){ EVENT_REQUEST,
                                        .options = &(RequestOptions){ USEC_PER_HOUR },
                                        .request = REQUEST_DRAIN },
                              NULL),
                         0);
        assert_string_equal(ask(client, "", "ListJobs"), "");
        _cleanup_list_ GPtrArray *jobs = records_of(&shown_job_schema);
        assert_time_from_now(((const ShownJob *) jobs->pdata[0])->started_usec, 0);
        assert_time_from_now(((const ShownJob *) jobs->pdata[0])->deadline_usec, 3600);
}

TEST(a_query_reaches_a_peer_of_a_peer) {
        start_vm(&c, "far");
        assert_string_equal(ask(client, "c", "ListVMs"), BUS_ERROR_UNREACHABLE);
        assert_string_equal(ask(client, "b/c", "ListVMs"), "");

        _cleanup_list_ GPtrArray *vms = records_of(&shown_vm_schema);
        assert_int_equal(list_length(vms), 1);
        assert_string_equal(((ShownVm *) vms->pdata[0])->name, "far");
}

TEST(a_route_that_goes_in_circles_ends) {
        g_autoptr(GString) route = g_string_new("b");

        for (int i = 0; i < 100; i++)
                g_string_append(route, "/c/b");
        assert_string_equal(ask(client, route->str, "GetHost"), SD_BUS_ERROR_LIMITS_EXCEEDED);
        assert_string_equal(ask(client, "b/c", "GetHost"), "");
}

TEST(a_page_too_large_for_the_link_is_made_smaller) {
        uint64_t next = 0;

        /* Four entries of 1 MiB are just over the limit of a message, so the page is halved. */
        assert_string_equal(call(client, "AskHost", "ssa{sv}", "b", "ListHoldings", 1, "Limit", "u", 4), "");
        _cleanup_list_ GPtrArray *entries = records_of(&shown_holding_schema);
        assert_int_equal(list_length(entries), 2);
        assert_true(sd_bus_message_read(last_reply, "t", &next) > 0);
        assert_int_equal(next, 2);
}

TEST(only_four_queries_wait_for_a_peer_and_they_fail_when_it_dies) {
        sd_bus_message *replies[4] = { 0 };

        b.store_hangs = true;
        for (size_t i = 0; i < ELEMENTSOF(replies); i++)
                begin_call(client, &replies[i], "AskHost", "ssa{sv}", "b", "ListMoves", 0);
        run_until(event, b.queries->len == ELEMENTSOF(replies));
        assert_string_equal(ask(client, "b", "GetHost"), SD_BUS_ERROR_LIMITS_EXCEEDED);
        assert_string_equal(ask(client, "", "GetHost"), "");

        host_stop(&b);
        for (size_t i = 0; i < ELEMENTSOF(replies); i++) {
                run_until(event, replies[i]);
                assert_string_equal(error_of(replies[i]), BUS_ERROR_UNREACHABLE);
                sd_bus_message_unref(replies[i]);
        }
}

TEST(each_user_has_a_share_of_the_waiting_queries_and_four_shares_are_all) {
        sd_bus_message *replies[4][4] = { 0 };
        sd_bus *users[4];

        (void) other_user(ELEMENTSOF(users) - 1);
        a.store_hangs = true;
        for (unsigned i = 0; i < ELEMENTSOF(users); i++) {
                users[i] = connect_client(other_user(i));
                for (size_t j = 0; j < ELEMENTSOF(replies[i]); j++)
                        begin_call(users[i], &replies[i][j], "ListMoves", "tu", (uint64_t) 0, 0);
                run_until(event, a.queries->len == 4 * (i + 1));
                assert_string_equal(ask(users[i], "", "ListMoves"), SD_BUS_ERROR_LIMITS_EXCEEDED);
        }
        assert_string_equal(ask(client, "", "ListMoves"), SD_BUS_ERROR_LIMITS_EXCEEDED);

        for (size_t i = 0; i < ELEMENTSOF(users); i++)
                sd_bus_close_unref(users[i]);
}

TEST(another_users_slow_queries_leave_a_peer_within_reach) {
        sd_bus_message *replies[4] = { 0 };
        _cleanup_(sd_bus_close_unrefp) sd_bus *other = connect_client(other_user(0));

        b.store_hangs = true;
        for (size_t i = 0; i < ELEMENTSOF(replies); i++)
                begin_call(other, &replies[i], "AskHost", "ssa{sv}", "b", "ListMoves", 0);
        run_until(event, b.queries->len == ELEMENTSOF(replies));
        assert_string_equal(ask(client, "b", "GetHost"), "");
}

TEST(sixty_four_lookups_at_once_are_answered_though_slow_queries_wait) {
        sd_bus_message *slow[4] = { 0 }, *replies[64] = { 0 };

        c.store_hangs = true;
        for (size_t i = 0; i < ELEMENTSOF(slow); i++)
                begin_call(client, &slow[i], "AskHost", "ssa{sv}", "b/c", "ListMoves", 0);
        run_until(event, c.queries->len == ELEMENTSOF(slow));

        for (size_t i = 0; i < ELEMENTSOF(replies); i++)
                begin_call(client,
                           &replies[i],
                           "AskHost",
                           "ssa{sv}",
                           "b/c",
                           i % 2 ? "LocateVM" : "ListLeftovers",
                           0);
        for (size_t i = 0; i < ELEMENTSOF(replies); i++) {
                run_until(event, replies[i]);
                assert_string_equal(error_of(replies[i]), "");
                sd_bus_message_unref(replies[i]);
        }
}

TEST(lookups_pass_when_costly_queries_have_spent_their_half_of_a_peers_budget) {
        *peer_link_budget(a.link, "b") = *peer_link_budget(b.link, "a") = (Budget){ 0 };
        budget_spend(peer_link_budget(a.link, "b"), BUDGET_BURST_USEC * 2 / 3);
        budget_spend(peer_link_budget(b.link, "a"), BUDGET_BURST_USEC * 2 / 3);
        assert_string_equal(ask(client, "b", "LocateVM"), "");
}

typedef struct RosterOutcome {
        GPtrArray *keepers;
        GPtrArray *presences;
        int result;
        int done;
} RosterOutcome;

/* The client blocks, so it can't share the agents' thread. */
static void *read_roster(void *userdata) {
        _cleanup_(sd_bus_close_unrefp) sd_bus *bus = NULL;
        RosterOutcome *reading = userdata;

        reading->result = sd_bus_open_system(&bus);
        if (reading->result >= 0)
                reading->result = locate_read_roster(bus,
                                                     reading->keepers,
                                                     &(MappedHost){ .name = (char *) "x" },
                                                     &reading->presences,
                                                     NULL);
        g_atomic_int_set(&reading->done, true);
        return NULL;
}

/* The keepers' routes have commas between them. `expected` is the VM, "" for none, or "failed". */
static void assert_roster(const char *routes, const char *expected) {
        g_auto(GStrv) each = g_strsplit(routes, ",", -1);
        g_autoptr(GPtrArray) keepers = g_ptr_array_new_with_free_func(free);
        RosterOutcome reading = { keepers };

        for (char **route = each; *route; route++) {
                MappedHost *keeper = new0(MappedHost, 1);

                keeper->name = keeper->route = *route;
                g_ptr_array_add(keepers, keeper);
        }
        GThread *thread = g_thread_new("client", read_roster, &reading);
        run_until(event, g_atomic_int_get(&reading.done));
        g_thread_join(thread);

        _cleanup_list_ GPtrArray *presences = reading.presences;
        const char *vm = presences ? ((const Presence *) presences->pdata[0])->name : "";
        assert_string_equal(reading.result < 0 ? "failed" : vm, expected);
}

TEST(a_roster_comes_from_the_next_keeper_if_one_fails_hangs_or_has_none) {
        a.only_vm = "";
        b.store_hangs = true;
        c.only_vm = "web";

        assert_roster("unknown,b/c", "web");
        assert_roster("b,b/c", "web");
        assert_roster("a,b/c", "web");
        assert_roster("a,b", "");
        assert_roster("", "");
        assert_roster("unknown,b", "failed");
}

TEST(a_user_who_hammers_the_bus_is_refused_on_every_connection_and_root_is_not) {
        _cleanup_(sd_bus_close_unrefp) sd_bus *second = connect_client(NOBODY);

        a.work_seconds = 60;
        assert_string_equal(ask(client, "", "GetHost"), "");
        assert_string_equal(call(client, "ListVMs", ""), SD_BUS_ERROR_LIMITS_EXCEEDED);
        assert_string_equal(call(second, "ListVMs", ""), SD_BUS_ERROR_LIMITS_EXCEEDED);

        if (geteuid() == 0) {
                _cleanup_(sd_bus_close_unrefp) sd_bus *root = connect_client(0);

                assert_string_equal(ask(root, "", "GetHost"), "");
                assert_string_equal(call(root, "Pause", ""), "");
                assert_true(a.agent->mover->paused);
        }
}

TEST(the_agent_returns_to_a_bus_that_restarts) {
        sd_bus_message *lost = NULL;

        a.store_hangs = true;
        begin_call(client, &lost, "ListMoves", "tu", (uint64_t) 0, 0);
        run_until(event, a.queries->len == 1);
        client = sd_bus_close_unref(client);
        host_stop(&b);
        host_stop(&c);

        stop_bus_daemon();
        run_until(event, operator_bus_error(a.bus));
        start_bus_daemon();
        run_until(event, !operator_bus_error(a.bus));
        client = connect_client(NOBODY);
        assert_string_equal(call(client, "ListVMs", ""), "");
}

static bool chain_is_up(void) {
        return link_at_rest(a.link) && link_at_rest(b.link) && link_at_rest(c.link) &&
               peer_link_peer(a.link, "b")->up && peer_link_peer(b.link, "a")->up &&
               peer_link_peer(b.link, "c")->up && peer_link_peer(c.link, "b")->up;
}

/* Host a starts first, so it is the one that owns the bus name. */
static int setup(_unused_ void **state) {
        start_bus_daemon();
        assert_true(sd_event_new(&event) >= 0);
        host_reserve(&a, "a");
        host_reserve(&b, "b");
        host_reserve(&c, "c");
        host_start(&a, &a, &b);
        host_start(&b, &a, &c);
        host_start(&c, &b, &c);
        run_until(event, chain_is_up());
        client = connect_client(NOBODY);
        return 0;
}

static int teardown(_unused_ void **state) {
        BusHost *hosts[] = { &a, &b, &c };

        last_reply = sd_bus_message_unref(last_reply);
        client = sd_bus_close_unref(client);
        for (size_t i = 0; i < ELEMENTSOF(hosts); i++) {
                host_stop(hosts[i]);
                g_ptr_array_unref(hosts[i]->queries);
                close(hosts[i]->reservation);
        }
        event = sd_event_unref(event);
        stop_bus_daemon();
        return 0;
}

#define BUS_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void) {
        const struct CMUnitTest tests[] = {
                BUS_TEST(a_vm_with_an_odd_name_is_an_object_that_comes_and_goes),
                BUS_TEST(many_new_vms_are_announced_over_several_turns_of_the_loop),
                BUS_TEST(a_survival_curve_falls_from_near_one_to_near_zero),
                BUS_TEST(an_ordinary_user_changes_nothing),
                BUS_TEST(copying_a_new_vms_media_takes_the_action_for_other_hosts),
                BUS_TEST(a_drain_is_answered_only_once_it_is_stored),
                BUS_TEST(an_error_whose_text_dbus_cannot_carry_still_reaches_the_caller),
                BUS_TEST(times_are_shown_on_the_wall_clock_and_ages_stay),
                BUS_TEST(a_query_reaches_a_peer_of_a_peer),
                BUS_TEST(a_route_that_goes_in_circles_ends),
                BUS_TEST(a_page_too_large_for_the_link_is_made_smaller),
                BUS_TEST(only_four_queries_wait_for_a_peer_and_they_fail_when_it_dies),
                BUS_TEST(each_user_has_a_share_of_the_waiting_queries_and_four_shares_are_all),
                BUS_TEST(another_users_slow_queries_leave_a_peer_within_reach),
                BUS_TEST(sixty_four_lookups_at_once_are_answered_though_slow_queries_wait),
                BUS_TEST(lookups_pass_when_costly_queries_have_spent_their_half_of_a_peers_budget),
                BUS_TEST(a_roster_comes_from_the_next_keeper_if_one_fails_hangs_or_has_none),
                BUS_TEST(a_user_who_hammers_the_bus_is_refused_on_every_connection_and_root_is_not),
                BUS_TEST(the_agent_returns_to_a_bus_that_restarts),
        };

        /* Another user must be able to reach the socket. */
        directory = g_mkdtemp_full(xstrdup("/tmp/larsd-bus-XXXXXX"), 0711);
        if (!directory || chmod(directory, 0711) < 0 || chdir(directory) < 0)
                return EXIT_FAILURE;

        _cleanup_free_ char *configuration = xasprintf(BUS_CONFIGURATION, directory);
        _cleanup_free_ char *address = xasprintf("unix:path=%s/bus", directory);
        if (!g_file_set_contents("bus.conf", configuration, -1, NULL) ||
            setenv("DBUS_SYSTEM_BUS_ADDRESS", address, true) < 0)
                return EXIT_FAILURE;

        log_set_max_priority(LOG_ERR);
        pki_issue((Issue){ "ca" });
        pki_issue((Issue){ "a", "ca", .names = { "a" } });
        pki_issue((Issue){ "b", "ca", .names = { "b" } });
        pki_issue((Issue){ "c", "ca", .names = { "c" } });

        int failed = cmocka_run_group_tests(tests, NULL, NULL);
        remove_flat_directory(directory);
        return failed;
}
