/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Follows the fleet's hosts. The local agent tells of its peers, and signals each change. Any other host is
 * known through the host before it on its route, which is polled. Each host is also asked now and then who
 * its own peers are, and at once if it is suspected of silence. */

#include "proxy/agent/host-watch.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/client/fleet.h"
#include "cli/client/host-call.h"
#include "policy/fleet/vm-search.h"
#include "policy/whereabouts.h"

/* How often the local agent is asked although it has signalled nothing, and while it doesn't answer. */
#define LOCAL_POLL_USEC (5 * USEC_PER_SEC)
#define RETRY_USEC (200 * USEC_PER_MSEC)
/* How often a host is asked about the hosts that are reached through it. */
#define FORWARDER_POLL_USEC USEC_PER_SEC
/* How often each host is asked who its peers are. */
#define SURVEY_USEC USEC_PER_MINUTE
/* How long the last map serves while the local agent is away. */
#define STALE_USEC (30 * USEC_PER_SEC)
/* An agent that has just started has this long to reach its libvirt and its peers, before it is believed
 * that they are silent. */
#define RECONNECT_USEC (3 * USEC_PER_SEC)
/* How long a caller waits for a map that shows what it knows already. */
#define CATCH_UP_USEC (250 * USEC_PER_MSEC)

/* A question that is put to one host again and again. */
typedef struct RepeatedCall {
        HostCall *call; /* while it is under way */
        usec_t asked_usec;
        usec_t due_usec;
} RepeatedCall;

typedef struct TrackedHost {
        ShownHost *own;  /* its answer to GetHost */
        ShownHost *seen; /* what the host before it on its route says of it */
        RepeatedCall get_host, list_peers;
        bool late;
        bool mute; /* a call has gone unanswered for too long */
} TrackedHost;

typedef struct HostWatch {
        sd_bus *bus;
        TrackedHost local;
        GHashTable *others; /* TrackedHost, by its name in lower case */
        HostMap *map;       /* NULL until the local agent has answered */
        bool changed;       /* since the map was drawn */
        bool complete;      /* every host has had its chance to name its peers */
        char *failure;      /* why the local agent doesn't answer, or NULL */
        usec_t failed_usec; /* since when */
        usec_t returned_usec;
        usec_t now_usec;
        usec_t wake_usec;
} HostWatch;

/* What the thread shares with its callers. */
static struct {
        GMutex lock;
        GCond published;
        int wake_fd;
        GPtrArray *suspects; /* names; NULL until the thread has been started */
        bool outdated;       /* a caller knows better than the map */
        HostMap *map;
        char *failure; /* why there is no map */
} shared;

/* --- The map --- */

static void watched_host_free(void *pointer) {
        TrackedHost *host = pointer;

        host_call_free(host->get_host.call);
        host_call_free(host->list_peers.call);
        record_unref(host->own);
        record_unref(host->seen);
        free(host);
}

static TrackedHost *watched(HostWatch *watch, const MappedHost *mapped) {
        if (mapped->index == 0)
                return &watch->local;

        g_autofree char *key = g_ascii_strdown(mapped->name, -1);
        TrackedHost *host = g_hash_table_lookup(watch->others, key);
        if (!host) {
                host = new0(TrackedHost, 1);
                g_hash_table_insert(watch->others, TAKE_PTR(key), host);
        }
        return host;
}

static const char *why_down(const TrackedHost *host) {
        if (host->seen && peer_is_away(host->seen))
                return streq(host->seen->power, "asleep") ? "it is asleep" : "it is waking up";
        if (host->seen && !host->seen->up)
                return "its larsd is down or can't be reached";
        return host->mute ? "it doesn't answer" : NULL;
}

static void describe(const HostWatch *watch, const TrackedHost *host, MappedHost *mapped) {
        const ShownHost *shown = host->seen ? host->seen : host->own;
        const ShownHost *addressed = shown && !isempty(shown->migration_uri) ? shown : host->own;

        mapped->late = host->late;
        mapped->asleep = host->seen && peer_is_away(host->seen);
        mapped->agent_down = why_down(host) != NULL;
        mapped->silence = xstrdup(why_down(host));
        mapped->uri = addressed ? shown_host_uri(addressed, watch->local.own) : xstrdup("");
        if (!mapped->silence && (!shown || streq(shown->state, "unknown")))
                mapped->silence = xstrdup(shown ? "its libvirt doesn't answer" : "it hasn't answered yet");
        mapped->closed = shown && host_asks_for_no_vms(value_or_unknown(&host_state_names, shown->state),
                                                       shown->maintenance,
                                                       value_or_unknown(&power_state_names, shown->power));
}

