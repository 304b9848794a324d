/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The link between agents: one connection to each listed peer, D-Bus inside mutual TLS. Nothing here blocks,
 * and a message that can't be sent is dropped, since the protocol repeats what matters. */

#include <systemd/sd-event.h>

#include "base/record.h"
#include "base/units.h"

#define PEER_LINK_DEFAULT_PORT 16516

/* What a host says of itself when it connects. */
typedef struct Hello {
        /* The daemon's part. */
        char *host_uuid;
        char *migration_address;
        char *migration_uri; /* by which peers reach its libvirt */
        uint64_t libvirt_version;

        /* The link fills in the rest. */
        char *name;
        char *version;            /* of larsd */
        uint32_t protocol;        /* the newest that it speaks */
        uint32_t oldest_protocol; /* and the oldest */
        uint64_t instance;        /* random, and new with every start */
        usec_t time_usec;         /* its wall clock, only so that a wrong one can be reported */
} Hello;

extern const Schema hello_schema;

typedef struct PeerEntry {
        const char *name;    /* which its certificate must bear */
        const char *address; /* NULL to look the name up */
        uint16_t port;       /* 0 for this host's own */
} PeerEntry;

/* Files in PEM. */
typedef struct CertificatePaths {
        const char *ca;
        const char *crl; /* may be NULL, or not exist */
        const char *certificate;
        const char *key;
        /* For outgoing connections. If these are NULL or don't exist, the pair above serves. */
        const char *client_certificate;
        const char *client_key;
} CertificatePaths;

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
        /* Also when a new connection replaces the old one, with no `down` in between. */
        void (*up)(void *userdata, const char *peer);
        void (*down)(void *userdata, const char *peer);
        /* The record, of one of the message_kinds, is lent. */
        void (*message)(void *userdata, const char *peer, const void *record);
        /* The peer's hello or error changed, while it stayed up or down. May be NULL. */
        void (*changed)(void *userdata, const char *peer);
        /* A peer that is up has sent something, if only a heartbeat. May be NULL. */
        void (*heard)(void *userdata, const char *peer);
} PeerLinkCallbacks;

typedef struct PeerStatus {
        char *name;
        bool up;
        usec_t since_usec; /* when it came up or went down, on the wall clock; 0 if it never was up */
        char *address;     /* numeric, of the latest connection; NULL before the first */
        char *error;       /* why it is down, or NULL */
        Hello *hello;      /* its latest, or NULL */
        double clock_ahead_seconds; /* of ours, as of that hello */
} PeerStatus;

typedef struct PeerLink PeerLink;

/* It has no peers until it is configured. */
PeerLink *
peer_link_new(sd_event *event, const char *name, const PeerLinkCallbacks *callbacks, void *userdata);
void peer_link_free(PeerLink *link);
DEFINE_CLEANUP(PeerLink *, peer_link_free)

/* At the start and on every reload; it copies what it needs. Connections stay up, but for those of peers
 * that are no longer listed or trusted. With no peer but this host it reads no file and opens no port.
 *
 * If the certificates or the port are unusable it fails, takes the new list of peers all the same, and goes
 * on with the certificates and the port that it had, if any. It is cheap to call again until it succeeds. */
int peer_link_configure(PeerLink *link, const PeerLinkConfig *config, Error *error);

/* Takes the daemon's part of the record, and tells connected peers if it has changed. */
void peer_link_set_hello(PeerLink *link, const Hello *hello);
const Hello *peer_link_hello(const PeerLink *link);

/* When the certificate in use ends, on the wall clock; 0 if there is none. */
usec_t peer_link_expiry_usec(const PeerLink *link);

/* To one peer, or with NULL to all that are up. The bytes are handed to the kernel before this returns,
 * unless the peer is behind with its reading. -ENOTCONN if it is down, -EMSGSIZE if the record is too big.
 */
int peer_link_send(PeerLink *link, const char *peer, const void *record);

/* Operators' questions and their replies (dbus/records/query.h) go to this listener, and not to `message`.
 */
typedef void (*PeerQueryHandler)(void *userdata, const char *peer, const void *record);
void peer_link_set_query_handler(PeerLink *link, PeerQueryHandler listener, void *userdata);

/* Whether the link to the peer has so much to do that it should be spared all but moves. */
bool peer_link_is_busy(const PeerLink *link, const char *peer);
/* Counts the work since budget_clock() gave `began_usec` against the peer's budget. */
void peer_link_charge(PeerLink *link, const char *peer, usec_t began_usec);

/* The listed peers, without this host. These give NULL past the last, or for a name that isn't listed. A
 * status lasts until the event loop goes on. */
const PeerStatus *peer_link_peer_at(const PeerLink *link, size_t index);
const PeerStatus *peer_link_peer(const PeerLink *link, const char *name);
