/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Keeps the list of peers, and gives each its one connection: it dials those that have none, finds out which
 * peer an incoming connection is from, and chooses when there are two. */

#include "dbus/peer/peer-link.h"

#include <errno.h>
#include <gnutls/crypto.h>

#include "base/alloc.h"
#include "base/log.h"
#include "dbus/peer/aliases.h"
#include "dbus/peer/connection.h"
#include "dbus/peer/dial-queue.h"
#include "dbus/peer/listener.h"
#include "dbus/peer/lookup.h"
#include "dbus/records/query.h"

/* Long enough for a host that is short of CPU. */
#define DEFAULT_TIMEOUT_USEC (15 * USEC_PER_SEC)

/* The most incoming connections that have yet to send a hello. One more closes the oldest, so silent
 * connections can't use up the places. Even a flood keeps no peer away, since this host dials too. */
#define UNIDENTIFIED_MAX 128

/* Anyone who can reach the port can be refused, and must not fill the log by it. */
#define REFUSAL_LOG_INTERVAL_USEC USEC_PER_MINUTE

/* A connection that lasted this long was a success, so the next dial has the shortest delay. */
#define STEADY_USEC (5 * USEC_PER_SEC)

/* A listed peer. */
typedef struct LinkPeer {
        PeerLink *link;
        PeerStatus status;
        char *host; /* to dial */
        uint16_t port;
        bool is_self;  /* it turned out to be this host, under another name */
        Budget budget; /* outlasts its connections, so that reconnecting gains it nothing */

        DialEntry *dial;
        NameLookup *lookup;      /* the first step of a dial */
        PeerConnection *attempt; /* the second, until the peer's hello */
        PeerConnection *current; /* while it is up */
} LinkPeer;

struct PeerLink {
        sd_event *event;
        PeerLinkCallbacks callbacks;
        void *userdata;
        PeerQueryHandler query_handler;
        void *query_userdata;

        Hello *hello;
        Wire *wire;
        TlsCredentials *credentials; /* NULL until some could be loaded */
        usec_t timeout_usec;

        GPtrArray *peers;      /* LinkPeer */
        GHashTable *own_names; /* by listed name, where the two differ */
        DialQueue *dials;
        GPtrArray *unlisted; /* names of peers that were up when a reload dropped them, yet to be reported */
        sd_event_source *report_unlisted;

        PeerListener *listener;
        GPtrArray *unidentified; /* PeerConnection: incoming, before its hello; oldest first */
        Budget unidentified_budget;
        usec_t refusal_logged_usec;
};

static PeerConnectionOwner owner_for_peer(LinkPeer *peer);

static LinkPeer *find_peer(const GPtrArray *peers, const char *name) {
        LIST_FOREACH(LinkPeer, peer, peers)
                if (g_ascii_strcasecmp(peer->status.name, name) == 0)
                        return peer;
        return NULL;
}

/* --- What peers call themselves --- */

const char *peer_link_own_name(const PeerLink *link, const char *listed) {
        return g_hash_table_lookup(link->own_names, listed);
}

bool peer_link_set_own_name(PeerLink *link, const char *listed, const char *own) {
        g_autofree char *name = g_ascii_strdown(strempty(own), -1);

        if (!is_host_name(name) || g_ascii_strcasecmp(name, listed) == 0)
                return g_hash_table_remove(link->own_names, listed);
        if (streq(peer_link_own_name(link, listed), name))
                return false;

        g_hash_table_insert(link->own_names, xstrdup(listed), xstrdup(name));
        return true;
}

bool peer_link_has_aliases(const PeerLink *link) {
        return g_hash_table_size(link->own_names) > 0;
}

char **peer_link_aliases(const PeerLink *link) {
        g_autofree char **names = (char **) g_hash_table_get_keys_as_array(link->own_names, NULL);

        return g_strdupv(names);
}

bool peer_link_is_certified_as(const PeerLink *link, const char *name) {
        if (!link->credentials || !is_host_name(name) || !tls_credentials_have_name(link->credentials, name))
                return false;

        LIST_FOREACH(const LinkPeer, peer, link->peers)
                if (!peer->is_self && tls_credentials_have_name(link->credentials, peer->status.name))
                        return false;
        return true;
}

bool peer_link_is_self(const PeerLink *link, const char *listed) {
        const LinkPeer *peer = find_peer(link->peers, listed);

        return peer && peer->is_self;
}

