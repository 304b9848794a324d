/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One TLS connection on the event loop, which carries whole D-Bus messages. It bounds what the other end can
 * make this one hold, and for how long. */

#include "dbus/loop/budget.h"
#include "dbus/peer/certificates.h"

/* A peer that is this far behind with its reading is cut off, and starts afresh. */
#define TLS_STREAM_QUEUE_BYTES_MAX (16 * MIB)

typedef struct TlsStream TlsStream;

/* These are called from the event loop only. None but `closed` may free the relay. */
typedef struct TlsStreamCallbacks {
        /* During the handshake: may this certificate connect? */
        int (*authorize)(void *userdata, gnutls_session_t session, Error *error);
        void (*ready)(void *userdata);
        void (*message)(void *userdata, const uint8_t *data, size_t size);
        /* Nothing has been sent for a while, and something must be, or the other end will give up. */
        void (*idle)(void *userdata);
        /* The last call. It must free the relay. */
        void (*closed)(void *userdata, const char *why);
} TlsStreamCallbacks;

typedef struct TlsStreamConfig {
        TlsCredentials *credentials;
        bool outgoing;
        usec_t timeout_usec; /* for the handshake, and then for silence */
        const TlsStreamCallbacks *callbacks;
        void *userdata;
        Budget *budget; /* pays for all that the other end causes; while it is spent, nothing is read */
} TlsStreamConfig;

/* Takes over the socket, even if it fails. */
int tls_stream_new(sd_event *event, int fd, const TlsStreamConfig *config, TlsStream **ret);
void tls_stream_free(TlsStream *stream);

/* The other end is a peer: it no longer waits behind all other work, and this budget pays from now on. */
void tls_stream_admit(TlsStream *stream, Budget *budget);
/* Whether the other end's kernel has yet to answer. */
bool tls_stream_is_connecting(const TlsStream *stream);
/* Whether some output waits for room in the socket. */
bool tls_stream_is_behind(const TlsStream *stream);

gnutls_session_t tls_stream_session(const TlsStream *stream);

/* Writes at once as much as the socket takes, and queues the rest. */
void tls_stream_send(TlsStream *stream, const GByteArray *message);

/* Nothing more is sent or delivered, and `closed` follows with this reason. */
void tls_stream_fail(TlsStream *stream, const char *format, ...) _printf_(2, 3);