static gboolean is_unmapped(void *name, _unused_ void *host, void *map) {
        return !host_map_find(map, name);
}

/* Two hosts may list a third under different names. */
static bool is_alias(const HostMap *map, const MappedHost *mapped, const TrackedHost *host) {
        const MappedHost *named = host->own ? host_map_find(map, host->own->name) : NULL;

        return named && named != mapped;
}

static void draw_map(HostWatch *watch) {
        _cleanup_host_map_ HostMap *listed = host_map_new();
        HostMap *map = host_map_new();

        (void) host_map_add(listed, strempty(watch->local.own->name));
        LIST_FOREACH(const MappedHost, mapped, listed->hosts) {
                const ShownHost *own = watched(watch, mapped)->own;
                g_auto(GStrv) names = g_strsplit(own ? strempty(own->peer_names) : "", " ", -1);

                for (char **name = names; *name && listed->hosts->len < FLEET_HOSTS_MAX; name++)
                        (void) host_map_add(listed, *name);
        }
        (void) g_hash_table_foreach_remove(watch->others, is_unmapped, listed);

        LIST_FOREACH(const MappedHost, mapped, listed->hosts)
                if (!is_alias(listed, mapped, watched(watch, mapped)))
                        describe(watch, watched(watch, mapped), host_map_add(map, mapped->name));
        LIST_FOREACH(MappedHost, mapped, map->hosts)
                if (watched(watch, mapped)->own)
                        host_map_set_neighbours(map, mapped, watched(watch, mapped)->own->peer_names);

        host_map_find_routes(map);
        LIST_FOREACH(MappedHost, mapped, map->hosts)
                if (!mapped->route && !mapped->silence)
                        mapped->silence = xstrdup("no host that answers has a link to it");

        host_map_unref(watch->map);
        watch->map = map;
}

/* Returns whether that time has come. If not, the thread wakes then. */
static bool is_due(HostWatch *watch, usec_t usec) {
        if (usec > watch->now_usec)
                watch->wake_usec = MIN(watch->wake_usec, usec);
        return usec <= watch->now_usec;
}

static bool silences_a_host(const HostMap *map, const HostMap *earlier) {
        LIST_FOREACH(const MappedHost, before, earlier->hosts) {
                const MappedHost *host = host_map_find(map, before->name);

                if (!before->silence && (!host || host->silence))
                        return true;
        }
        return false;
}

static void publish(HostWatch *watch) {
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&shared.lock);

        if (watch->failure) {
                if (shared.map && !is_due(watch, watch->failed_usec + STALE_USEC))
                        return;
                g_clear_pointer(&shared.map, host_map_unref);
        } else if (watch->complete && shared.map != watch->map) {
                if (shared.map && !is_due(watch, watch->returned_usec + RECONNECT_USEC) &&
                    silences_a_host(watch->map, shared.map))
                        return;
                host_map_unref(shared.map);
                shared.map = host_map_ref(watch->map);
        }
        set_string(&shared.failure, watch->failure);
        g_cond_broadcast(&shared.published);
}

/* --- Answers --- */

static void lose_agent(HostWatch *watch, const char *why) {
        if (!watch->failure)
                watch->failed_usec = watch->now_usec;
        set_string(&watch->failure, why);
        watch->local.get_host.due_usec = watch->now_usec + RETRY_USEC;
        watch->local.list_peers.due_usec = 0;
}

static void set_flag(HostWatch *watch, bool *flag, bool value) {
        watch->changed |= *flag != value;
        *flag = value;
}

/* Only what the map shows counts as a change. */
static void note(HostWatch *watch, ShownHost **known, const ShownHost *shown) {
        const ShownHost *old = *known;

        watch->changed |= !old || old->up != shown->up || old->maintenance != shown->maintenance ||
                          !streq(old->state, shown->state) || !streq(old->power, shown->power) ||
                          !streq(old->migration_uri, shown->migration_uri) ||
                          !streq(old->peer_names, shown->peer_names);
        record_assign(known, shown);
}