static void note_own_name(const LinkPeer *peer, const Hello *hello) {
        PeerLink *link = peer->link;

        if (peer_link_set_own_name(link, peer->status.name, hello->name) && link->callbacks.renamed)
                link->callbacks.renamed(link->userdata, peer->status.name);
}

/* --- A peer going up and down --- */

/* A dial or a connection has ended. Unless the peer has another, it is down, and is dialled again. */
static void peer_failed(LinkPeer *peer, const char *why) {
        const PeerLink *link = peer->link;
        PeerStatus *status = &peer->status;

        if (peer->current)
                return;
        if (!peer->is_self)
                dial_entry_retry(peer->dial);

        bool was_up = status->up;
        if (!was_up && streq(status->error, why))
                return;

        set_string(&status->error, why);
        status->up = false;
        if (was_up) {
                status->since_usec = clock_usec(CLOCK_REALTIME);
                link->callbacks.down(link->userdata, status->name);
                return;
        }

        log_full(peer->is_self ? LOG_DEBUG : LOG_WARNING, "Peer %s is down: %s", status->name, why);
        if (link->callbacks.changed)
                link->callbacks.changed(link->userdata, status->name);
}

static void note_hello(LinkPeer *peer, const Hello *hello) {
        record_assign(&peer->status.hello, hello);
        note_own_name(peer, hello);
        peer->status.clock_ahead_seconds =
                usec_to_seconds(hello->time_usec) - usec_to_seconds(clock_usec(CLOCK_REALTIME));
}

static void make_current(LinkPeer *peer, PeerConnection *connection, const Hello *hello) {
        PeerLink *link = peer->link;
        PeerStatus *status = &peer->status;

        g_ptr_array_remove(link->unidentified, connection);
        if (peer->attempt == connection) {
                peer->attempt = NULL;
                dial_entry_succeeded(peer->dial);
        }
        peer_connection_free(peer->current);
        peer->current = connection;
        peer_connection_admit(connection, owner_for_peer(peer));

        if (!status->up)
                status->since_usec = clock_usec(CLOCK_REALTIME);
        status->up = true;
        set_string(&status->address, peer_connection_address(connection));
        set_string(&status->error, NULL);
        note_hello(peer, hello);
        link->callbacks.up(link->userdata, status->name);
}

/* A new connection replaces the old, which the peer must have lost. But when both ends dial at once, each
 * may see the two in another order, so both keep the one that the lower instance dialled. */
static bool loses_race(const LinkPeer *peer, const PeerConnection *connection, const Hello *hello) {
        const PeerConnection *old = peer->current;
        bool outgoing = peer_connection_is_outgoing(connection);

        if (!old || peer_connection_is_outgoing(old) == outgoing ||
            peer->status.hello->instance != hello->instance ||
            peer_connection_age_usec(old) > peer->link->timeout_usec)
                return false;
        return outgoing != (peer->link->hello->instance < hello->instance);
}

/* Answers a connection's first hello, by making it the peer's connection or failing it. */
static void admit_or_fail(LinkPeer *peer, PeerConnection *connection, const Hello *hello) {
        Error error;

        if (protocol_check_version(hello, &error) < 0)
                peer_connection_fail(connection, error.message);
        else if (loses_race(peer, connection, hello))
                peer_connection_fail(connection, "Both ends dialled at once.");
        else
                make_current(peer, connection, hello);
}

/* --- Connections whose peer is known --- */

static int on_peer_authorize(void *userdata, gnutls_session_t session, Error *error) {
        const LinkPeer *peer = userdata;

        int r = certificate_verify(peer->link->credentials, session, error);
        if (r < 0)
                return r;
        if (certificate_has_name(session, peer->status.name))
                return 0;

        _cleanup_free_ char *name = certificate_name(session);
        return error_set(error,
                         -EACCES,
                         "Its certificate is for %s. List it in Hosts= by a name that it bears.",
                         name);
}

static void on_peer_hello(void *userdata, PeerConnection *connection, const Hello *hello) {
        LinkPeer *peer = userdata;
        const PeerLink *link = peer->link;

        if (connection == peer->current) {
                note_hello(peer, hello);
                if (link->callbacks.changed)
                        link->callbacks.changed(link->userdata, peer->status.name);
        } else if (hello->instance == link->hello->instance) {
                peer->is_self = true;
                note_own_name(peer, hello);
                peer_connection_fail(connection, "It is this host.");
        } else
                admit_or_fail(peer, connection, hello);
}

