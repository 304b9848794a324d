/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What an operator asks of a host, and its reply. Agents pass both along the peer link, so that any host
 * shows the whole fleet. A question can only read what any local user of that host could, unless the
 * first agent has authorized its caller to pause or resume other hosts. */

#include "dbus/records/shown.h"

#define ROUTE_SEPARATOR "/"

typedef struct HostQuery {
        uint64_t id;
        char *route; /* the peers that it has yet to pass; empty at the host that answers */
        char *method;
        bool authorized;

        char *subject; /* a VM or a peer */
        uint64_t cursor;
        uint32_t limit;
        usec_t since_usec;
} HostQuery;

typedef struct HostReply {
        uint64_t id;
        char *error; /* the name of a bus error */
        char *message;
        uint64_t next_cursor;
        /* At most one of these holds anything. */
        GPtrArray *hosts, *peers, *vms, *moves, *targets, *points, *decisions, *lives, *naps, *entries,
                *jobs;
} HostReply;

extern const Schema host_query_schema, host_reply_schema;

/* Shares the records, which are all of one kind. */
HostReply *host_reply_new(const GPtrArray *records, uint64_t next_cursor);
HostReply *host_reply_error(const char *name, const char *format, ...) _printf_(2, 3);
const GPtrArray *host_reply_records(const HostReply *reply);
