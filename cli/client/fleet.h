/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Questions to one host or to the whole fleet, all through the local agent. Each agent names its peers, so
 * the survey also finds hosts that this one has no link to, and reaches them by way of those that do. */

#include "cli/client/client.h"

#define ALL_HOSTS "*"

typedef struct QueriedHost {
        char *name;
        ShownHost *shown;   /* NULL if it never answered */
        char *error;        /* why it didn't answer; it is then asked nothing more */
        ShownHost *asleep;  /* what a peer shows of it, if the reason is that it sleeps */
        GPtrArray *records; /* its answer to the last question */

        /* For the caller to set. */
        bool skipped;
        usec_t since_usec; /* of a history, only what has changed since */

        GPtrArray *routes; /* the ways to it that are known, shortest first */
        size_t route;      /* which of them is in use */
} QueriedHost;

typedef struct FleetQuery {
        sd_bus *bus;
        GPtrArray *hosts; /* QueriedHost, by name */
        uint64_t limit;   /* for the caller to set: the most records of each host, or 0 for all */
} FleetQuery;

/* `scope` is ALL_HOSTS, a host's name, or NULL for this host. A single host that doesn't answer is a
 * failure, and -ENOENT if nobody has heard of it. */
int fleet_query_open(sd_bus *bus, const char *scope, FleetQuery **ret, Error *error);
void fleet_query_free(FleetQuery *fleet);
DEFINE_CLEANUP(FleetQuery *, fleet_query_free)
#define _cleanup_fleet_query_ _cleanup_(fleet_query_freep)

/* NULL if there is none. */
QueriedHost *fleet_query_find_host(const FleetQuery *fleet, const char *name);

/* The way to it that last worked, for the bus. */
const char *queried_host_route(const QueriedHost *host);

/* A URI's parameters can name a program for libvirt to run, so another host's are only kept if this host has
 * the same. The caller frees it. */
char *queried_host_uri(const QueriedHost *host, const ShownHost *here);

/* Asks all members at once, and reads every page. `subject` may be NULL; a host that doesn't know it answers
 * with no records. */
void fleet_query_ask(FleetQuery *fleet, const char *method, const char *subject);
/* Asks one, and hands over its records. */
int fleet_query_ask_one(FleetQuery *fleet,
                        QueriedHost *host,
                        const char *method,
                        const char *subject,
                        GPtrArray **ret,
                        Error *error);

/* Like fleet_query_ask_one(), for the latest `limit` records of a history, or all of them for 0. It asks the
 * query's only host. */
int fleet_query_ask_latest(
        FleetQuery *fleet, const char *method, uint64_t limit, GPtrArray **ret, Error *error);

/* Leaves the VM, given by name or UUID, in the records of each host that runs it, and gives the first of
 * those. If there is none, the error suggests a VM's name, or with `hosts_too` a host's. */
int fleet_query_find_vm(
        FleetQuery *fleet, const char *name, bool hosts_too, QueriedHost **ret, Error *error);

/* The alarms of all members, as a list of Duplicate with one for each VM. The caller frees it. */
GPtrArray *fleet_query_duplicates(const FleetQuery *fleet);

/* Names the hosts that didn't answer and don't sleep, on standard error, and returns the exit status. */
int fleet_query_finish(const FleetQuery *fleet);

static inline void *list_first(const GPtrArray *list) {
        return list_length(list) > 0 ? list->pdata[0] : NULL;
}

static inline bool peer_is_away(const ShownHost *peer) {
        return streq(peer->power, "asleep") || streq(peer->power, "waking");
}
