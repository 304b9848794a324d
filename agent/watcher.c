/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/watcher.h"

#include <errno.h>
#include <libvirt/virterror.h>
#include <time.h>

#include "agent/clock.h"
#include "agent/inventory.h"
#include "agent/libvirt-events.h"
#include "agent/peers.h"
#include "agent/rosters.h"
#include "agent/spooler.h"
#include "agent/status.h"
#include "agent/usage.h"
#include "agent/xml.h"
#include "base/alloc.h"
#include "base/log.h"

#define RECONNECT_MIN_USEC (100 * USEC_PER_MSEC)
#define RECONNECT_MAX_USEC (2 * USEC_PER_SEC)
/* A VM that is slow to start, or cannot be read, keeps the host from coming up for no longer than this. */
#define PATIENCE_USEC (10 * USEC_PER_SEC)
/* Events bear no time. After the process has stood still for this long, as under SIGSTOP or in swap, they
 * would be misdated and their VMs gone, so the hook's spool is believed in their place. */
#define STALL_USEC (4 * USEC_PER_SEC)
#define PULSE_USEC USEC_PER_SEC
/* A smaller change in what else the host runs is noise, and not worth a new summary to every peer. */
#define OTHER_MEMORY_STEP_SHARE 0.02

typedef enum Phase {
        PHASE_DOWN,
        PHASE_CONNECTING,
        PHASE_REPLAYING, /* the spool comes first, so news is held back */
        PHASE_SYNCING,
        PHASE_UP,
} Phase;

struct Watcher {
        Daemon *daemon;
        Workers *thread; /* for connecting and disconnecting; news comes through it too */
        sd_event_source *timer;
        Phase phase;
        uint64_t session;
        usec_t backoff_usec;
        bool settled;

        Subscription *subscription;
        GHashTable *domains; /* as of connecting: whether each id is persistent */
        GArray *held_news;
        HostInfo host;
        bool memory_known;
};

typedef struct Attempt {
        Watcher *watcher;
        Connections *connections;
        uint64_t session;
        Subscription *subscription; /* NULL if it failed */
        GHashTable *domains;
        HostInfo host;
        char *host_uuid;
        unsigned long version;
        Error error;
} Attempt;

typedef struct Delivery {
        Watcher *watcher;
        News news;
} Delivery;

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

static int survey(virConnectPtr connection, Attempt *attempt) {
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
        return 0;
}

static void attempt_run(void *data) {
        Attempt *attempt = data;

        connections_flush(attempt->connections);
        virConnectPtr connection = connections_borrow(attempt->connections, &attempt->error);
        if (!connection)
                return;

        attempt->subscription = subscription_new(connection, attempt->session, &attempt->error);
        if (attempt->subscription && survey(connection, attempt) < 0)
                subscription_free(TAKE_PTR(attempt->subscription));
}

static void unsubscribe(void *subscription) {
        subscription_free(subscription);
}

static void shut_down(void *data) {
        Watcher *watcher = data;

        subscription_free(watcher->subscription);
        connections_flush(watcher->daemon->connections);
        libvirt_events_stop();
}

/* --- On the loop --- */

static void enter(Watcher *watcher, Phase phase, usec_t timeout_usec) {
        watcher->phase = phase;
        timer_set(watcher->timer, usec_add(clock_now(), timeout_usec));
}

static void report_lack(Watcher *watcher, const char *cause) {
        _cleanup_free_ char *message = xasprintf("libvirt does not answer at %s (%s). Start it, and let "
                                                 "larsd's user manage it; larsd keeps trying.",
                                                 watcher->daemon->config->libvirt_uri,
                                                 cause);

        watcher->settled = true;
        status_set_lack(watcher->daemon->status, LACK_LIBVIRT, message);
}

static void end_session(Watcher *watcher) {
        static const JobType type = { unsubscribe };
        Daemon *daemon = watcher->daemon;

        if (watcher->subscription)
                workers_submit(watcher->thread, &type, TAKE_PTR(watcher->subscription));
        watcher->session++;
        g_array_set_size(watcher->held_news, 0);
        inventory_suspend(daemon->inventory);
        spooler_suspend(daemon->spooler);
        usage_suspend(daemon->usage);
        if (watcher->phase == PHASE_UP) {
                daemon_save_memo(daemon);
                daemon_feed(daemon, &(Event){ .kind = EVENT_HOST_DOWN });
        }
}

