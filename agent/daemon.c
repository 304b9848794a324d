/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Wires the daemon's parts to the agent and to each other. daemon.h lists them. */

#include "agent/daemon.h"

#include <errno.h>
#include <sys/random.h>

#include "agent/actions/fence-runner.h"
#include "agent/actions/power-switch.h"
#include "agent/actions/script-runner.h"
#include "agent/actions/task-runner.h"
#include "agent/actions/vm-settings.h"
#include "agent/host/domain-tracker.h"
#include "agent/host/guard-marks.h"
#include "agent/host/guard-server.h"
#include "agent/host/restart-reporter.h"
#include "agent/host/session.h"
#include "agent/host/spool-reader.h"
#include "agent/libvirt/domain-xml.h"
#include "agent/log/journal.h"
#include "agent/loop/clock.h"
#include "agent/network/link-monitor.h"
#include "agent/network/peers.h"
#include "agent/network/rosters.h"
#include "agent/report/history.h"
#include "agent/report/metrics.h"
#include "agent/report/report-cache.h"
#include "agent/report/service-status.h"
#include "base/alloc.h"
#include "base/log.h"
#include "policy/records/absence.h"
#include "policy/records/decision.h"

/* A call to a VM that is stuck holds its thread, and libvirtd has only 20 workers of its own. */
#define LIBVIRT_THREADS 10
#define FILE_THREADS 3

/* This also bounds how much of its VMs' lives the daemon forgets when the host crashes. */
#define HOUSEKEEPING_USEC (5 * USEC_PER_MINUTE)

/* A move goes on without the daemon and is taken up at the next start, so only the store gets much time. */
#define STOP_WORKERS_USEC USEC_PER_SEC
#define STOP_STORE_USEC (10 * USEC_PER_SEC)

struct Daemon {
        const char *config_path; /* NULL for the default */
        Config *config;

        Agent *agent;
        AgentHandle handle;
        Actions actions;
        sd_event_source *tick, *housekeeping;
        uint64_t last_decision_id;

        /* The parts. Each may use those above it. */
        Store *store;
        WatchProgress *progress;
        Health *health;
        Connections *connections;
        Workers *libvirt_workers; /* for calls to libvirt that belong to no move */
        Workers *file_workers;    /* for files and netlink, which must not wait for libvirt */
        Peers *peers;
        PeerLink *link; /* belongs to `peers` */
        LinkMonitor *links;
        Rosters *rosters;
        RestartReporter *restart_reporter;
        DomainTracker *tracker;
        SpoolReader *spool;
        GuardServer *guard;
        GuardMarks *marks;
        LibvirtSession *session;
        TaskRunner *tasks;
        ScriptRunner *scripts;
        PowerSwitch *power;
        FenceRunner *fences;
        Metrics *metrics;
        ReportCache *reports;
        ServiceStatus *status;
        OperatorBus *bus; /* NULL until the agent is restored */
};

/* --- Stepping the agent --- */

static void feed(void *userdata, const Event *event);

static void on_stored(void *userdata, uint64_t token, const char *failure) {
        feed(userdata, &(Event){ .kind = EVENT_STORED, .id = token, .name = failure });
}

/* A decision is announced again when its outcome changes, which its moves have logged already. */
static bool is_new_decision(Daemon *daemon, const Decision *decision) {
        bool is_new = decision->id > daemon->last_decision_id;

        daemon->last_decision_id = MAX(daemon->last_decision_id, decision->id);
        return is_new;
}

