/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One TLS connection on the event loop, which carries whole D-Bus messages. It limits how much memory and
 * processor time the other end can make this one use, and closes if the other end falls silent. */

#include "dbus/loop/budget.h"
#include "dbus/peer/certificates.h"

/* A peer that is this far behind with its reading is cut off, and starts afresh. */
#define TLS_STREAM_QUEUE_BYTES_MAX (16 * MIB)

typedef struct TlsStream TlsStream;

/* These are called from the event loop only. None but `closed` may free the stream. */
typedef struct TlsStreamCallbacks {
        /* During the handshake. Returns 0 if the other end's certificate may connect, or else -errno. */
        int (*authorize)(void *userdata, gnutls_session_t session, Error *error);
        /* The handshake has succeeded. */
        void (*ready)(void *userdata);
        void (*message)(void *userdata, const uint8_t *data, size_t size);
        /* Nothing has been sent for a while. Send a heartbeat, or the other end will time out. */
        void (*idle)(void *userdata);
        /* The last call. It must free the stream. */
        void (*closed)(void *userdata, const char *why);
} TlsStreamCallbacks;

typedef struct TlsStreamConfig {
        TlsCredentials *credentials;
        bool outgoing;
        usec_t timeout_usec; /* for the handshake, and then for silence */
        const TlsStreamCallbacks *callbacks;
        void *userdata;
        Budget *budget; /* is charged for the other end's work; while it is spent, nothing is read */
} TlsStreamConfig;

/* Starts the handshake, and returns 0 or -errno. Takes over the socket, even if it fails. */
int tls_stream_new(sd_event *event, int fd, const TlsStreamConfig *config, TlsStream **ret);
/* Closes the socket, without a callback. Accepts NULL. */
void tls_stream_free(TlsStream *stream);

/* For when the other end has proved to be a peer. Raises the stream to the event loop's normal priority, and
 * charges this budget from now on. */
void tls_stream_admit(TlsStream *stream, Budget *budget);
/* Returns whether the other host has yet to accept the TCP connection. */
bool tls_stream_is_connecting(const TlsStream *stream);
/* Returns whether the handshake has succeeded, even if the stream has failed since. */
bool tls_stream_is_open(const TlsStream *stream);
/* Returns whether some output waits for room in the socket. */
bool tls_stream_is_behind(const TlsStream *stream);

/* Returns the session, for looking at the other end's certificate. */
gnutls_session_t tls_stream_session(const TlsStream *stream);

/* Writes at once as much as the socket takes, and queues the rest. */
void tls_stream_send(TlsStream *stream, const GByteArray *message);

/* Stops sending and delivering. `closed` follows, with the first reason that was given. */
void tls_stream_fail(TlsStream *stream, const char *format, ...) _printf_(2, 3);