static void note_peers(HostWatch *watch, const MappedHost *teller, const GPtrArray *peers) {
        LIST_FOREACH(const ShownHost, peer, peers) {
                const MappedHost *mapped = host_map_find(watch->map, peer->name);
                TrackedHost *host = mapped && mapped->via == teller ? watched(watch, mapped) : NULL;

                if (!host)
                        continue;
                if (host->seen && !host->seen->up && peer->up)
                        host->get_host.due_usec = 0;
                note(watch, &host->seen, peer);
        }
}

/* `mapped` is NULL for the local host while there is no map. */
static void collect(HostWatch *watch, TrackedHost *host, const MappedHost *mapped, RepeatedCall *repeated) {
        HostCall *call = repeated->call;
        bool local = host == &watch->local;

        if (!call || !call->done)
                return;

        if (call->error && local)
                lose_agent(watch, call->error);
        else if (call->error)
                repeated->due_usec = watch->now_usec + FORWARDER_POLL_USEC;
        else if (repeated == &host->list_peers)
                note_peers(watch, mapped, call->records);
        else {
                /* A peer that has been added is known only once the map has it. */
                if (!host->own ||
                    !streq(host->own->peer_names, ((ShownHost *) call->records->pdata[0])->peer_names))
                        host->list_peers.due_usec = 0;
                note(watch, &host->own, call->records->pdata[0]);
        }

        if (!call->error) {
                set_flag(watch, &host->late, false);
                set_flag(watch, &host->mute, false);
        }
        if (!call->error && local && watch->failure) {
                set_string(&watch->failure, NULL);
                watch->returned_usec = watch->now_usec;
        }
        g_clear_pointer(&repeated->call, host_call_free);
}

static void take_requests(HostWatch *watch) {
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&shared.lock);

        LIST_FOREACH(const char, name, shared.suspects) {
                const MappedHost *mapped = host_map_find(watch->map, name);

                if (mapped && mapped->index > 0) {
                        set_flag(watch, &watched(watch, mapped)->late, true);
                        watched(watch, mapped)->get_host.due_usec = 0;
                }
        }
        g_ptr_array_set_size(shared.suspects, 0);

        if (shared.outdated) {
                watch->local.get_host.due_usec = 0;
                LIST_FOREACH(const MappedHost, mapped, watch->map->hosts)
                        watched(watch, mapped)->list_peers.due_usec = 0;
        }
        shared.outdated = false;
}

/* --- Questions --- */

/* Begins the call if it is due, or if the route has changed under it, and adds it to `calls`. */
static void repeat(HostWatch *watch,
                   RepeatedCall *repeated,
                   const char *route,
                   const char *method,
                   usec_t interval_usec,
                   GPtrArray *calls) {
        if (repeated->call ? !streq(repeated->call->question->route, route)
                           : is_due(watch, repeated->due_usec)) {
                host_call_free(repeated->call);
                *repeated = (RepeatedCall){ host_call_new(watch->bus, route, method, NULL),
                                            watch->now_usec,
                                            watch->now_usec + interval_usec };
        }
        if (repeated->call)
                g_ptr_array_add(calls, repeated->call);
}

static bool forwards(const MappedHost *host) {
        LIST_FOREACH(const MappedHost, neighbour, host->neighbours)
                if (neighbour->via == host)
                        return true;
        return false;
}

/* Returns whether an answer is still to be expected. */
static bool ask_other(HostWatch *watch, const MappedHost *mapped, GPtrArray *calls) {
        TrackedHost *host = watched(watch, mapped);
        RepeatedCall *both[] = { &host->get_host, &host->list_peers };
        bool expected = false;

        if (!mapped->route || (host->seen && !host->seen->up)) {
                g_clear_pointer(&host->get_host.call, host_call_free);
                g_clear_pointer(&host->list_peers.call, host_call_free);
                return false;
        }

        repeat(watch, &host->get_host, mapped->route, "GetHost", SURVEY_USEC, calls);
        if (forwards(mapped))
                repeat(watch, &host->list_peers, mapped->route, "ListPeers", FORWARDER_POLL_USEC, calls);
        else
                g_clear_pointer(&host->list_peers.call, host_call_free);

        for (size_t i = 0; i < ELEMENTSOF(both); i++) {
                if (!both[i]->call)
                        continue;
                if (!is_due(watch, both[i]->asked_usec + HOLDER_PATIENCE_USEC))
                        expected = true;
                else if (!host->mute) {
                        set_flag(watch, &host->mute, true);
                        host->get_host.due_usec = 0;
                }
        }
        return expected;
}

