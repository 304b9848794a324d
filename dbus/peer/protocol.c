/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The table of the link's own messages, and the check of a peer's version. */

#include "dbus/peer/protocol.h"

#include <errno.h>

#include "dbus/records/query.h"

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
              U64_FIELD("LibvirtVersion", Hello, libvirt_version),
              BOOL_FIELD("OwnNames", Hello, own_names));

const MessageKind link_kinds[] = {
        { "Hello", &hello_schema },
        { "Question", &host_query_schema },
        { "Reply", &host_reply_schema },
        { 0 },
};

/* Looks the kind up by its name, or by its schema if the name is NULL. */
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

int protocol_check_version(const Hello *hello, Error *error) {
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
