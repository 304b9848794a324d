/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Connects to libvirt, and again whenever libvirtd restarts.
 *
 * A state machine that goes from a lost connection, through the phases below, to a host that is up. */

#include "agent/host/session.h"

#include <errno.h>
#include <libvirt/virterror.h>
#include <math.h>
#include <time.h>

#include "agent/host/usage-sampler.h"
#include "agent/libvirt/events.h"
#include "agent/libvirt/xml.h"
#include "agent/loop/clock.h"
#include "base/alloc.h"
#include "base/log.h"

#define RECONNECT_MIN_USEC (100 * USEC_PER_MSEC)
#define RECONNECT_MAX_USEC (2 * USEC_PER_SEC)
/* A VM that is slow to start, or cannot be read, keeps the host from coming up for no longer than this. */
#define SYNC_TIMEOUT_USEC (10 * USEC_PER_SEC)
/* libvirt's events carry no time. If the process has stood still for this long, as under SIGSTOP or in swap,
 * they would be misdated and their VMs gone, so the session starts again and replays the hook's spool. */
#define STALL_USEC (4 * USEC_PER_SEC)
#define CLOCK_CHECK_USEC USEC_PER_SEC
/* A smaller change in what else the host runs is noise, and not worth a new summary to every peer. */
#define OTHER_MEMORY_STEP_SHARE 0.02

typedef enum SessionPhase {
        PHASE_DOWN,
        PHASE_CONNECTING,
        PHASE_REPLAYING, /* the spool comes first, so events are held back */
        PHASE_SYNCING,
        PHASE_UP,
} SessionPhase;

struct LibvirtSession {
        const AgentHandle *handle;
        Connections *connections;
        Health *health;
        WatchProgress *progress;
        DomainTracker *tracker;
        SpoolReader *spool;
        Peers *peers;

        UsageSampler *sampler;
        Workers *thread; /* for connecting and disconnecting; it also brings events to the loop */
        sd_event_source *timer;
        SessionPhase phase;
        uint64_t generation;
        usec_t backoff_usec;
        bool settled;

        Subscription *subscription;
        GHashTable *domains; /* as of connecting: whether each id is persistent */
        GArray *held_events;
        HostInfo host;
        bool memory_known;
};

typedef struct ConnectAttempt {
        LibvirtSession *session;
        Connections *connections;
        uint64_t generation;
        Subscription *subscription; /* NULL if it failed */
        GHashTable *domains;
        HostInfo host;
        char *host_uuid;
        unsigned long version;
        Error error;
} ConnectAttempt;

typedef struct EventDelivery {
        LibvirtSession *session;
        DomainEvent event;
} EventDelivery;

/* --- On the worker --- */

static int list_domains(virConnectPtr connection, unsigned flags, GHashTable *ids) {
        _cleanup_free_ virDomainPtr *domains = NULL;
        int count = virConnectListAllDomains(connection, &domains, flags);

        for (int i = 0; i < count; i++) {
                char id[VIR_UUID_STRING_BUFLEN];

                if (virDomainGetUUIDString(domains[i], id) == 0)
                        g_hash_table_insert(ids, xstrdup(id), GINT_TO_POINTER(flags != 0));
                (void) virDomainFree(domains[i]);
        }
        return count;
}

static int describe_host(virConnectPtr connection, ConnectAttempt *attempt) {
        unsigned long qemu_version;
        virNodeInfo node;

        if (virNodeGetInfo(connection, &node) < 0 || list_domains(connection, 0, attempt->domains) < 0 ||
            list_domains(connection, VIR_CONNECT_LIST_DOMAINS_PERSISTENT, attempt->domains) < 0)
                return error_set(&attempt->error, -EIO, "%s", virGetLastErrorMessage());
        attempt->host = (HostInfo){ node.cpus, node.memory * KIB };

        _cleanup_free_ char *capabilities = virConnectGetCapabilities(connection);
        _cleanup_(xmlFreeDocp) xmlDocPtr document = xml_parse(strempty(capabilities));
        if (document)
                attempt->host_uuid = xml_string(xmlDocGetRootElement(document), "host/uuid");
        (void) virConnectGetLibVersion(connection, &attempt->version);
        if (virConnectGetVersion(connection, &qemu_version) >= 0)
                attempt->host.qemu_major = qemu_version / 1000000;
        return 0;
}