static void ask(HostWatch *watch) {
        g_autoptr(GPtrArray) calls = g_ptr_array_new();

        repeat(watch, &watch->local.get_host, "", "GetHost", LOCAL_POLL_USEC, calls);
        if (watch->map && !watch->failure) {
                repeat(watch, &watch->local.list_peers, "", "ListPeers", LOCAL_POLL_USEC, calls);

                bool expected = calls->len > 0;
                LIST_FOREACH(const MappedHost, mapped, watch->map->hosts)
                        expected |= mapped->index > 0 && ask_other(watch, mapped, calls);
                watch->complete |= !expected && !watch->changed;
        }
        watch->wake_usec = MIN(watch->wake_usec, host_calls_send(calls));
        if (watch->changed || host_calls_open(calls) < calls->len)
                watch->wake_usec = 0;
}

static void advance(HostWatch *watch) {
        collect(watch, &watch->local, NULL, &watch->local.get_host);
        if (watch->map) {
                take_requests(watch);
                LIST_FOREACH(const MappedHost, mapped, watch->map->hosts) {
                        TrackedHost *host = watched(watch, mapped);

                        collect(watch, host, mapped, &host->get_host);
                        collect(watch, host, mapped, &host->list_peers);
                }
        }
        if (watch->changed)
                draw_map(watch);
        watch->changed = false;
        ask(watch);
}

/* --- The thread --- */

static bool has_mapped_property(sd_bus_message *signal) {
        static const char *const keys[] = { "State",        "Maintenance", "Power", "Up",
                                            "MigrationURI", "PeerNames",   NULL };
        const char *key;

        if (sd_bus_message_skip(signal, "s") < 0 || sd_bus_message_enter_container(signal, 'a', "{sv}") < 0)
                return false;
        while (sd_bus_message_enter_container(signal, 'e', "sv") > 0 &&
               sd_bus_message_read(signal, "s", &key) > 0) {
                if (g_strv_contains(keys, key))
                        return true;
                if (sd_bus_message_skip(signal, "v") < 0 || sd_bus_message_exit_container(signal) < 0)
                        break;
        }
        return false;
}

static int on_properties(sd_bus_message *signal, void *userdata, _unused_ sd_bus_error *error) {
        if (has_mapped_property(signal))
                ((RepeatedCall *) userdata)->due_usec = 0;
        return 0;
}

static int on_owner(_unused_ sd_bus_message *signal, void *userdata, _unused_ sd_bus_error *error) {
        HostWatch *watch = userdata;

        watch->returned_usec = g_get_monotonic_time();
        watch->local.get_host.due_usec = watch->local.list_peers.due_usec = 0;
        return 0;
}

#define PROPERTIES_RULE(interface) \
        "type='signal',sender='" BUS_NAME "',member='PropertiesChanged',arg0='" interface "'"
#define OWNER_RULE \
        "type='signal',sender='org.freedesktop.DBus',member='NameOwnerChanged',arg0='" BUS_NAME "'"

static int connect_to_bus(HostWatch *watch, Error *error) {
        TrackedHost *local = &watch->local;

        int r = client_open(&watch->bus, error);
        if (r < 0)
                return r;

        r = sd_bus_add_match(
                watch->bus, NULL, PROPERTIES_RULE(BUS_INTERFACE), on_properties, &local->get_host);
        if (r >= 0)
                r = sd_bus_add_match(watch->bus,
                                     NULL,
                                     PROPERTIES_RULE(BUS_INTERFACE ".Peer"),
                                     on_properties,
                                     &local->list_peers);
        if (r >= 0)
                r = sd_bus_add_match(watch->bus, NULL, OWNER_RULE, on_owner, watch);
        return r < 0 ? client_explain(r, NULL, error) : 0;
}