static void on_peer_closed(void *userdata, PeerConnection *connection, const char *why) {
        LinkPeer *peer = userdata;

        if (connection == peer->current && peer_connection_age_usec(connection) > STEADY_USEC)
                dial_entry_reset_backoff(peer->dial);
        if (connection == peer->current)
                peer->current = NULL;
        else
                peer->attempt = NULL;
        peer_connection_free(connection);
        peer_failed(peer, why);
}

static void on_peer_heard(void *userdata) {
        const LinkPeer *peer = userdata;
        const PeerLink *link = peer->link;

        if (link->callbacks.heard)
                link->callbacks.heard(link->userdata, peer->status.name);
}

static void on_peer_message(void *userdata, const void *record) {
        const LinkPeer *peer = userdata;
        const PeerLink *link = peer->link;

        if (record_schema(record) != &host_query_schema && record_schema(record) != &host_reply_schema) {
                _cleanup_record_ void *local = alias_translate_received(link, peer->status.name, record);

                link->callbacks.message(link->userdata, peer->status.name, local);
        } else if (link->query_handler)
                link->query_handler(link->query_userdata, peer->status.name, record);
}

static PeerConnectionOwner owner_for_peer(LinkPeer *peer) {
        static const PeerConnectionCallbacks callbacks = {
                on_peer_authorize, on_peer_hello, on_peer_closed, on_peer_heard, on_peer_message
        };

        return (PeerConnectionOwner){ &callbacks, peer, &peer->budget };
}

static PeerConnectionConfig connection_config(const PeerLink *link,
                                              PeerConnectionOwner owner,
                                              const SocketAddress *address,
                                              bool outgoing) {
        return (PeerConnectionConfig){ owner,   link->wire, link->credentials, link->hello,
                                       address, outgoing,   link->timeout_usec };
}

/* --- Dialling --- */

static void dial_failed(LinkPeer *peer, const char *step, const char *cause) {
        /* An alias is otherwise shown as the host's own name, which isn't what was dialled. */
        _cleanup_free_ char *why =
                peer_link_own_name(peer->link, peer->host)
                        ? xasprintf("Can't %s its address \"%s\": %s.", step, peer->host, cause)
                        : xasprintf("Can't %s %s: %s.", step, peer->host, cause);

        peer_failed(peer, why);
}

static void on_looked_up(void *userdata, const SocketAddress *address, const char *failure) {
        LinkPeer *peer = userdata;

        g_clear_pointer(&peer->lookup, lookup_free);
        if (peer->current)
                return;
        if (!address) {
                dial_failed(peer, "look up", failure);
                return;
        }

        PeerConnectionConfig config = connection_config(peer->link, owner_for_peer(peer), address, true);
        int fd = net_connect(address);
        int r = fd < 0 ? fd : peer_connection_new(peer->link->event, fd, &config, &peer->attempt);
        if (r < 0)
                dial_failed(peer, "connect to", strerror(-r));
}

static void on_dial(void *userdata, unsigned failures) {
        LinkPeer *peer = userdata;

        if (!peer->link->credentials) {
                peer_failed(peer, "This host has no usable certificate.");
                return;
        }

        int r = lookup_start(
                peer->link->event, peer->host, peer->port, failures, on_looked_up, peer, &peer->lookup);
        if (r < 0)
                dial_failed(peer, "look up", strerror(-r));
}

static DialState dial_state(const void *userdata) {
        const LinkPeer *peer = userdata;

        if (peer->attempt && tls_stream_is_connecting(peer_connection_stream(peer->attempt)))
                return DIAL_CONNECTING;
        if (peer->attempt || peer->lookup)
                return DIAL_UNDER_WAY;
        return peer->current || peer->is_self ? DIAL_NOT_NEEDED : DIAL_NEEDED;
}

/* --- Incoming connections, until their hello --- */

static bool same_first_label(const char *a, const char *b) {
        size_t length = strcspn(a, ".");

        return length == strcspn(b, ".") && g_ascii_strncasecmp(a, b, length) == 0;
}

/* Returns the listed peer whose name is on the certificate, or NULL. If several are, the name that the other
 * end claims in its hello chooses among them, and only among them. Without a claim the first is returned. */