static void attempt_run(void *data) {
        ConnectAttempt *attempt = data;

        connections_flush(attempt->connections);
        virConnectPtr connection = connections_borrow(attempt->connections, &attempt->error);
        if (!connection)
                return;

        attempt->subscription = subscription_new(connection, attempt->generation, &attempt->error);
        if (attempt->subscription && describe_host(connection, attempt) < 0)
                subscription_free(TAKE_PTR(attempt->subscription));
}

static void unsubscribe(void *subscription) {
        subscription_free(subscription);
}

static void shut_down(void *data) {
        LibvirtSession *session = data;

        subscription_free(session->subscription);
        connections_flush(session->connections);
        libvirt_events_stop();
}

/* --- On the loop --- */

static void enter(LibvirtSession *session, SessionPhase phase, usec_t timeout_usec) {
        session->phase = phase;
        timer_set(session->timer, usec_add(clock_now(), timeout_usec));
}

static void report_lack(LibvirtSession *session, const char *cause) {
        _cleanup_free_ char *message = xasprintf("libvirt does not answer at %s (%s). Start it, and let "
                                                 "larsd's user manage it; larsd keeps trying.",
                                                 connections_uri(session->connections),
                                                 cause);

        session->settled = true;
        health_set_lack(session->health, LACK_LIBVIRT, message);
}

static void disconnect(LibvirtSession *session) {
        static const JobType type = { unsubscribe };

        if (session->subscription)
                workers_submit(session->thread, &type, TAKE_PTR(session->subscription));
        session->generation++;
        g_array_set_size(session->held_events, 0);
        domain_tracker_suspend(session->tracker);
        spool_reader_suspend(session->spool);
        usage_sampler_suspend(session->sampler);
        if (session->phase == PHASE_UP) {
                watch_progress_save(session->progress);
                feed_agent(session->handle, &(Event){ .kind = EVENT_HOST_DOWN });
        }
}

static void go_down(LibvirtSession *session, const char *cause) {
        disconnect(session);
        report_lack(session, cause);
        session->backoff_usec = CLAMP(2 * session->backoff_usec, RECONNECT_MIN_USEC, RECONNECT_MAX_USEC);
        enter(session, PHASE_DOWN, session->backoff_usec);
}

/* Returns how far local time is ahead of the agent's clock. It changes with summer time, and when the
 * operator sets the date or another zone. */
static int64_t local_offset_seconds(void) {
        int64_t wall_offset_usec = clock_wall_offset_usec();
        time_t now = (time_t) (usec_shift(clock_now(), wall_offset_usec) / USEC_PER_SEC);
        struct tm local;

        tzset();
        return llround((double) wall_offset_usec / USEC_PER_SEC) +
               (localtime_r(&now, &local) ? local.tm_gmtoff : 0);
}

static void report_host(LibvirtSession *session) {
        session->host.utc_offset_seconds = local_offset_seconds();
        session->host.wall_offset_usec = clock_wall_offset_usec();
        feed_agent(session->handle, &(Event){ .kind = EVENT_HOST_UP, .host = session->host });
}

static void come_up(LibvirtSession *session) {
        enter(session, PHASE_UP, CLOCK_CHECK_USEC);
        watch_progress_set_watched(session->progress, clock_now());
        session->backoff_usec = 0;
        session->settled = true;
        health_set_lack(session->health, LACK_LIBVIRT, NULL);
        report_host(session);
        watch_progress_save(session->progress);
}