static void announce(Daemon *daemon, const Action *action) {
        if (action->topic == TOPIC_MOVE || action->topic == TOPIC_MOVE_GONE)
                task_runner_move_changed(daemon->tasks, action->record, action->topic == TOPIC_MOVE_GONE);
        if (action->topic == TOPIC_MOVE)
                rosters_move_changed(daemon->rosters, action->record);
        if (action->topic == TOPIC_OWNERSHIP)
                guard_marks_update(daemon->marks);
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
                task_runner_run(daemon->tasks, action->record);
                break;
        case ACTION_RECORD_BIRTH:
                task_runner_record_birth(daemon->tasks, action->record);
                break;
        case ACTION_SLEEP:
                power_switch_sleep(daemon->power, daemon->config);
                break;
        case ACTION_WAKE:
                power_switch_wake(daemon->power, daemon->config, action->record);
                break;
        case ACTION_READ_ROSTER:
                rosters_read(daemon->rosters, action->name, action->token);
                break;
        case ACTION_FENCE:
                fence_runner_start(daemon->fences, daemon->config, action->name, action->token);
                break;
        case ACTION_RUN_SCRIPT:
                script_runner_start(daemon->scripts, action->record);
                break;
        case ACTION_ANNOUNCE:
                announce(daemon, action);
                break;
        }
}

/* Steps the agent and carries out its actions, none of which steps it again before this returns. */
static int step(void *userdata, const Event *event, Answer *answer) {
        Daemon *daemon = userdata;
        Actions *actions = &daemon->actions;
        int r = agent_step(daemon->agent, clock_now(), event, actions, answer);

        /* Announcements come last: a guest may be waiting for a Commit, and writing to the log can take
         * time. */
        for (size_t i = 0; i < actions_count(actions); i++)
                if (actions_get(actions, i)->kind != ACTION_ANNOUNCE)
                        carry_out(daemon, actions_get(actions, i));
        for (size_t i = 0; i < actions_count(actions); i++)
                if (actions_get(actions, i)->kind == ACTION_ANNOUNCE)
                        carry_out(daemon, actions_get(actions, i));

        restart_reporter_event(daemon->restart_reporter, event);
        timer_set(daemon->tick, actions->wake_usec);
        actions_clear(actions);
        return r;
}

static void feed(void *userdata, const Event *event) {
        (void) step(userdata, event, NULL);
}

static int on_tick(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        feed(userdata, &(Event){ .kind = EVENT_TICK });
        return 0;
}

/* --- The store --- */

static int on_housekeeping(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        Daemon *daemon = userdata;

        watch_progress_save(daemon->progress);
        spool_reader_check(daemon->spool, daemon->config->libvirt_uri);
        if (peers_are_known(daemon->peers)) {
                rosters_archive_former_peers(daemon->rosters);
                power_switch_prune(daemon->power, daemon->link);
        }
        store_prune(daemon->store, usec_sub(clock_now(), daemon->config->history_usec));
        timer_start(source, HOUSEKEEPING_USEC);
        return 0;
}

static void on_store_changed(void *userdata) {
        Daemon *daemon = userdata;

        if (store_is_broken(daemon->store))
                feed(daemon, &(Event){ .kind = EVENT_STORE_BROKEN, .name = store_failure(daemon->store) });
        health_set_lack(daemon->health, LACK_STORE, store_failure(daemon->store));
}

static void restore(Daemon *daemon) {
        _cleanup_list_ GPtrArray *rows = store_load(daemon->store);

        LIST_FOREACH(const StoredRow, row, rows) {
                int table = store_table_of(daemon->store, row);

                if (table == STORE_TABLE_WATCH)
                        watch_progress_restore(daemon->progress, row->record);
                else if (table == STORE_TABLE_PEER_NAMES)
                        (void) peer_link_set_own_name(
                                daemon->link, row->key, ((const PeerName *) row->record)->own_name);
                else
                        feed(daemon,
                             &(Event){ .kind = EVENT_RESTORE,
                                       .table = (Table) table,
                                       .name = row->key,
                                       .record = row->record });
        }
        on_store_changed(daemon);
}

/* --- The configuration --- */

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

        health_set_lack(daemon->health, LACK_MODEL, lack);
}

