/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Starts and stops the chain's agents and its bus, and stands in for their daemons. */

#include "tests/unit/bus-chain.h"

#include <errno.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "policy/whereabouts.h"
#include "tests/unit/pki.h"

#define BUS_CONFIGURATION                                                                             \
        "<busconfig><auth>EXTERNAL</auth><listen>unix:path=%s/bus</listen><policy context='default'>" \
        "<allow user='*'/><allow own='*'/><allow send_destination='*'/><allow receive_sender='*'/>"   \
        "</policy></busconfig>"

static char *directory;
static GPid bus_daemon;

sd_event *event;
BusHost a, b, c;
sd_bus *client;
sd_bus_message *last_reply;

int step(void *userdata, const Event *happening, Answer *answer) {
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

void start_vm(BusHost *host, const char *name) {
        _cleanup_record_ VmInfo *vm = record_new(&vm_info_schema);

        *vm = (VmInfo){ .id = g_uuid_string_random(), .name = xstrdup(name), .size = { 1, GIB } };
        step(host, &(Event){ .kind = EVENT_VM_SEEN, .record = vm }, NULL);
}

static void host_reserve(BusHost *host, const char *name) {
        *host = (BusHost){ .name = name, .queries = g_ptr_array_new() };
        host->reservation = reserve_port(&host->port);
}

void host_start(BusHost *host, const BusHost *one, const BusHost *other) {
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

void host_stop(BusHost *host) {
        g_clear_pointer(&host->bus, operator_bus_free);
        g_clear_pointer(&host->link, peer_link_free);
        g_clear_pointer(&host->agent, agent_free);
        LIST_FOREACH(HistoryReply, reply, host->queries)
                history_reply_finish(reply, NULL, 0, NULL);
        g_ptr_array_set_size(host->queries, 0);
}

sd_bus *connect_client(uid_t uid) {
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

uid_t other_user(unsigned index) {
        for (uid_t uid = 1; geteuid() == 0 && uid < 1000; uid++)
                if (getpwuid(uid) && index-- == 0)
                        return uid;
        skip();
        return 0;
}

int keep_message(sd_bus_message *message, void *userdata, _unused_ sd_bus_error *error) {
        sd_bus_message **kept = userdata;

        sd_bus_message_unref(*kept);
        *kept = sd_bus_message_ref(message);
        return 0;
}

const char *error_of(sd_bus_message *reply) {
        const sd_bus_error *error = sd_bus_message_get_error(reply);

        return error ? error->name : "";
}

const char *ask(sd_bus *bus, const char *route, const char *method) {
        return call(bus, "AskHost", "ssa{sv}", route, method, 0);
}

GPtrArray *records_of(const Schema *schema) {
        GPtrArray *records = NULL;

        assert_true(unmarshal_list(last_reply, schema, &records) >= 0);
        return records;
}

void start_bus_daemon(void) {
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

void stop_bus_daemon(void) {
        kill(bus_daemon, SIGTERM);
        waitpid(bus_daemon, NULL, 0);
}

bool chain_is_up(void) {
        return link_at_rest(a.link) && link_at_rest(b.link) && link_at_rest(c.link) &&
               peer_link_peer(a.link, "b")->up && peer_link_peer(b.link, "a")->up &&
               peer_link_peer(b.link, "c")->up && peer_link_peer(c.link, "b")->up;
}

/* Host a starts first, so it is the one that owns the bus name. */
int chain_setup(_unused_ void **state) {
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

int chain_teardown(_unused_ void **state) {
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

int chain_group_setup(_unused_ void **state) {
        /* Another user must be able to reach the socket. */
        directory = g_mkdtemp_full(xstrdup("/tmp/larsd-bus-XXXXXX"), 0711);
        if (!directory || chmod(directory, 0711) < 0 || chdir(directory) < 0)
                return -1;

        _cleanup_free_ char *configuration = xasprintf(BUS_CONFIGURATION, directory);
        _cleanup_free_ char *address = xasprintf("unix:path=%s/bus", directory);
        if (!g_file_set_contents("bus.conf", configuration, -1, NULL) ||
            setenv("DBUS_SYSTEM_BUS_ADDRESS", address, true) < 0)
                return -1;

        log_set_max_priority(LOG_ERR);
        pki_issue((Issue){ "ca" });
        pki_issue((Issue){ "a", "ca", .names = { "a" } });
        pki_issue((Issue){ "b", "ca", .names = { "b" } });
        pki_issue((Issue){ "c", "ca", .names = { "c" } });
        return 0;
}

int chain_group_teardown(_unused_ void **state) {
        remove_flat_directory(directory);
        return 0;
}
