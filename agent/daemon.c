/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/daemon.h"

#include <errno.h>
#include <sys/random.h>

#include "agent/actions/power-switch.h"
#include "agent/actions/script-runner.h"
#include "agent/actions/task-runner.h"
#include "agent/actions/vm-settings.h"
#include "agent/host/domain-tracker.h"
#include "agent/host/guard-server.h"
#include "agent/host/session.h"
#include "agent/host/spool-reader.h"
#include "agent/host/usage-sampler.h"
#include "agent/libvirt/domain-xml.h"
#include "agent/log/journal.h"
#include "agent/loop/clock.h"
#include "agent/network/link-monitor.h"
#include "agent/network/peers.h"
#include "agent/network/rosters.h"
#include "agent/report/history.h"
#include "agent/report/metrics.h"
#include "agent/report/service-status.h"
#include "base/alloc.h"
#include "policy/records/decision.h"

/* Each may be held by a VM that is stuck, and libvirtd has only 20 workers of its own. */
#define OBSERVER_THREADS 10
#define HELPER_THREADS 3

/* After a crash of the host, its VMs are known to have run until at most this long before. */
#define CHORES_USEC (5 * USEC_PER_MINUTE)

/* A move goes on without the daemon and is taken up at the next start, so only the store gets much time. */
#define STOP_WORKERS_USEC USEC_PER_SEC
#define STOP_STORE_USEC (10 * USEC_PER_SEC)

#define MEMO_KEY "watch"

static void on_stored(void *userdata, uint64_t token, const char *failure) {
        daemon_feed(userdata, &(Event){ .kind = EVENT_STORED, .id = token, .name = failure });
}

/* A decision is noticed again when its outcome changes, which its moves have logged already. */
static bool is_new_decision(Daemon *daemon, const Decision *decision) {
        bool is_new = decision->id > daemon->last_decision_id;

        daemon->last_decision_id = MAX(daemon->last_decision_id, decision->id);
        return is_new;
}

static void give_notice(Daemon *daemon, const Action *action) {
        if (action->topic == TOPIC_MOVE || action->topic == TOPIC_MOVE_GONE)
                task_runner_move_changed(daemon->runner, action->record, action->topic == TOPIC_MOVE_GONE);
        if (action->topic == TOPIC_MOVE)
                rosters_move_changed(daemon->rosters, action->record);
        if (action->topic != TOPIC_DECISION || is_new_decision(daemon, action->record))
                journal_notice(daemon->agent, action);
        if (daemon->bus)
                operator_bus_notice(daemon->bus, action->topic, action->name, action->record);
        metrics_notice(daemon->metrics, action);
        service_status_changed(daemon->status);
}

static void carry_out(Daemon *daemon, const Action *action) {
        switch (action->kind) {
        case ACTION_SEND:
                (void) peer_link_send(daemon->link, action->name, action->record);
                break;
        case ACTION_STORE:
                store_put(daemon->store, (int) action->table, action->name, action->record, action->archive);
                if (action->token != 0)
                        store_await(daemon->store, on_stored, daemon, action->token);
                break;
        case ACTION_TASK:
                task_runner_run(daemon->runner, action->record);
                break;
        case ACTION_RECORD_BIRTH:
                task_runner_record_birth(daemon->runner, action->record);
                break;
        case ACTION_SLEEP:
                power_switch_sleep(daemon->power);
                break;
        case ACTION_WAKE:
                power_switch_wake(daemon->power, action->record);
                break;
        case ACTION_RUN_SCRIPT:
                script_runner_start(daemon->errands, action->record);
                break;
        case ACTION_ANNOUNCE:
                give_notice(daemon, action);
                break;
        }
}

int daemon_request(Daemon *daemon, const Event *event, Answer *answer) {
        Actions *actions = &daemon->actions;
        int r = agent_step(daemon->agent, clock_now(), event, actions, answer);

        /* Notices come last: a guest may be waiting for a Commit, and writing to the log can take time. */
        for (size_t i = 0; i < actions_count(actions); i++)
                if (actions_get(actions, i)->kind != ACTION_ANNOUNCE)
                        carry_out(daemon, actions_get(actions, i));
        for (size_t i = 0; i < actions_count(actions); i++)
                if (actions_get(actions, i)->kind == ACTION_ANNOUNCE)
                        carry_out(daemon, actions_get(actions, i));

        timer_set(daemon->tick, actions->wake_usec);
        actions_clear(actions);
        return r;
}

void daemon_feed(Daemon *daemon, const Event *event) {
        (void) daemon_request(daemon, event, NULL);
}

