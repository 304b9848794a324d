/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The messages of the peer protocol: its version, the Hello that opens a connection, and the name under
 * which each kind of record travels as a D-Bus signal. */

#include "dbus/peer/wire.h"
#include "policy/formats.h"
#include "policy/move/message.h"

/* Adding a field or a kind of message needs no new version; changing what one means does. */
#define PROTOCOL_VERSION 1
#define PROTOCOL_VERSION_OLDEST 1

/* What a host says of itself when it connects. */
typedef struct Hello {
        /* The daemon sets these, with peer_link_set_hello(). */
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
        usec_t time_usec;         /* its wall clock, used only to report a clock that is wrong */
        bool own_names;           /* it takes messages that call hosts by their own names; see aliases.h */
} Hello;

extern const Schema hello_schema;

/* The messages that dbus/ handles itself. The agent's are in message_kinds. */
extern const MessageKind link_kinds[];

/* Returns the name of the signal that carries records of this schema, or NULL if none does. */
const char *protocol_member(const Schema *schema);
/* Decodes exactly one message into a new record. Returns 0 or -errno. The record is NULL for a heartbeat,
 * and for a kind of message that only a newer peer knows. */
int protocol_decode(Wire *wire, const uint8_t *data, size_t size, void **ret);
/* Returns 0 if the sender speaks a version that this host does, or else -EPROTO and which host to upgrade.
 */
int protocol_check_version(const Hello *hello, Error *error);
