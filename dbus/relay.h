/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One TLS connection on the event loop, which carries whole D-Bus messages. It bounds what the other end can
 * make this one hold, and for how long. */

#include "dbus/budget.h"
#include "dbus/trust.h"

/* A peer that is this far behind with its reading is cut off, and starts afresh. */
#define RELAY_QUEUE_BYTES_MAX (16 * MIB)

typedef struct Relay Relay;

/* These are called from the event loop only. None but `closed` may free the relay. */
typedef struct RelayCallbacks {
        /* During the handshake: may this certificate connect? */
        int (*authorize)(void *userdata, gnutls_session_t session, Error *error);
        void (*ready)(void *userdata);
        void (*message)(void *userdata, const uint8_t *data, size_t size);
        /* Nothing has been sent for a while, and something must be, or the other end will give up. */
        void (*idle)(void *userdata);
        /* The last call. It must free the relay. */
        void (*closed)(void *userdata, const char *why);
} RelayCallbacks;

typedef struct RelayConfig {
        Trust *trust;
        bool outgoing;
        usec_t timeout_usec; /* for the handshake, and then for silence */
        const RelayCallbacks *callbacks;
        void *userdata;
        Budget *budget; /* pays for all that the other end causes; while it is spent, nothing is read */
} RelayConfig;

/* Takes over the socket, even if it fails. */
int relay_new(sd_event *event, int fd, const RelayConfig *config, Relay **ret);
void relay_free(Relay *relay);

/* The other end is a peer: it no longer waits behind all other work, and this budget pays from now on. */
void relay_admit(Relay *relay, Budget *budget);
/* Whether the other end's kernel has yet to answer. */
bool relay_is_connecting(const Relay *relay);
/* Whether some output waits for room in the socket. */
bool relay_is_behind(const Relay *relay);

gnutls_session_t relay_session(const Relay *relay);

/* Writes at once as much as the socket takes, and queues the rest. */
void relay_send(Relay *relay, const GByteArray *message);

/* Nothing more is sent or delivered, and `closed` follows with this reason. */
void relay_fail(Relay *relay, const char *format, ...) _printf_(2, 3);