static int on_tick(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        daemon_feed(userdata, &(Event){ .kind = EVENT_TICK });
        return 0;
}

void daemon_save_memo(Daemon *daemon) {
        _cleanup_record_ WatchRecord *copy = record_copy(daemon->watch_record);

        store_put(daemon->store, STORE_TABLE_WATCH, MEMO_KEY, copy, false);
}

static int on_chores(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        Daemon *daemon = userdata;

        daemon_save_memo(daemon);
        spool_reader_check(daemon->spooler);
        if (peers_are_known(daemon->peers)) {
                rosters_archive_former_peers(daemon->rosters);
                power_switch_prune(daemon->power);
        }
        store_prune(daemon->store, usec_sub(clock_now(), daemon->config->history_usec));
        timer_start(source, CHORES_USEC);
        return 0;
}

static void on_store_changed(void *userdata) {
        Daemon *daemon = userdata;

        if (store_is_broken(daemon->store))
                daemon_feed(daemon,
                            &(Event){ .kind = EVENT_STORE_BROKEN, .name = store_failure(daemon->store) });
        status_set_lack(daemon->status, LACK_STORE, store_failure(daemon->store));
}

static void restore(Daemon *daemon) {
        _cleanup_list_ GPtrArray *rows = store_load(daemon->store);

        LIST_FOREACH(const StoredRow, row, rows) {
                int table = store_table_of(daemon->store, row);

                if (table == STORE_TABLE_WATCH)
                        record_assign(&daemon->watch_record, row->record);
                else
                        daemon_feed(daemon,
                                    &(Event){ .kind = EVENT_RESTORE,
                                              .table = (Table) table,
                                              .name = row->key,
                                              .record = row->record });
        }
        on_store_changed(daemon);
}

static int check_reloadable(const Config *old, const Config *config, Error *error) {
        const char *key = NULL;

        if (!streq(old->name, config->name))
                key = "The host's name";
        else if (!streq(old->libvirt_uri, config->libvirt_uri))
                key = "LibvirtURI=";
        else if (!streq(old->state_directory, config->state_directory))
                key = "StateDirectory=";
        return key ? error_set(error, -EINVAL, "%s cannot change in a reload; restart larsd.", key) : 0;
}

static void check_model(Daemon *daemon) {
        const char *cause = daemon->config->settings->network_error;
        _cleanup_free_ char *lack =
                cause ? xasprintf("%s The hand-made rule decides until a reload finds a model.", cause)
                      : NULL;

        status_set_lack(daemon->status, LACK_MODEL, lack);
}

static int reload(Daemon *daemon, Error *error) {
        _cleanup_record_ Config *config = NULL;

        int r = config_load(daemon->config_path, &config, error);
        if (r >= 0)
                r = check_reloadable(daemon->config, config, error);
        if (r < 0)
                return error_set(error, r, "%s The old configuration stays in force.", error->message);

        record_assign(&daemon->config, config);
        journal_set_level((int) config->log_level);
        daemon_feed(daemon, &(Event){ .kind = EVENT_SETTINGS, .record = config->settings });
        check_model(daemon);
        spool_reader_check(daemon->spooler);
        guard_server_configure(daemon->gate);
        r = peers_configure(daemon->peers, error);
        if (peers_are_known(daemon->peers))
                power_switch_prune(daemon->power);
        return r;
}

int daemon_reload(Daemon *daemon, Error *error) {
        service_status_reloading(daemon->status);

        int r = reload(daemon, error);
        if (r < 0)
                journal_write(ENTRY_RELOAD_FAILED, NULL, "%s", error->message);
        else
                journal_write(ENTRY_RELOADED, NULL, "Reloaded the configuration and the certificates.");
        service_status_reloaded(daemon->status);
        return r;
}

static int on_request(void *userdata, const Event *event, Answer *answer) {
        return daemon_request(userdata, event, answer);
}

static void on_history(void *userdata, const HistoryQuery *query, HistoryReply *reply) {
        history_answer(((Daemon *) userdata)->store, query, reply);
}

static void on_lacks(void *userdata, GPtrArray **lacks) {
        status_list_lacks(((Daemon *) userdata)->status, lacks);
}

static usec_t on_hook_called(void *userdata) {
        return ((Daemon *) userdata)->watch_record->hook_called_usec;
}

static int on_reload(void *userdata, Error *error) {
        return daemon_reload(userdata, error);
}

static void on_change_stored(void *userdata, uint64_t token, const char *failure) {
        _cleanup_free_ char *message =
                failure ? xasprintf("The change is in force, but would not outlast a restart. %s", failure)
                        : NULL;

        operator_bus_finish(((Daemon *) userdata)->bus, token, message);
}

