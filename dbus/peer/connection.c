/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "dbus/peer/connection.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/log.h"
#include "dbus/records/query.h"

/* Anyone who can reach the port can be refused, and must not fill the log by it. */
#define REFUSAL_LOG_INTERVAL_USEC USEC_PER_MINUTE

/* A connection that lasted this long was a success, so the next attempt comes at once. */
#define STEADY_USEC (5 * USEC_PER_SEC)

struct Connection {
        PeerLink *link;
        Contact *contact; /* NULL for a caller, until its hello */
        TlsStream *stream;
        char *address;
        bool outgoing;
        bool secure; /* the handshake is over */
        usec_t started_usec;
};

DEFINE_SCHEMA(hello_schema,
              Hello,
              U32_FIELD("Protocol", Hello, protocol),
              U32_FIELD("OldestProtocol", Hello, oldest_protocol),
              STRING_FIELD("Name", Hello, name),
              STRING_FIELD("Version", Hello, version),
              U64_FIELD("Instance", Hello, instance),
              U64_FIELD("TimeUSec", Hello, time_usec),
              STRING_FIELD("HostUUID", Hello, host_uuid),
              STRING_FIELD("MigrationAddress", Hello, migration_address),
              STRING_FIELD("MigrationURI", Hello, migration_uri),
              U64_FIELD("LibvirtVersion", Hello, libvirt_version));

const MessageKind link_kinds[] = {
        { "Hello", &hello_schema },
        { "Question", &host_query_schema },
        { "Reply", &host_reply_schema },
        { 0 },
};

/* By its name, or if that is NULL by its schema. */
static const MessageKind *find_kind(const char *name, const Schema *schema) {
        const MessageKind *const tables[] = { message_kinds, link_kinds };

        for (size_t i = 0; i < ELEMENTSOF(tables); i++)
                for (const MessageKind *kind = tables[i]; kind->name; kind++)
                        if (name ? streq(kind->name, name) : kind->schema == schema)
                                return kind;
        return NULL;
}

const char *protocol_member(const Schema *schema) {
        const MessageKind *kind = find_kind(NULL, schema);

        return kind ? kind->name : NULL;
}

int protocol_decode(Wire *wire, const uint8_t *data, size_t size, void **ret) {
        _cleanup_message_ sd_bus_message *message = NULL;

        int r = wire_decode(wire, data, size, &message);
        if (r < 0)
                return r;

        const MessageKind *kind = find_kind(strempty(sd_bus_message_get_member(message)), NULL);
        if (kind && streq(sd_bus_message_get_interface(message), WIRE_INTERFACE))
                return unmarshal_record(message, kind->schema, ret);
        *ret = NULL;
        return 0;
}

bool connection_is_connecting(const Connection *connection) {
        return tls_stream_is_connecting(connection->stream);
}

bool connection_is_behind(const Connection *connection) {
        return tls_stream_is_behind(connection->stream);
}

static bool is_current(const Connection *connection) {
        return connection->contact && connection->contact->current == connection;
}

static usec_t age_usec(const Connection *connection) {
        return clock_usec(CLOCK_MONOTONIC) - connection->started_usec;
}

void connection_send(Connection *connection, const GByteArray *message) {
        if (connection->secure)
                tls_stream_send(connection->stream, message);
}

static void say(Connection *connection, const char *member, const void *record) {
        _cleanup_bytes_ GByteArray *message = NULL;

        int r = wire_encode(connection->link->wire, member, record, &message);
        if (r < 0)
                tls_stream_fail(connection->stream, "Can't write to it: %s.", strerror(-r));
        else
                connection_send(connection, message);
}

void connection_send_hello(Connection *connection) {
        _cleanup_record_ Hello *hello = record_copy(connection->link->hello);

        hello->time_usec = clock_usec(CLOCK_REALTIME);
        say(connection, "Hello", hello);
}

static bool same_first_label(const char *a, const char *b) {
        size_t length = strcspn(a, ".");

        return length == strcspn(b, ".") && g_ascii_strncasecmp(a, b, length) == 0;
}

/* The listed peer whose name the certificate bears. If it bears several, the name that the caller claims
 * chooses among them, and can't reach beyond them. */