static void come_up_if_ready(void *userdata) {
        LibvirtSession *session = userdata;

        if (session->phase == PHASE_SYNCING && session->memory_known &&
            domain_tracker_is_synced(session->tracker))
                come_up(session);
}

static void on_host_memory(void *userdata, uint64_t bytes, uint64_t huge_page_bytes) {
        LibvirtSession *session = userdata;
        double change = (double) bytes - (double) session->host.other_memory_bytes;

        if (session->memory_known && session->host.huge_page_bytes == huge_page_bytes &&

            ABS(change) < OTHER_MEMORY_STEP_SHARE * (double) session->host.memory_bytes)
                return;

        session->host.other_memory_bytes = bytes;
        session->host.huge_page_bytes = huge_page_bytes;
        session->memory_known = true;
        if (session->phase == PHASE_UP)
                report_host(session);
        else
                come_up_if_ready(session);
}

static void apply_event(LibvirtSession *session, const DomainEvent *event) {
        DomainTracker *tracker = session->tracker;

        if (event->paused || event->resumed)
                feed_agent(session->handle,
                           &(Event){ .kind = event->paused ? EVENT_VM_PAUSED : EVENT_VM_RESUMED,
                                     .name = event->vm_id,
                                     .at_usec = event->at_usec });
        if (event->kind == DOMAIN_STOPPED)
                domain_tracker_stopped(tracker, event->vm_id, event->ending, event->at_usec);
        else if (event->kind == DOMAIN_LEAVING)
                domain_tracker_leaving(tracker, event->vm_id);
        else if (event->kind == DOMAIN_CHANGED)
                domain_tracker_changed(tracker, event->vm_id);
        else
                domain_tracker_started(tracker, event->vm_id, event->kind == DOMAIN_BOOTED, event->at_usec);
}

static void deliver(void *data) {
        LibvirtSession *session = ((EventDelivery *) data)->session;
        const DomainEvent *event = &((EventDelivery *) data)->event;

        if (event->generation != session->generation)
                return;
        if (event->kind == DOMAIN_CONNECTION_CLOSED)
                go_down(session, "the connection has closed");
        else if (session->phase < PHASE_SYNCING)
                g_array_append_vals(session->held_events, event, 1);
        else
                apply_event(session, event);
}

static void on_domain_event(void *userdata, const DomainEvent *event) {
        static const JobType type = { NULL, deliver, free };
        EventDelivery *delivery = new0(EventDelivery, 1);

        *delivery = (EventDelivery){ userdata, *event };
        workers_post(delivery->session->thread, &type, delivery);
}

static void on_replayed(void *userdata) {
        LibvirtSession *session = userdata;

        for (size_t i = 0; i < session->held_events->len; i++)
                apply_event(session, &g_array_index(session->held_events, DomainEvent, i));
        g_array_set_size(session->held_events, 0);

        enter(session, PHASE_SYNCING, SYNC_TIMEOUT_USEC);
        usage_sampler_resume(session->sampler);
        domain_tracker_resync(session->tracker, session->domains, come_up_if_ready, session);
}

static void attempt_ended(void *data) {
        static const JobType type = { unsubscribe };
        ConnectAttempt *attempt = data;
        LibvirtSession *session = attempt->session;

        if (attempt->generation != session->generation) {
                workers_submit(session->thread, &type, TAKE_PTR(attempt->subscription));
                return;
        }
        if (!attempt->subscription) {
                go_down(session, attempt->error.message);
                return;
        }

        session->subscription = TAKE_PTR(attempt->subscription);
        g_clear_pointer(&session->domains, g_hash_table_unref);
        session->domains = g_hash_table_ref(attempt->domains);
        attempt->host.other_memory_bytes = session->host.other_memory_bytes; /* until it is measured again */
        attempt->host.huge_page_bytes = session->host.huge_page_bytes;
        session->host = attempt->host;
        session->memory_known = false;
        peers_set_libvirt(session->peers, attempt->host_uuid, attempt->version);

        enter(session, PHASE_REPLAYING, USEC_INFINITY);
        spool_reader_replay(session->spool, session->domains, on_replayed, session);
}