static void drop_calls(_unused_ void *name, void *pointer, _unused_ void *userdata) {
        TrackedHost *host = pointer;

        host_call_free(host->get_host.call);
        host_call_free(host->list_peers.call);
        host->get_host = host->list_peers = (RepeatedCall){ 0 };
}

static void wait_for_news(const HostWatch *watch) {
        struct pollfd fds[] = { { shared.wake_fd, POLLIN },
                                { sd_bus_get_fd(watch->bus), (short) sd_bus_get_events(watch->bus) } };
        usec_t wait_usec = MIN(usec_sub(watch->wake_usec, g_get_monotonic_time()), LOCAL_POLL_USEC);
        eventfd_t count;

        (void) poll(fds, ELEMENTSOF(fds), (int) ((wait_usec + USEC_PER_MSEC - 1) / USEC_PER_MSEC));
        (void) eventfd_read(shared.wake_fd, &count);
}

/* Returns once the connection has failed. */
static void serve(HostWatch *watch, Error *error) {
        for (;;) {
                int r;

                do
                        r = sd_bus_process(watch->bus, NULL);
                while (r > 0);
                if (r < 0) {
                        (void) client_explain(r, NULL, error);
                        return;
                }

                watch->now_usec = g_get_monotonic_time();
                watch->wake_usec = USEC_INFINITY;
                advance(watch);
                publish(watch);
                wait_for_news(watch);
        }
}

static void *run(_unused_ void *userdata) {
        HostWatch watch = { .others = g_hash_table_new_full(
                                    g_str_hash, g_str_equal, g_free, watched_host_free) };

        for (;; g_usleep(RETRY_USEC)) {
                Error error;

                if (connect_to_bus(&watch, &error) >= 0)
                        serve(&watch, &error);

                drop_calls(NULL, &watch.local, NULL);
                g_hash_table_foreach(watch.others, drop_calls, NULL);
                watch.bus = sd_bus_close_unref(watch.bus);
                watch.now_usec = g_get_monotonic_time();
                lose_agent(&watch, error.message);
                publish(&watch);
        }
        return NULL;
}

static int start_thread(Error *error) {
        g_autoptr(GError) failure = NULL;

        shared.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (shared.wake_fd < 0)
                return error_set(error, -EIO, "Can't watch the fleet's hosts: %s.", g_strerror(errno));

        GThread *thread = g_thread_try_new("host-watch", run, NULL, &failure);
        if (!thread) {
                (void) close(shared.wake_fd);
                return error_set(error, -EIO, "Can't watch the fleet's hosts: %s.", failure->message);
        }
        g_thread_unref(thread);
        shared.suspects = g_ptr_array_new_with_free_func(free);
        return 0;
}

int host_watch_map(HostMap **ret, Error *error) {
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&shared.lock);

        int r = shared.suspects ? 0 : start_thread(error);
        if (r < 0)
                return r;

        while (!shared.map && !shared.failure)
                g_cond_wait(&shared.published, &shared.lock);
        if (!shared.map)
                return error_set(error, -EIO, "%s", shared.failure);

        *ret = host_map_ref(shared.map);
        return 0;
}

void host_watch_suspect(const MappedHost *host) {
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&shared.lock);

        for (; host && host->index > 0; host = host->via)
                g_ptr_array_add(shared.suspects, xstrdup(host->name));
        (void) eventfd_write(shared.wake_fd, 1);
}

static bool shows_otherwise(const char *name, bool closed) {
        const MappedHost *host = shared.map ? host_map_find(shared.map, name) : NULL;

        return host && !host->silence && host->closed != closed;
}

void host_watch_expect_closed(const MappedHost *host, bool closed) {
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&shared.lock);
        gint64 until_usec = g_get_monotonic_time() + (gint64) CATCH_UP_USEC;

        if (!shows_otherwise(host->name, closed))
                return;

        shared.outdated = true;
        (void) eventfd_write(shared.wake_fd, 1);
        while (shows_otherwise(host->name, closed) &&
               g_cond_wait_until(&shared.published, &shared.lock, until_usec))
                continue;
}