static Contact *identify(const PeerLink *link, gnutls_session_t session, const char *claimed) {
        Contact *found = NULL, *similar = NULL;
        size_t n_found = 0, n_similar = 0;

        LIST_FOREACH(Contact, contact, link->contacts) {
                if (!certificate_has_name(session, contact->status.name))
                        continue;
                if (!claimed || g_ascii_strcasecmp(claimed, contact->status.name) == 0)
                        return contact;

                found = contact;
                n_found++;
                if (same_first_label(claimed, contact->status.name)) {
                        similar = contact;
                        n_similar++;
                }
        }
        if (n_similar == 1)
                return similar;
        return n_found == 1 ? found : NULL;
}

static int authorize(void *userdata, gnutls_session_t session, Error *error) {
        const Connection *connection = userdata;
        const Contact *contact = connection->contact;

        int r = certificate_verify(connection->link->credentials, session, error);
        if (r < 0)
                return r;
        if (contact ? certificate_has_name(session, contact->status.name)
                    : identify(connection->link, session, NULL) != NULL)
                return 0;

        _cleanup_free_ char *name = certificate_name(session);
        if (contact)
                return error_set(error,
                                 -EACCES,
                                 "Its certificate is for %s. List it in Hosts= by a name that it bears.",
                                 name);
        return error_set(error, -EACCES, "Its certificate is for %s, which is not in Hosts=.", name);
}

void connection_verify(Connection *connection) {
        Error error;

        if (connection->secure && authorize(connection, tls_stream_session(connection->stream), &error) < 0)
                tls_stream_fail(connection->stream, "%s", error.message);
}

static int check_protocol(const Hello *hello, Error *error) {
        if (hello->oldest_protocol > PROTOCOL_VERSION)
                return error_set(error,
                                 -EPROTO,
                                 "It is too new: its larsd %.32s needs protocol %u, and this one speaks up "
                                 "to %u. Upgrade larsd on this host.",
                                 strempty(hello->version),
                                 hello->oldest_protocol,
                                 PROTOCOL_VERSION);
        if (hello->protocol < PROTOCOL_VERSION_OLDEST)
                return error_set(error,
                                 -EPROTO,
                                 "It is too old: its larsd %.32s speaks up to protocol %u, and this one "
                                 "needs %u. Upgrade larsd on that host.",
                                 strempty(hello->version),
                                 hello->protocol,
                                 PROTOCOL_VERSION_OLDEST);
        return 0;
}

/* A new connection replaces the old, which the peer must have lost. But when both ends dial at once, each
 * may see the two in another order, so both keep the one that the lower instance dialled. */
static bool loses_race(const Connection *connection, const Contact *contact, const Hello *hello) {
        const Connection *old = contact->current;

        if (!old || old->outgoing == connection->outgoing ||
            contact->status.hello->instance != hello->instance ||
            age_usec(old) > connection->link->timeout_usec)
                return false;
        return connection->outgoing != (connection->link->hello->instance < hello->instance);
}

static void note_hello(Contact *contact, const Hello *hello) {
        record_assign(&contact->status.hello, hello);
        contact->status.clock_ahead_seconds =
                usec_to_seconds(hello->time_usec) - usec_to_seconds(clock_usec(CLOCK_REALTIME));
}

static void become_current(Connection *connection, Contact *contact, const Hello *hello) {
        PeerLink *link = connection->link;
        PeerStatus *status = &contact->status;

        g_ptr_array_remove(link->callers, connection);
        if (contact->attempt == connection) {
                contact->attempt = NULL;
                link->dial_usec = clock_usec(CLOCK_MONOTONIC) - contact->dialled_usec;
        }
        connection_free(contact->current);
        contact->current = connection;
        connection->contact = contact;
        tls_stream_admit(connection->stream, &contact->budget);

        if (!status->up)
                status->since_usec = clock_usec(CLOCK_REALTIME);
        status->up = true;
        set_string(&status->address, connection->address);
        set_string(&status->error, NULL);
        note_hello(contact, hello);
        link->callbacks.up(link->userdata, status->name);
}

