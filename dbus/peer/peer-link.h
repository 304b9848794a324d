/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The link between agents: one connection to each listed peer, D-Bus inside mutual TLS. Nothing here blocks,
 * and a message that can't be sent is dropped, since the protocol repeats what matters. */

#include <systemd/sd-event.h>

#include "dbus/loop/budget.h"
#include "dbus/peer/certificates.h"
#include "dbus/peer/protocol.h"

#define PEER_LINK_DEFAULT_PORT 16516

typedef struct PeerEntry {
        const char *name;    /* which must be on its certificate */
        const char *address; /* NULL to look the name up */
        uint16_t port;       /* 0 for the same port as this host's */
} PeerEntry;

typedef struct PeerLinkConfig {
        CertificatePaths paths;
        const char *listen_address; /* numeric; NULL for all */
        uint16_t port;
        const PeerEntry *peers; /* may include this host */
        size_t n_peers;
        usec_t timeout_usec; /* after which a silent peer is down; 0 for the default */
} PeerLinkConfig;

/* These are called from the event loop, never from within a function of this header, and may send. */
typedef struct PeerLinkCallbacks {
        /* `up` is also called when a new connection replaces the old one, with no `down` in between. */
        void (*up)(void *userdata, const char *peer);
        void (*down)(void *userdata, const char *peer);
        /* The record is of one of the message_kinds, and is only lent. */
        void (*message)(void *userdata, const char *peer, const void *record);
        /* The peer's hello or error changed, while it stayed up or down, or it has turned out to be this
         * host. May be NULL. */
        void (*changed)(void *userdata, const char *peer);
        /* A peer that is up has sent something, if only a heartbeat. May be NULL. */
        void (*heard)(void *userdata, const char *peer);
        /* peer_link_own_name() has changed for this listed name, by a hello. May be NULL. */
        void (*renamed)(void *userdata, const char *peer);
} PeerLinkCallbacks;

typedef struct PeerStatus {
        char *name;
        bool up;
        usec_t since_usec; /* when it came up or went down, on the wall clock; 0 if it never was up */
        char *address;     /* numeric, of the latest connection; NULL before the first */
        char *error;       /* why it is down, or NULL */
        Hello *hello;      /* its latest, or NULL */
        double clock_ahead_seconds; /* how far its clock was ahead of ours at that hello */
} PeerStatus;

typedef struct PeerLink PeerLink;

/* Returns a link that has no peers until it is configured. `name` is this host's. */
PeerLink *
peer_link_new(sd_event *event, const char *name, const PeerLinkCallbacks *callbacks, void *userdata);
/* Closes all connections, without callbacks. */
void peer_link_free(PeerLink *link);
DEFINE_CLEANUP(PeerLink *, peer_link_free)

/* Applies the configuration, at the start and on every reload, and copies what it needs. Connections stay
 * up, except those of peers that are no longer listed or trusted. With no peer but this host it reads no
 * file and opens no port.
 *
 * Returns 0, or -errno if the certificates or the port are unusable. It then takes the new list of peers all
 * the same, and keeps the certificates and the port that it had, if any. It is cheap to call again until it
 * succeeds. */
int peer_link_configure(PeerLink *link, const PeerLinkConfig *config, Error *error);

/* Copies the daemon's fields of the hello, and sends it to the connected peers if any has changed. */
void peer_link_set_hello(PeerLink *link, const Hello *hello);
/* Returns this host's hello. */
const Hello *peer_link_hello(const PeerLink *link);

/* Returns when the certificate in use expires, on the wall clock; 0 if there is none. */
usec_t peer_link_expiry_usec(const PeerLink *link);

/* Sends the record to the named peer, or with NULL to all that are up. The bytes are handed to the kernel
 * before this returns, unless the peer is behind with its reading. Here and in `message`, a record calls
 * hosts by their listed names; aliases.h says what they are called on the way. Returns 0, -ENOTCONN if the
 * peer is down, or -EMSGSIZE if the record is too big. */
int peer_link_send(PeerLink *link, const char *name, const void *record);

/* Queries and their replies (dbus/records/query.h) go to this handler, and not to `message`. While it is
 * NULL they are dropped. */
typedef void (*PeerQueryHandler)(void *userdata, const char *peer, const void *record);
void peer_link_set_query_handler(PeerLink *link, PeerQueryHandler handler, void *userdata);

/* Returns whether the peer is behind with its reading or has used half its budget. Its link should then be
 * kept for moves. A `brief` question may use up to three quarters, so that costly ones can't shut it out. */
bool peer_link_is_busy(const PeerLink *link, const char *name, bool brief);
/* Returns the peer's budget, for charging work that it caused, or NULL if it isn't listed. Without a name,
 * returns the budget that all unidentified connections share. It is valid until the next reload. */
Budget *peer_link_budget(PeerLink *link, const char *name);

/* These return the status of a listed peer other than this host, or NULL past the last or for a name that
 * isn't listed. It is valid until the event loop goes on. */
const PeerStatus *peer_link_peer_at(const PeerLink *link, size_t index);
/* Returns all of those at once. Free the array with g_ptr_array_unref(); its items stay the link's. */
GPtrArray *peer_link_peers(const PeerLink *link);
const PeerStatus *peer_link_peer(const PeerLink *link, const char *name);

/* Returns what the host that is or was listed by this name last called itself, or NULL if that is the same
 * or unknown. It is only the host's word; dbus/peer/aliases.h says when it is shown. */
const char *peer_link_own_name(const PeerLink *link, const char *listed);
/* Sets that, as it was before the agent's restart. Returns whether it has changed. */
bool peer_link_set_own_name(PeerLink *link, const char *listed, const char *own);
/* Returns whether peer_link_own_name() has an answer for any name. */
bool peer_link_has_aliases(const PeerLink *link);

/* Returns a new vector of the names for which it has one. */
char **peer_link_aliases(const PeerLink *link);
/* Returns whether this host's certificate bears the name, so that peers may list it by that. It is false of
 * every name if the certificate also bears a peer's, as one that the whole fleet shares does. */
bool peer_link_is_certified_as(const PeerLink *link, const char *name);
/* Returns whether the host that is listed by this name has turned out to be this one. */
bool peer_link_is_self(const PeerLink *link, const char *listed);

/* The connections that are still being set up. Any of them may yet replace one that is in use. */
typedef struct PeerLinkBacklog {
        size_t n_dials_waiting; /* for a slot */
        size_t n_dials;         /* under way */
        size_t n_unidentified;  /* incoming, before their hello */
} PeerLinkBacklog;

/* Returns the present counts. */
PeerLinkBacklog peer_link_backlog(const PeerLink *link);