static LinkPeer *identify(const PeerLink *link, gnutls_session_t session, const char *claimed) {
        LinkPeer *found = NULL, *similar = NULL;
        size_t n_found = 0, n_similar = 0;

        LIST_FOREACH(LinkPeer, peer, link->peers) {
                if (!certificate_has_name(session, peer->status.name))
                        continue;
                if (!claimed || g_ascii_strcasecmp(claimed, peer->status.name) == 0)
                        return peer;

                found = peer;
                n_found++;
                if (same_first_label(claimed, peer->status.name)) {
                        similar = peer;
                        n_similar++;
                }
        }
        if (n_similar == 1)
                return similar;
        return n_found == 1 ? found : NULL;
}

static int on_unidentified_authorize(void *userdata, gnutls_session_t session, Error *error) {
        const PeerLink *link = userdata;

        int r = certificate_verify(link->credentials, session, error);
        if (r < 0)
                return r;
        if (identify(link, session, NULL))
                return 0;

        _cleanup_free_ char *name = certificate_name(session);
        return error_set(error, -EACCES, "Its certificate is for %s, which is not in Hosts=.", name);
}

static void on_unidentified_hello(void *userdata, PeerConnection *connection, const Hello *hello) {
        const PeerLink *link = userdata;

        if (hello->instance == link->hello->instance) {
                peer_connection_fail(connection, "It is this host.");
                return;
        }

        LinkPeer *peer = identify(
                link, tls_stream_session(peer_connection_stream(connection)), strempty(hello->name));
        if (peer)
                admit_or_fail(peer, connection, hello);
        else
                peer_connection_fail(connection, "Its certificate fits several peers, and its name none.");
}

static void on_unidentified_closed(void *userdata, PeerConnection *connection, const char *why) {
        PeerLink *link = userdata;
        usec_t now_usec = clock_usec(CLOCK_MONOTONIC);

        /* Only a listed peer gets through the handshake, and its failures are logged when this host dials
         * it. */
        bool quiet = tls_stream_is_open(peer_connection_stream(connection)) ||
                     (link->refusal_logged_usec > 0 &&
                      now_usec - link->refusal_logged_usec < REFUSAL_LOG_INTERVAL_USEC);
        if (!quiet)
                link->refusal_logged_usec = now_usec;
        log_full(quiet ? LOG_DEBUG : LOG_WARNING,
                 "Turned away a connection from %s: %s",
                 peer_connection_address(connection),
                 why);

        g_ptr_array_remove(link->unidentified, connection);
        peer_connection_free(connection);
}

static void on_accepted(void *userdata, int fd, const SocketAddress *address) {
        static const PeerConnectionCallbacks callbacks = { on_unidentified_authorize,
                                                           on_unidentified_hello,
                                                           on_unidentified_closed };
        PeerLink *link = userdata;
        PeerConnectionOwner owner = { &callbacks, link, &link->unidentified_budget };
        PeerConnectionConfig config = connection_config(link, owner, address, false);
        PeerConnection *connection;

        if (link->unidentified->len >= UNIDENTIFIED_MAX)
                peer_connection_free(g_ptr_array_steal_index(link->unidentified, 0));
        if (peer_connection_new(link->event, fd, &config, &connection) >= 0)
                g_ptr_array_add(link->unidentified, connection);
}

/* --- Configuration --- */

static LinkPeer *link_peer_new(PeerLink *link, const char *name) {
        LinkPeer *peer = new0(LinkPeer, 1);

        peer->link = link;
        peer->status.name = xstrdup(name);
        peer->dial = dial_entry_new(link->dials, peer);
        return peer;
}

static void link_peer_free(LinkPeer *peer) {
        peer_connection_free(peer->current);
        peer_connection_free(peer->attempt);
        lookup_free(peer->lookup);
        dial_entry_free(peer->dial);
        free(peer->host);
        free(peer->status.name);
        free(peer->status.address);
        free(peer->status.error);
        record_unref(peer->status.hello);
        free(peer);
}

static int on_report_unlisted(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        PeerLink *link = userdata;

        LIST_FOREACH(const char, name, link->unlisted)
                link->callbacks.down(link->userdata, name);
        g_ptr_array_set_size(link->unlisted, 0);
        return 0;
}