static void on_hello(Connection *connection, const Hello *hello) {
        PeerLink *link = connection->link;
        Contact *contact = connection->contact;
        Error error;

        if (is_current(connection)) {
                note_hello(contact, hello);
                if (link->callbacks.changed)
                        link->callbacks.changed(link->userdata, contact->status.name);
                return;
        }

        if (hello->instance == link->hello->instance) {
                if (contact)
                        contact->is_self = true;
                tls_stream_fail(connection->stream, "It is this host.");
                return;
        }

        if (!contact)
                contact = identify(link, tls_stream_session(connection->stream), strempty(hello->name));
        if (!contact)
                tls_stream_fail(connection->stream,
                                "Its certificate fits several peers, and its name none.");
        else if (check_protocol(hello, &error) < 0)
                tls_stream_fail(connection->stream, "%s", error.message);
        else if (loses_race(connection, contact, hello))
                tls_stream_fail(connection->stream, "Both ends dialled at once.");
        else
                become_current(connection, contact, hello);
}

static void deliver(const PeerLink *link, const char *peer, const void *record) {
        if (record_schema(record) != &host_query_schema && record_schema(record) != &host_reply_schema)
                link->callbacks.message(link->userdata, peer, record);
        else if (link->on_question)
                link->on_question(link->question_userdata, peer, record);
}

static void on_message(void *userdata, const uint8_t *data, size_t size) {
        _cleanup_record_ void *record = NULL;
        Connection *connection = userdata;
        const PeerLink *link = connection->link;

        if (is_current(connection) && link->callbacks.heard)
                link->callbacks.heard(link->userdata, connection->contact->status.name);

        if (protocol_decode(connection->link->wire, data, size, &record) < 0)
                tls_stream_fail(connection->stream, "It sent a malformed message.");
        else if (record && record_schema(record) == &hello_schema)
                on_hello(connection, record);
        else if (!is_current(connection))
                tls_stream_fail(connection->stream, "It didn't begin with a hello.");
        else if (record)
                deliver(connection->link, connection->contact->status.name, record);
}

static void on_ready(void *userdata) {
        Connection *connection = userdata;

        connection->secure = true;
        connection_send_hello(connection);
}

static void on_idle(void *userdata) {
        say(userdata, "Heartbeat", NULL);
}

static void log_refusal(const Connection *connection, const char *why) {
        PeerLink *link = connection->link;
        usec_t now_usec = clock_usec(CLOCK_MONOTONIC);

        /* A listed peer's troubles are reported by the connection that this host dials. */
        bool quiet =
                connection->secure || (link->refusal_logged_usec > 0 &&
                                       now_usec - link->refusal_logged_usec < REFUSAL_LOG_INTERVAL_USEC);
        if (!quiet)
                link->refusal_logged_usec = now_usec;
        log_full(quiet ? LOG_DEBUG : LOG_WARNING,
                 "Turned away a connection from %s: %s",
                 connection->address,
                 why);
}

static void on_closed(void *userdata, const char *reason) {
        _cleanup_free_ char *why = xstrdup(reason);
        Connection *connection = userdata;
        Contact *contact = connection->contact;

        if (!contact)
                log_refusal(connection, why);
        else if (is_current(connection) && age_usec(connection) > STEADY_USEC)
                contact->failures = 0;

        connection_free(connection);
        if (contact)
                contact_failed(contact, why);
}

int connection_start(PeerLink *link, int fd, const SocketAddress *address, Contact *contact) {
        static const TlsStreamCallbacks callbacks = { authorize, on_ready, on_message, on_idle, on_closed };
        Connection *connection = new0(Connection, 1);

        *connection = (Connection){
                .link = link,
                .contact = contact,
                .address = address_to_string(address),
                .outgoing = contact != NULL,
                .started_usec = clock_usec(CLOCK_MONOTONIC),
        };

        TlsStreamConfig config = {
                .credentials = link->credentials,
                .outgoing = connection->outgoing,
                .timeout_usec = link->timeout_usec,
                .callbacks = &callbacks,
                .userdata = connection,
                .budget = contact ? &contact->budget : &link->callers_budget,
        };
        int r = tls_stream_new(link->event, fd, &config, &connection->stream);
        if (r < 0)
                connection_free(connection);
        else if (contact)
                contact->attempt = connection;
        else
                g_ptr_array_add(link->callers, connection);
        return r;
}

void connection_free(Connection *connection) {
        if (!connection)
                return;

        Contact *contact = connection->contact;
        if (!contact)
                g_ptr_array_remove(connection->link->callers, connection);
        else if (contact->current == connection)
                contact->current = NULL;
        else if (contact->attempt == connection)
                contact->attempt = NULL;

        tls_stream_free(connection->stream);
        free(connection->address);
        free(connection);
}
