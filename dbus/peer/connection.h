/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The inside of the peer link. peer-link.c keeps the list of peers, listens and dials; connection.c takes a
 * socket from there to being a peer's one connection, and speaks the protocol on it. */

#include "base/random.h"
#include "dbus/loop/timer.h"
#include "dbus/peer/net.h"
#include "dbus/peer/tls-stream.h"
#include "dbus/peer/wire.h"
#include "policy/move/message.h"

/* Adding a field or a kind of message needs no new version; changing what one means does. */
#define PROTOCOL_VERSION 1
#define PROTOCOL_VERSION_OLDEST 1

typedef struct Connection Connection;

typedef struct Contact {
        PeerLink *link;
        PeerStatus status;
        char *host; /* to dial */
        uint16_t port;
        bool is_self; /* this host, under another name */

        Connection *current; /* while it is up */
        Connection *attempt; /* outgoing, before its hello */
        NameLookup *lookup;
        sd_event_source *redial;
        bool due; /* it waits for its turn to be dialled */
        usec_t dialled_usec;
        unsigned failures; /* in a row */
        Budget budget;     /* outlasts its connections */
} Contact;

struct PeerLink {
        sd_event *event;
        PeerLinkCallbacks callbacks;
        void *userdata;
        PeerQueryHandler on_question;
        void *question_userdata;
        Hello *hello;
        Random random;
        Wire *wire;
        TlsCredentials *credentials;
        usec_t timeout_usec;

        GPtrArray *contacts; /* Contact */
        GPtrArray *unlisted; /* names of peers that were up when a reload dropped them, yet to be reported */
        sd_event_source *report_unlisted;

        sd_event_source *dialler;
        usec_t dial_usec; /* how long the last dial that succeeded took; 0 before the first */

        sd_event_source *listener;
        sd_event_source *resume_listening;
        char *listen_address;
        uint16_t listen_port;
        GPtrArray *callers; /* Connection: incoming, before its hello; oldest first */
        Budget callers_budget;
        usec_t refusal_logged_usec;
};

/* `contact` is whom it dials, or NULL for an incoming one. Takes over the socket, even if it fails. */
int connection_start(PeerLink *link, int fd, const SocketAddress *address, Contact *contact);
/* Also takes it from the contact or the callers, and reports nothing. Accepts NULL. */
void connection_free(Connection *connection);

bool connection_is_connecting(const Connection *connection);
bool connection_is_behind(const Connection *connection);
void connection_send(Connection *connection, const GByteArray *message);
void connection_send_hello(Connection *connection);
/* After a reload: closes it if the other end's certificate is no longer good. */
void connection_verify(Connection *connection);

/* The link's own, beside the agent's. */
extern const MessageKind link_kinds[];

/* The member that carries such records, or NULL. */
const char *protocol_member(const Schema *schema);
/* Gives NULL for a heartbeat, and for what only a newer peer knows. */
int protocol_decode(Wire *wire, const uint8_t *data, size_t size, void **ret);

/* For connection.c. The contact's connection or attempt has ended; it is dialled again in a while. */
void contact_failed(Contact *contact, const char *why);