static void configure_peers(PeerLink *link, const PeerLinkConfig *config, uint16_t port) {
        GPtrArray *old = link->peers;

        link->peers = g_ptr_array_new();
        for (const PeerEntry *entry = config->peers; entry != config->peers + config->n_peers; entry++) {
                if (g_ascii_strcasecmp(entry->name, link->hello->name) == 0 ||
                    find_peer(link->peers, entry->name))
                        continue;

                LinkPeer *peer = find_peer(old, entry->name);
                if (peer)
                        g_ptr_array_remove(old, peer);
                else
                        peer = link_peer_new(link, entry->name);

                set_string(&peer->host, isempty(entry->address) ? entry->name : entry->address);
                peer->port = entry->port > 0 ? entry->port : port;
                dial_entry_start(peer->dial);
                g_ptr_array_add(link->peers, peer);
        }

        LIST_FOREACH(LinkPeer, peer, old) {
                if (peer->status.up) {
                        g_ptr_array_add(link->unlisted, xstrdup(peer->status.name));
                        oneshot_arm(link->report_unlisted, 0);
                }
                link_peer_free(peer);
        }
        g_ptr_array_unref(old);
}

/* Returns a list of all connections, which only borrows them. */
static GPtrArray *all_connections(const PeerLink *link) {
        GPtrArray *connections = g_ptr_array_copy(link->unidentified, NULL, NULL);

        LIST_FOREACH(const LinkPeer, peer, link->peers) {
                if (peer->current)
                        g_ptr_array_add(connections, peer->current);
                if (peer->attempt)
                        g_ptr_array_add(connections, peer->attempt);
        }
        return connections;
}

int peer_link_configure(PeerLink *link, const PeerLinkConfig *config, Error *error) {
        uint16_t port = config->port > 0 ? config->port : PEER_LINK_DEFAULT_PORT;
        TlsCredentials *credentials = NULL;

        link->timeout_usec = config->timeout_usec > 0 ? config->timeout_usec : DEFAULT_TIMEOUT_USEC;
        configure_peers(link, config, port);
        if (link->peers->len == 0) {
                peer_listener_close(link->listener);
                return 0;
        }

        int r = tls_credentials_load(&config->paths, &credentials, error);
        if (r < 0)
                return r;

        tls_credentials_unref(link->credentials);
        link->credentials = credentials;

        g_autoptr(GPtrArray) connections = all_connections(link);
        LIST_FOREACH(PeerConnection, connection, connections)
                peer_connection_reauthorize(connection);
        return peer_listener_open(link->listener, config->listen_address, port, error);
}

static uint64_t random_nonce(void) {
        uint64_t nonce;

        if (gnutls_rnd(GNUTLS_RND_NONCE, &nonce, sizeof(nonce)) < 0)
                abort();
        return nonce;
}

PeerLink *
peer_link_new(sd_event *event, const char *name, const PeerLinkCallbacks *callbacks, void *userdata) {
        static const DialCallbacks dial_callbacks = { dial_state, on_dial };
        PeerLink *link = new0(PeerLink, 1);

        *link = (PeerLink){
                .event = sd_event_ref(event),
                .callbacks = *callbacks,
                .userdata = userdata,
                .hello = record_new(&hello_schema),
                .wire = wire_new(),
                .peers = g_ptr_array_new(),
                .own_names = g_hash_table_new_full(g_str_hash, g_str_equal, free, free),
                .unidentified = g_ptr_array_new(),
                .unlisted = g_ptr_array_new_with_free_func(free),
                .report_unlisted = oneshot_new(event, on_report_unlisted, link),
                .dials = dial_queue_new(event, &dial_callbacks, random_nonce()),
                .listener = peer_listener_new(event, &link->unidentified_budget, on_accepted, link),
        };

        *link->hello = (Hello){
                .name = xstrdup(name),
                .version = xstrdup(PACKAGE_VERSION),
                .protocol = PROTOCOL_VERSION,
                .oldest_protocol = PROTOCOL_VERSION_OLDEST,
                .instance = random_nonce(),
                .own_names = true,
        };
        return link;
}