static void go_down(Watcher *watcher, const char *cause) {
        end_session(watcher);
        report_lack(watcher, cause);
        watcher->backoff_usec = CLAMP(2 * watcher->backoff_usec, RECONNECT_MIN_USEC, RECONNECT_MAX_USEC);
        enter(watcher, PHASE_DOWN, watcher->backoff_usec);
}

/* It changes with summer time, and when the operator sets another zone. */
static int32_t utc_offset_seconds(void) {
        time_t now = time(NULL);
        struct tm local;

        tzset();
        return localtime_r(&now, &local) ? (int32_t) local.tm_gmtoff : 0;
}

static void report_host(Watcher *watcher) {
        watcher->host.utc_offset_seconds = utc_offset_seconds();
        daemon_feed(watcher->daemon, &(Event){ .kind = EVENT_HOST_UP, .host = watcher->host });
}

static void come_up(Watcher *watcher) {
        Daemon *daemon = watcher->daemon;

        enter(watcher, PHASE_UP, PULSE_USEC);
        daemon->memo->watched_usec = clock_now();
        watcher->backoff_usec = 0;
        watcher->settled = true;
        status_set_lack(daemon->status, LACK_LIBVIRT, NULL);
        report_host(watcher);
        daemon_save_memo(daemon);
}

void watcher_progress(Watcher *watcher) {
        if (!inventory_is_synced(watcher->daemon->inventory))
                return;

        rosters_complete(watcher->daemon->rosters);
        if (watcher->phase == PHASE_SYNCING && watcher->memory_known)
                come_up(watcher);
}

void watcher_set_other_memory(Watcher *watcher, uint64_t bytes, uint64_t huge_page_bytes) {
        double change = (double) bytes - (double) watcher->host.other_memory_bytes;

        if (watcher->memory_known && watcher->host.huge_page_bytes == huge_page_bytes &&
            watcher->host.utc_offset_seconds == utc_offset_seconds() &&
            ABS(change) < OTHER_MEMORY_STEP_SHARE * (double) watcher->host.memory_bytes)
                return;

        watcher->host.other_memory_bytes = bytes;
        watcher->host.huge_page_bytes = huge_page_bytes;
        watcher->memory_known = true;
        if (watcher->phase == PHASE_UP)
                report_host(watcher);
        else
                watcher_progress(watcher);
}

static void apply_news(Watcher *watcher, const News *news) {
        Inventory *inventory = watcher->daemon->inventory;

        if (news->kind == NEWS_STOPPED)
                inventory_stopped(inventory, news->vm_id, news->ending, news->at_usec);
        else if (news->kind == NEWS_LEAVING)
                inventory_leaving(inventory, news->vm_id);
        else if (news->kind == NEWS_CHANGED)
                inventory_changed(inventory, news->vm_id);
        else
                inventory_started(inventory, news->vm_id, news->kind == NEWS_BORN, news->at_usec);
}

static void deliver(void *data) {
        Watcher *watcher = ((Delivery *) data)->watcher;
        const News *news = &((Delivery *) data)->news;

        if (news->session != watcher->session)
                return;
        if (news->kind == NEWS_CLOSED)
                go_down(watcher, "the connection has closed");
        else if (watcher->phase < PHASE_SYNCING)
                g_array_append_vals(watcher->held_news, news, 1);
        else
                apply_news(watcher, news);
}

static void on_news(void *userdata, const News *news) {
        static const JobType type = { NULL, deliver, free };
        Delivery *delivery = new0(Delivery, 1);

        *delivery = (Delivery){ userdata, *news };
        workers_post(delivery->watcher->thread, &type, delivery);
}

static void on_replayed(Daemon *daemon) {
        Watcher *watcher = daemon->watcher;

        for (size_t i = 0; i < watcher->held_news->len; i++)
                apply_news(watcher, &g_array_index(watcher->held_news, News, i));
        g_array_set_size(watcher->held_news, 0);

        enter(watcher, PHASE_SYNCING, PATIENCE_USEC);
        usage_resume(daemon->usage);
        inventory_resync(daemon->inventory, watcher->domains);
        watcher_progress(watcher);
}