/* Opens what the configuration calls for, and reports what is lacking. */
static int configure_parts(Daemon *daemon, Error *error) {
        check_model(daemon);
        spool_reader_check(daemon->spool, daemon->config->libvirt_uri);
        guard_server_configure(daemon->guard);
        guard_marks_update(daemon->marks);
        return peers_configure(daemon->peers, daemon->config, error);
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
        metrics_set_path(daemon->metrics, config->metrics_file);
        report_cache_clear(daemon->reports);
        feed(daemon, &(Event){ .kind = EVENT_SETTINGS, .record = config->settings });
        r = configure_parts(daemon, error);
        if (peers_are_known(daemon->peers))
                power_switch_prune(daemon->power, daemon->link);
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

/* --- What the operator's bus asks for --- */

static void on_history(void *userdata, const HistoryQuery *query, HistoryReply *reply) {
        const Daemon *daemon = userdata;

        history_answer(daemon->agent, daemon->store, query, reply);
}

static void on_lacks(void *userdata, GPtrArray **lacks) {
        health_list_lacks(((Daemon *) userdata)->health, lacks);
}

static usec_t on_hook_called(void *userdata) {
        return watch_progress_hook_called_usec(((Daemon *) userdata)->progress);
}

static int64_t on_wall_offset(_unused_ void *userdata) {
        return clock_wall_offset_usec();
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

static void on_settings_seen(void *userdata, uint64_t token) {
        operator_bus_finish(((Daemon *) userdata)->bus, token, NULL);
}

static void on_settings_written(void *userdata, uint64_t token, const char *vm_id, const char *failure) {
        Daemon *daemon = userdata;

        if (failure)
                operator_bus_finish(daemon->bus, token, failure);
        else
                domain_tracker_changed_for(daemon->tracker, vm_id, token);
}

static void on_change_settings(void *userdata, const char *vm_id, const GPtrArray *changes, uint64_t token) {
        Daemon *daemon = userdata;

        vm_settings_change(daemon->connections,
                           daemon->libvirt_workers,
                           vm_id,
                           changes,
                           on_settings_written,
                           daemon,
                           token);
}

static GArray *on_find_in_rosters(void *userdata, const char *vm) {
        return rosters_find(((Daemon *) userdata)->rosters, vm);
}

static ShownReport *on_report(void *userdata, usec_t max_age_usec) {
        return report_cache_get(((Daemon *) userdata)->reports, max_age_usec);
}

static const OperatorBusCallbacks bus_callbacks = {
        .request = step,
        .history = on_history,
        .lacks = on_lacks,
        .hook_called = on_hook_called,
        .reload = on_reload,
        .await_stored = on_await_stored,
        .change_settings = on_change_settings,
        .parse_domain = domain_xml_parse_new,
        .wall_offset = on_wall_offset,
        .find_in_rosters = on_find_in_rosters,
        .report = on_report,
};

/* --- What one part tells another --- */

static void on_peer_up(void *userdata, const char *peer) {
        rosters_peer_up(((Daemon *) userdata)->rosters, peer);
}

static void on_peer_message(void *userdata, const char *peer, const void *record) {
        Daemon *daemon = userdata;

        if (rosters_receive(daemon->rosters, peer, record) && record_schema(record) == &roster_entry_schema)
                domain_tracker_peer_holds(daemon->tracker, strempty(((const RosterEntry *) record)->vm_id));
}

static void on_peer_changed(void *userdata, const char *peer) {
        Daemon *daemon = userdata;

        link_monitor_refresh(daemon->links); /* its migration address may be new */
        operator_bus_notice(daemon->bus, TOPIC_PEER, peer, NULL);
        service_status_changed(daemon->status);
}

/* The name is stored so that the peer keeps it while it is down, even across this agent's restart. */
static void on_peer_renamed(void *userdata, const char *peer) {
        Daemon *daemon = userdata;
        const char *own = peer_link_own_name(daemon->link, peer);
        _cleanup_record_ PeerName *name =
                own ? record_from(&peer_name_schema, &(PeerName){ (char *) own }) : NULL;

        if (own)
                log_info("The host that is listed as %s calls itself %s.", peer, own);
        store_put(daemon->store, STORE_TABLE_PEER_NAMES, peer, name, false);
}

static const PeersCallbacks peers_callbacks = {
        on_peer_up, on_peer_message, on_peer_changed, on_peer_renamed
};

static void on_host_changed(void *userdata) {
        Daemon *daemon = userdata;

        if (daemon->bus)
                operator_bus_notice(daemon->bus, TOPIC_HOST, NULL, NULL);
}

static void on_health_changed(void *userdata) {
        on_host_changed(userdata);
        service_status_changed(((Daemon *) userdata)->status);
}

static bool is_ready(void *userdata) {
        const Daemon *daemon = userdata;

        return operator_bus_settled(daemon->bus) && libvirt_session_settled(daemon->session);
}

/* --- Starting and stopping --- */

/* None of these feeds the agent before the loop runs. */
static void make_parts(Daemon *daemon) {
        const AgentHandle *handle = &daemon->handle;
        const Config *config = daemon->config;
        sd_event *loop = handle->loop;
        _cleanup_free_ char *report_program = report_program_path();

        daemon->tick = timer_new(loop, on_tick, daemon);
        daemon->housekeeping = timer_new(loop, on_housekeeping, daemon);
        daemon->progress = watch_progress_new(daemon->store);
        daemon->health = health_new(on_health_changed, daemon);
        daemon->connections = connections_new(config->libvirt_uri);
        daemon->libvirt_workers = workers_new(loop, LIBVIRT_THREADS);
        daemon->file_workers = workers_new(loop, FILE_THREADS);

        daemon->peers = peers_new(handle, config, daemon->health, &peers_callbacks, daemon);
        daemon->link = peers_link(daemon->peers);
        daemon->links = link_monitor_new(handle, daemon->file_workers, daemon->link);
        daemon->rosters = rosters_new(handle, daemon->store, daemon->link);
        daemon->restart_reporter = restart_reporter_new(handle, daemon->connections, daemon->rosters);

        daemon->tracker = domain_tracker_new(handle,
                                             daemon->connections,
                                             daemon->libvirt_workers,
                                             daemon->rosters,
                                             daemon->progress,
                                             on_settings_seen,
                                             daemon);
        daemon->spool = spool_reader_new(loop,
                                         daemon->file_workers,
                                         daemon->health,
                                         daemon->store,
                                         daemon->progress,
                                         daemon->tracker,
                                         on_host_changed,
                                         daemon);
        daemon->guard = guard_server_new(handle, daemon->health, daemon->rosters, daemon->spool);
        daemon->marks =
                guard_marks_new(handle, daemon->file_workers, daemon->health, config->state_directory);
        daemon->session = libvirt_session_new(handle,
                                              daemon->connections,
                                              daemon->libvirt_workers,
                                              daemon->health,
                                              daemon->progress,
                                              daemon->tracker,
                                              daemon->spool,
                                              daemon->peers);

        daemon->tasks = task_runner_new(handle,
                                        daemon->connections,
                                        daemon->peers,
                                        daemon->tracker,
                                        daemon->guard,
                                        config->state_directory);
        daemon->scripts = script_runner_new(handle);
        daemon->power = power_switch_new(handle, daemon->file_workers);
        daemon->fences = fence_runner_new(handle);

        daemon->metrics = metrics_new(handle, daemon->file_workers, daemon->health, daemon->link);
        metrics_set_path(daemon->metrics, config->metrics_file);
        daemon->reports = report_cache_new(loop, report_program);
        daemon->status = service_status_new(handle, daemon->health, daemon->link, is_ready, daemon);
}

int daemon_new(sd_event *loop, const char *config_path, const Config *config, Daemon **ret, Error *error) {
        Daemon *daemon = *ret = new0(Daemon, 1);
        uint64_t seed;

        *daemon = (Daemon){ .config_path = config_path, .config = record_ref(config) };
        if (getrandom(&seed, sizeof seed, 0) < 0)
                return error_set(error, -EIO, "Cannot get a random seed: %s.", g_strerror(errno));

        int r = store_new(loop, config->state_directory, on_store_changed, daemon, &daemon->store, error);
        if (r < 0)
                return r;

        daemon->agent = agent_new(config->name, config->settings, seed);
        daemon->handle = (AgentHandle){ loop, daemon->agent, feed, daemon };
        make_parts(daemon);
        restore(daemon);
        task_runner_expire_marks(daemon->tasks);
        daemon->bus = operator_bus_new(loop, daemon->agent, daemon->link, &bus_callbacks, daemon);
        (void) configure_parts(daemon, NULL);
        guard_marks_start(daemon->marks);
        timer_start(daemon->housekeeping, 0);
        return 0;
}

void daemon_say_goodbye(Daemon *daemon, bool shutdown) {
        _cleanup_record_ Goodbye *goodbye = record_from(&goodbye_schema, &(Goodbye){ shutdown });

        feed(daemon, &(Event){ .kind = EVENT_STOPPING, .record = goodbye });
}

bool daemon_stop(Daemon *daemon) {
        if (!daemon->agent)
                return true;

        watch_progress_save(daemon->progress);
        bool stopped = store_stop(daemon->store, clock_now() + STOP_STORE_USEC);

        usec_t deadline_usec = clock_now() + STOP_WORKERS_USEC;
        stopped &= task_runner_stop(daemon->tasks, deadline_usec);
        stopped &= workers_stop(daemon->libvirt_workers, deadline_usec);
        stopped &= workers_stop(daemon->file_workers, deadline_usec);
        stopped &= restart_reporter_stop(daemon->restart_reporter, deadline_usec);
        stopped &= peers_stop(daemon->peers, deadline_usec);
        stopped &= libvirt_session_stop(daemon->session, deadline_usec);
        return stopped;
}

static void free_parts(Daemon *daemon) {
        operator_bus_free(daemon->bus);
        /* The jobs that these still hold point into the parts. */
        workers_free(daemon->libvirt_workers);
        workers_free(daemon->file_workers);

        service_status_free(daemon->status);
        report_cache_free(daemon->reports);
        metrics_free(daemon->metrics);
        fence_runner_free(daemon->fences);
        power_switch_free(daemon->power);
        script_runner_free(daemon->scripts);
        task_runner_free(daemon->tasks);
        libvirt_session_free(daemon->session);
        guard_marks_free(daemon->marks);
        guard_server_free(daemon->guard);
        spool_reader_free(daemon->spool);
        domain_tracker_free(daemon->tracker);
        restart_reporter_free(daemon->restart_reporter);
        rosters_free(daemon->rosters);
        link_monitor_free(daemon->links);
        peers_free(daemon->peers);
        connections_free(daemon->connections);
        health_free(daemon->health);
        watch_progress_free(daemon->progress);
        sd_event_source_disable_unref(daemon->tick);
        sd_event_source_disable_unref(daemon->housekeeping);
}

void daemon_free(Daemon *daemon) {
        store_free(daemon->store);
        if (daemon->agent) {
                free_parts(daemon);
                agent_free(daemon->agent);
        }
        actions_done(&daemon->actions);
        record_unref(daemon->config);
        free(daemon);
}

const Agent *daemon_agent(const Daemon *daemon) {
        return daemon->agent;
}

Store *daemon_store(const Daemon *daemon) {
        return daemon->store;
}

const Health *daemon_health(const Daemon *daemon) {
        return daemon->health;
}

const PeerLink *daemon_peer_link(const Daemon *daemon) {
        return daemon->link;
}