void peer_link_free(PeerLink *link) {
        if (!link)
                return;

        LIST_FOREACH(PeerConnection, connection, link->unidentified)
                peer_connection_free(connection);
        LIST_FOREACH(LinkPeer, peer, link->peers)
                link_peer_free(peer);

        g_ptr_array_unref(link->peers);
        g_hash_table_unref(link->own_names);
        g_ptr_array_unref(link->unidentified);
        g_ptr_array_unref(link->unlisted);
        peer_listener_free(link->listener);
        dial_queue_free(link->dials);
        sd_event_source_disable_unref(link->report_unlisted);
        sd_event_unref(link->event);
        tls_credentials_unref(link->credentials);
        wire_free(link->wire);
        record_unref(link->hello);
        free(link);
}

void peer_link_set_hello(PeerLink *link, const Hello *hello) {
        _cleanup_record_ Hello *merged = record_copy(link->hello);

        set_string(&merged->host_uuid, hello->host_uuid);
        set_string(&merged->migration_address, hello->migration_address);
        set_string(&merged->migration_uri, hello->migration_uri);
        merged->libvirt_version = hello->libvirt_version;
        if (record_equal(merged, link->hello))
                return;

        record_assign(&link->hello, merged);

        g_autoptr(GPtrArray) connections = all_connections(link);
        LIST_FOREACH(PeerConnection, connection, connections)
                peer_connection_set_hello(connection, link->hello);
}

const Hello *peer_link_hello(const PeerLink *link) {
        return link->hello;
}

usec_t peer_link_expiry_usec(const PeerLink *link) {
        return link->credentials ? link->credentials->expires_usec : 0;
}

/* --- Sending, and the state of the peers --- */

int peer_link_send(PeerLink *link, const char *name, const void *record) {
        _cleanup_bytes_ GByteArray *message = NULL, *untranslated = NULL;
        const LinkPeer *only = name ? find_peer(link->peers, name) : NULL;
        const char *member = protocol_member(record_schema(record));

        if (name && (!only || !only->current))
                return -ENOTCONN;

        _cleanup_record_ void *translated = alias_translate_to_send(link, record);
        int r = member ? wire_encode(link->wire, member, translated, &message) : -EINVAL;
        if (r >= 0 && translated != record)
                r = wire_encode(link->wire, member, record, &untranslated);
        if (r < 0)
                return r;

        /* larsd 0.1.0 knows a host only by its listed name, which is probably the one that is listed here.
         */
        LIST_FOREACH(const LinkPeer, peer, link->peers)
                if (peer->current && (!only || peer == only))
                        peer_connection_send(peer->current,
                                             untranslated && !peer->status.hello->own_names ? untranslated
                                                                                            : message);
        return 0;
}

void peer_link_set_query_handler(PeerLink *link, PeerQueryHandler handler, void *userdata) {
        link->query_handler = handler;
        link->query_userdata = userdata;
}

bool peer_link_is_busy(const PeerLink *link, const char *name, bool brief) {
        const LinkPeer *peer = find_peer(link->peers, name);

        return peer && peer->current &&
               (tls_stream_is_behind(peer_connection_stream(peer->current)) ||
                budget_spent_usec(&peer->budget) > BUDGET_BURST_USEC / 4 * (brief ? 3 : 2));
}

Budget *peer_link_budget(PeerLink *link, const char *name) {
        if (!name)
                return &link->unidentified_budget;

        LinkPeer *peer = find_peer(link->peers, name);
        return peer ? &peer->budget : NULL;
}

PeerLinkBacklog peer_link_backlog(const PeerLink *link) {
        PeerLinkBacklog backlog = { .n_unidentified = link->unidentified->len };

        LIST_FOREACH(const LinkPeer, peer, link->peers) {
                backlog.n_dials_waiting += dial_entry_is_waiting(peer->dial);
                backlog.n_dials += peer->lookup || peer->attempt;
        }
        return backlog;
}

const PeerStatus *peer_link_peer_at(const PeerLink *link, size_t index) {
        LIST_FOREACH(const LinkPeer, peer, link->peers)
                if (!peer->is_self && index-- == 0)
                        return &peer->status;
        return NULL;
}

GPtrArray *peer_link_peers(const PeerLink *link) {
        GPtrArray *peers = g_ptr_array_new();

        LIST_FOREACH(LinkPeer, peer, link->peers)
                if (!peer->is_self)
                        g_ptr_array_add(peers, &peer->status);
        return peers;
}

const PeerStatus *peer_link_peer(const PeerLink *link, const char *name) {
        const LinkPeer *peer = find_peer(link->peers, name);

        return peer && !peer->is_self ? &peer->status : NULL;
}