static void on_await_stored(void *userdata, uint64_t token) {
        store_await(((Daemon *) userdata)->store, on_change_stored, userdata, token);
}

static void on_change_settings(void *userdata, const char *vm_id, const GPtrArray *changes, uint64_t token) {
        vm_settings_change(userdata, vm_id, changes, token);
}

static const OperatorBusCallbacks bus_callbacks = { on_request,         on_history,          on_lacks,
                                                    on_hook_called,     on_reload,           on_await_stored,
                                                    on_change_settings, domain_xml_parse_new };

/* None of these feeds the agent before the loop runs. */
static void make_parts(Daemon *daemon) {
        daemon->tick = timer_new(daemon->loop, on_tick, daemon);
        daemon->chores = timer_new(daemon->loop, on_chores, daemon);
        daemon->connections = connections_new(daemon->config->libvirt_uri);
        daemon->observers = workers_new(daemon->loop, OBSERVER_THREADS);
        daemon->helpers = workers_new(daemon->loop, HELPER_THREADS);
        daemon->status = service_status_new(daemon);
        daemon->errands = script_runner_new(daemon);
        daemon->inventory = domain_tracker_new(daemon);
        daemon->links = link_monitor_new(daemon);
        daemon->metrics = metrics_new(daemon);
        daemon->peers = peers_new(daemon);
        daemon->power = power_switch_new(daemon);
        daemon->rosters = rosters_new(daemon);
        daemon->runner = task_runner_new(daemon);
        daemon->usage = usage_sampler_new(daemon);
        daemon->watcher = libvirt_session_new(daemon);
}

int daemon_new(sd_event *loop, const char *config_path, const Config *config, Daemon **ret, Error *error) {
        Daemon *daemon = *ret = new0(Daemon, 1);
        uint64_t seed;

        *daemon = (Daemon){ .loop = loop, .config_path = config_path, .config = record_ref(config) };
        if (getrandom(&seed, sizeof seed, 0) < 0)
                return error_set(error, -EIO, "Cannot get a random seed: %s.", g_strerror(errno));

        int r = store_new(loop, config->state_directory, on_store_changed, daemon, &daemon->store, error);
        if (r < 0)
                return r;

        daemon->agent = agent_new(config->name, config->settings, seed);
        daemon->watch_record = record_new(&watch_record_schema);
        make_parts(daemon);
        restore(daemon);
        task_runner_expire_marks(daemon->runner);
        check_model(daemon);
        daemon->spooler = spool_reader_new(daemon);
        daemon->gate = guard_server_new(daemon);
        daemon->bus = operator_bus_new(loop, daemon->agent, daemon->link, &bus_callbacks, daemon);
        (void) peers_configure(daemon->peers, NULL);
        timer_start(daemon->chores, 0);
        return 0;
}

bool daemon_stop(Daemon *daemon) {
        if (!daemon->agent)
                return true;

        daemon_save_memo(daemon);
        bool stopped = store_stop(daemon->store, clock_now() + STOP_STORE_USEC);

        usec_t deadline_usec = clock_now() + STOP_WORKERS_USEC;
        stopped &= task_runner_stop(daemon->runner, deadline_usec);
        stopped &= workers_stop(daemon->observers, deadline_usec);
        stopped &= workers_stop(daemon->helpers, deadline_usec);
        stopped &= peers_stop(daemon->peers, deadline_usec);
        stopped &= libvirt_session_stop(daemon->watcher, deadline_usec);
        return stopped;
}

static void free_parts(Daemon *daemon) {
        operator_bus_free(daemon->bus);
        workers_free(daemon->observers);
        workers_free(daemon->helpers);
        script_runner_free(daemon->errands);
        guard_server_free(daemon->gate);
        libvirt_session_free(daemon->watcher);
        usage_sampler_free(daemon->usage);
        spool_reader_free(daemon->spooler);
        task_runner_free(daemon->runner);
        rosters_free(daemon->rosters);
        power_switch_free(daemon->power);
        metrics_free(daemon->metrics);
        peers_free(daemon->peers);
        link_monitor_free(daemon->links);
        domain_tracker_free(daemon->inventory);
        service_status_free(daemon->status);
        connections_free(daemon->connections);
        sd_event_source_disable_unref(daemon->tick);
        sd_event_source_disable_unref(daemon->chores);
}

void daemon_free(Daemon *daemon) {
        store_free(daemon->store);
        if (daemon->agent) {
                free_parts(daemon);
                agent_free(daemon->agent);
        }
        actions_done(&daemon->actions);
        record_unref(daemon->watch_record);
        record_unref(daemon->config);
        free(daemon);
}
