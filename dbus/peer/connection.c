/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Turns the events of a TLS stream into those of the peer protocol. */

#include "dbus/peer/connection.h"

#include "base/alloc.h"

struct PeerConnection {
        PeerConnectionOwner owner;
        Wire *wire;
        Hello *hello; /* this host's */
        TlsStream *stream;
        char *address;
        bool outgoing;
        bool admitted;
        usec_t started_usec;
};

void peer_connection_send(PeerConnection *connection, const GByteArray *message) {
        if (tls_stream_is_open(connection->stream))
                tls_stream_send(connection->stream, message);
}

static void send_signal(PeerConnection *connection, const char *member, const void *record) {
        _cleanup_bytes_ GByteArray *message = NULL;

        int r = wire_encode(connection->wire, member, record, &message);
        if (r < 0)
                tls_stream_fail(connection->stream, "Can't write to it: %s.", strerror(-r));
        else
                peer_connection_send(connection, message);
}

static void send_hello(PeerConnection *connection) {
        _cleanup_record_ Hello *hello = record_copy(connection->hello);

        hello->time_usec = clock_usec(CLOCK_REALTIME);
        send_signal(connection, "Hello", hello);
}

static int on_authorize(void *userdata, gnutls_session_t session, Error *error) {
        const PeerConnection *connection = userdata;

        return connection->owner.callbacks->authorize(connection->owner.userdata, session, error);
}

static void on_ready(void *userdata) {
        send_hello(userdata);
}

static void on_message(void *userdata, const uint8_t *data, size_t size) {
        _cleanup_record_ void *record = NULL;
        PeerConnection *connection = userdata;
        const PeerConnectionOwner *owner = &connection->owner;

        if (connection->admitted)
                owner->callbacks->heard(owner->userdata);

        if (protocol_decode(connection->wire, data, size, &record) < 0)
                peer_connection_fail(connection, "It sent a malformed message.");
        else if (record && record_schema(record) == &hello_schema)
                owner->callbacks->hello(owner->userdata, connection, record);
        else if (!connection->admitted)
                peer_connection_fail(connection, "It didn't begin with a hello.");
        else if (record)
                owner->callbacks->message(owner->userdata, record);
}

static void on_idle(void *userdata) {
        send_signal(userdata, "Heartbeat", NULL);
}

static void on_closed(void *userdata, const char *reason) {
        /* The reason belongs to the stream, which the owner frees. */
        _cleanup_free_ char *why = xstrdup(reason);
        PeerConnection *connection = userdata;

        connection->owner.callbacks->closed(connection->owner.userdata, connection, why);
}

int peer_connection_new(sd_event *event, int fd, const PeerConnectionConfig *config, PeerConnection **ret) {
        static const TlsStreamCallbacks callbacks = {
                on_authorize, on_ready, on_message, on_idle, on_closed
        };
        PeerConnection *connection = new0(PeerConnection, 1);

        *connection = (PeerConnection){
                .owner = config->owner,
                .wire = config->wire,
                .hello = record_ref(config->hello),
                .address = address_to_string(config->address),
                .outgoing = config->outgoing,
                .started_usec = clock_usec(CLOCK_MONOTONIC),
        };

        TlsStreamConfig stream_config = {
                .credentials = config->credentials,
                .outgoing = config->outgoing,
                .timeout_usec = config->timeout_usec,
                .callbacks = &callbacks,
                .userdata = connection,
                .budget = config->owner.budget,
        };
        int r = tls_stream_new(event, fd, &stream_config, &connection->stream);
        if (r < 0) {
                peer_connection_free(connection);
                return r;
        }

        *ret = connection;
        return 0;
}

void peer_connection_free(PeerConnection *connection) {
        if (!connection)
                return;

        tls_stream_free(connection->stream);
        record_unref(connection->hello);
        free(connection->address);
        free(connection);
}

void peer_connection_admit(PeerConnection *connection, PeerConnectionOwner owner) {
        connection->owner = owner;
        connection->admitted = true;
        tls_stream_admit(connection->stream, owner.budget);
}

void peer_connection_fail(PeerConnection *connection, const char *why) {
        tls_stream_fail(connection->stream, "%s", why);
}

void peer_connection_reauthorize(PeerConnection *connection) {
        Error error;

        if (tls_stream_is_open(connection->stream) &&
            on_authorize(connection, tls_stream_session(connection->stream), &error) < 0)
                peer_connection_fail(connection, error.message);
}

void peer_connection_set_hello(PeerConnection *connection, const Hello *hello) {
        record_assign(&connection->hello, hello);
        send_hello(connection);
}

const TlsStream *peer_connection_stream(const PeerConnection *connection) {
        return connection->stream;
}

const char *peer_connection_address(const PeerConnection *connection) {
        return connection->address;
}

bool peer_connection_is_outgoing(const PeerConnection *connection) {
        return connection->outgoing;
}

usec_t peer_connection_age_usec(const PeerConnection *connection) {
        return clock_usec(CLOCK_MONOTONIC) - connection->started_usec;
}