static void attempt_ended(void *data) {
        static const JobType type = { unsubscribe };
        Attempt *attempt = data;
        Watcher *watcher = attempt->watcher;

        if (attempt->session != watcher->session) {
                workers_submit(watcher->thread, &type, TAKE_PTR(attempt->subscription));
                return;
        }
        if (!attempt->subscription) {
                go_down(watcher, attempt->error.message);
                return;
        }

        watcher->subscription = TAKE_PTR(attempt->subscription);
        g_clear_pointer(&watcher->domains, g_hash_table_unref);
        watcher->domains = g_hash_table_ref(attempt->domains);
        attempt->host.other_memory_bytes = watcher->host.other_memory_bytes; /* until it is measured again */
        attempt->host.huge_page_bytes = watcher->host.huge_page_bytes;
        watcher->host = attempt->host;
        watcher->memory_known = false;
        peers_set_libvirt(watcher->daemon->peers, attempt->host_uuid, attempt->version);

        enter(watcher, PHASE_REPLAYING, USEC_INFINITY);
        spooler_replay(watcher->daemon->spooler, watcher->domains, on_replayed);
}

static void attempt_free(void *data) {
        Attempt *attempt = data;

        subscription_free(attempt->subscription);
        g_hash_table_unref(attempt->domains);
        free(attempt->host_uuid);
        free(attempt);
}

static void start_attempt(Watcher *watcher) {
        static const JobType type = { attempt_run, attempt_ended, attempt_free };
        Attempt *attempt = new0(Attempt, 1);

        *attempt = (Attempt){ watcher, watcher->daemon->connections, watcher->session };
        attempt->domains = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        enter(watcher, PHASE_CONNECTING, PATIENCE_USEC);
        workers_submit(watcher->thread, &type, attempt);
}

/* While libvirt still owes answers, the host would seem emptier than it is. */
static void lose_patience(Watcher *watcher) {
        if (!inventory_awaits_libvirt(watcher->daemon->inventory)) {
                come_up(watcher);
                return;
        }
        report_lack(watcher, "it is slow to describe its VMs");
        enter(watcher, PHASE_SYNCING, PULSE_USEC);
}

static void take_pulse(Watcher *watcher) {
        WatchMemo *memo = watcher->daemon->memo;
        usec_t gap_usec = usec_sub(clock_now(), memo->watched_usec);

        if (gap_usec < STALL_USEC) {
                memo->watched_usec = clock_now();
                enter(watcher, PHASE_UP, PULSE_USEC);
                return;
        }
        log_notice("larsd has stood still for %s, and looks at all VMs again.", FORMAT_DURATION(gap_usec));
        end_session(watcher);
        start_attempt(watcher);
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        Watcher *watcher = userdata;

        if (watcher->phase == PHASE_DOWN)
                start_attempt(watcher);
        else if (watcher->phase == PHASE_CONNECTING)
                report_lack(watcher, "it hangs");
        else if (watcher->phase == PHASE_SYNCING)
                lose_patience(watcher);
        else if (watcher->phase == PHASE_UP)
                take_pulse(watcher);
        return 0;
}

Watcher *watcher_new(Daemon *daemon) {
        Watcher *watcher = new0(Watcher, 1);

        *watcher = (Watcher){
                .daemon = daemon,
                .thread = workers_new(daemon->loop, 1),
                .timer = timer_new(daemon->loop, on_timer, watcher),
                .held_news = g_array_new(false, false, sizeof(News)),
        };
        /* A stall must be noticed before the news that has piled up. */
        (void) sd_event_source_set_priority(watcher->timer, SD_EVENT_PRIORITY_IMPORTANT + 2);
        libvirt_events_start(on_news, watcher);
        enter(watcher, PHASE_DOWN, 0);
        return watcher;
}

bool watcher_stop(Watcher *watcher, usec_t deadline_usec) {
        static const JobType type = { shut_down };

        workers_submit(watcher->thread, &type, watcher);
        return workers_stop(watcher->thread, deadline_usec);
}

void watcher_free(Watcher *watcher) {
        workers_free(watcher->thread);
        sd_event_source_disable_unref(watcher->timer);
        g_clear_pointer(&watcher->domains, g_hash_table_unref);
        g_array_unref(watcher->held_news);
        free(watcher);
}

bool watcher_settled(const Watcher *watcher) {
        return watcher->settled;
}
