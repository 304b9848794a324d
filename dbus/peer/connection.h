/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One connection that speaks the peer protocol over a TLS stream. It sends this host's hello and heartbeats,
 * and decodes what arrives. Until its owner admits it, it accepts nothing but a hello. */

#include "dbus/peer/net.h"
#include "dbus/peer/protocol.h"
#include "dbus/peer/tls-stream.h"

typedef struct PeerConnection PeerConnection;

/* These are called from the event loop, except that peer_connection_reauthorize() calls `authorize`. Records
 * are only lent. */
typedef struct PeerConnectionCallbacks {
        /* Returns 0 if the other end's certificate may connect, or else -errno. */
        int (*authorize)(void *userdata, gnutls_session_t session, Error *error);
        /* The first hello must be answered by admitting the connection or failing it. More may follow. */
        void (*hello)(void *userdata, PeerConnection *connection, const Hello *hello);
        /* The last call. It must free the connection. */
        void (*closed)(void *userdata, PeerConnection *connection, const char *why);

        /* These two are called only once it is admitted: for anything that arrives, and then for a record.
         */
        void (*heard)(void *userdata);
        void (*message)(void *userdata, const void *record);
} PeerConnectionCallbacks;

/* Who hears from a connection, and pays for its work. */
typedef struct PeerConnectionOwner {
        const PeerConnectionCallbacks *callbacks;
        void *userdata;
        Budget *budget;
} PeerConnectionOwner;

typedef struct PeerConnectionConfig {
        PeerConnectionOwner owner;
        Wire *wire; /* must outlive the connection */
        TlsCredentials *credentials;
        const Hello *hello; /* this host's */
        const SocketAddress *address;
        bool outgoing;
        usec_t timeout_usec; /* for the handshake, and then for silence */
} PeerConnectionConfig;

/* Starts the handshake, and returns 0 or -errno. Takes over the socket, even if it fails. */
int peer_connection_new(sd_event *event, int fd, const PeerConnectionConfig *config, PeerConnection **ret);
/* Closes it without a callback. Accepts NULL. */
void peer_connection_free(PeerConnection *connection);

/* Accepts the other end as a peer. From now on its messages are delivered to this owner, at the event loop's
 * normal priority. */
void peer_connection_admit(PeerConnection *connection, PeerConnectionOwner owner);
/* Stops sending and delivering. `closed` follows, with this reason. */
void peer_connection_fail(PeerConnection *connection, const char *why);
/* Calls `authorize` again, and fails the connection if that refuses. Does nothing during the handshake. */
void peer_connection_reauthorize(PeerConnection *connection);

/* Sends a message from wire_encode(). During the handshake it is dropped. */
void peer_connection_send(PeerConnection *connection, const GByteArray *message);
/* Replaces this host's hello, and sends it now or when the handshake ends. */
void peer_connection_set_hello(PeerConnection *connection, const Hello *hello);

/* Returns the stream beneath, for its state and its TLS session. */
const TlsStream *peer_connection_stream(const PeerConnection *connection);
/* Returns the other end's numeric address. */
const char *peer_connection_address(const PeerConnection *connection);
/* Returns whether this host dialled it. */
bool peer_connection_is_outgoing(const PeerConnection *connection);
/* Returns the time since it was made. */
usec_t peer_connection_age_usec(const PeerConnection *connection);
