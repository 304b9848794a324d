/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A query asks a host for the result of a bus method. Agents pass it and its reply along the peer link,
 * where they are called Question and Reply, so that larsctl on any host can show the whole fleet. A query
 * can only read what any local user of that host could, unless it is marked as authorized. */

#include "dbus/records/shown.h"

#define ROUTE_SEPARATOR "/"

typedef struct HostQuery {
        uint64_t id;
        char *route; /* the peers that it has yet to pass; empty at the host that answers */
        char *method;
        bool authorized; /* the first host has checked that its caller may make this change */
        char *caller;    /* who that is, for the log */

        char *arguments; /* of a call from CallHost, as dbus/records/tuple.h writes them; else NULL */

        char *subject; /* a VM or a peer */

        /* Of a page from the store. */
        uint64_t cursor;
        uint32_t limit;
        usec_t since_usec;
} HostQuery;

typedef struct HostReply {
        uint64_t id;
        char *error; /* the name of a bus error, or NULL for success */
        char *message;
        uint64_t next_cursor;
        char *results; /* of a call, in the form of its arguments */
        /* One list for each kind of record. At most one of them holds anything. */
        GPtrArray *hosts, *peers, *vms, *moves, *targets, *points, *decisions, *lives, *naps, *absences,
                *recoveries, *entries, *jobs, *leftovers, *rolls, *roll_facts, *dormant_vms, *presences,
                *settings;
} HostReply;

extern const Schema host_query_schema, host_reply_schema;

/* Returns the last host of a route. */
const char *route_destination(const char *route);

/* Returns a new reply with references to the records, which are all of one kind that has a list above. */
HostReply *host_reply_new(const GPtrArray *records, uint64_t next_cursor);
/* Returns a new reply that holds a bus error. */
HostReply *host_reply_error(const char *name, const char *format, ...) _printf_(2, 3);
/* Returns the list that holds the records, or NULL if there are none. */
const GPtrArray *host_reply_records(const HostReply *reply);