static void attempt_free(void *data) {
        ConnectAttempt *attempt = data;

        subscription_free(attempt->subscription);
        g_hash_table_unref(attempt->domains);
        free(attempt->host_uuid);
        free(attempt);
}

static void start_attempt(LibvirtSession *session) {
        static const JobType type = { attempt_run, attempt_ended, attempt_free };
        ConnectAttempt *attempt = new0(ConnectAttempt, 1);

        *attempt = (ConnectAttempt){ session, session->connections, session->generation };
        attempt->domains = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        enter(session, PHASE_CONNECTING, SYNC_TIMEOUT_USEC);
        workers_submit(session->thread, &type, attempt);
}

/* The host doesn't come up while a call to libvirt is under way, since it would seem emptier than it is. */
static void on_sync_timeout(LibvirtSession *session) {
        if (!domain_tracker_awaits_libvirt(session->tracker)) {
                come_up(session);
                return;
        }
        report_lack(session, "it is slow to describe its VMs");
        enter(session, PHASE_SYNCING, CLOCK_CHECK_USEC);
}

/* Notices a stall of the process, and a change of the local time. */
static void check_clocks(LibvirtSession *session) {
        usec_t gap_usec = usec_sub(clock_now(), watch_progress_watched_usec(session->progress));

        if (gap_usec < STALL_USEC) {
                watch_progress_set_watched(session->progress, clock_now());
                enter(session, PHASE_UP, CLOCK_CHECK_USEC);
                if (session->host.utc_offset_seconds != local_offset_seconds())
                        report_host(session);
                return;
        }
        log_notice("larsd has stood still for %s, and looks at all VMs again.", FORMAT_DURATION(gap_usec));
        disconnect(session);
        start_attempt(session);
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        LibvirtSession *session = userdata;

        if (session->phase == PHASE_DOWN)
                start_attempt(session);
        else if (session->phase == PHASE_CONNECTING)
                report_lack(session, "it hangs");
        else if (session->phase == PHASE_SYNCING)
                on_sync_timeout(session);
        else if (session->phase == PHASE_UP)
                check_clocks(session);
        return 0;
}

LibvirtSession *libvirt_session_new(const AgentHandle *handle,
                                    Connections *connections,
                                    Workers *workers,
                                    Health *health,
                                    WatchProgress *progress,
                                    DomainTracker *tracker,
                                    SpoolReader *spool,
                                    Peers *peers) {
        LibvirtSession *session = new0(LibvirtSession, 1);

        *session = (LibvirtSession){
                .handle = handle,
                .connections = connections,
                .health = health,
                .progress = progress,
                .tracker = tracker,
                .spool = spool,
                .peers = peers,
                .sampler = usage_sampler_new(handle, connections, workers, tracker, on_host_memory, session),
                .thread = workers_new(handle->loop, 1),
                .timer = timer_new(handle->loop, on_timer, session),
                .held_events = g_array_new(false, false, sizeof(DomainEvent)),
        };
        /* A stall must be noticed before the events that have piled up during it are handled. */
        (void) sd_event_source_set_priority(session->timer, SD_EVENT_PRIORITY_IMPORTANT + 2);
        libvirt_events_start(on_domain_event, session);
        enter(session, PHASE_DOWN, 0);
        return session;
}

bool libvirt_session_stop(LibvirtSession *session, usec_t deadline_usec) {
        static const JobType type = { shut_down };

        workers_submit(session->thread, &type, session);
        return workers_stop(session->thread, deadline_usec);
}

void libvirt_session_free(LibvirtSession *session) {
        workers_free(session->thread);
        usage_sampler_free(session->sampler);
        sd_event_source_disable_unref(session->timer);
        g_clear_pointer(&session->domains, g_hash_table_unref);
        g_array_unref(session->held_events);
        free(session);
}

bool libvirt_session_settled(const LibvirtSession *session) {
        return session->settled;
}
