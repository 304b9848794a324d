/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Asks one host or the whole fleet, always through the local agent. Each agent names its peers, so a query
 * also finds the hosts that this one has no link to, and reaches them through those that have. */

#include "cli/client/client.h"
#include "cli/print/json.h"

#define ALL_HOSTS "*"
/* A limit, so that a peer can't keep the search for hosts going forever with made-up names. */
#define FLEET_HOSTS_MAX 20000

typedef struct QueriedHost {
        char *name;    /* its own, as far as that is known */
        char *aliases; /* other names by which peers list it, in lower case with spaces between; or NULL */
        ShownHost *shown;   /* NULL if it never answered */
        char *error;        /* why it didn't answer; it is then asked nothing more */
        bool lacks_method;  /* that was because it is of a release without the method */
        ShownHost *asleep;  /* if it didn't answer because it sleeps, what a peer shows of it */
        GPtrArray *records; /* its answer to the last question */

        /* The caller may set these. */
        bool skipped;      /* leave it out of fleet_query_ask() */
        usec_t since_usec; /* ask a history only for what has changed since then */

        GPtrArray *routes; /* the known chains of peers that lead to it, shortest first */
        size_t route;      /* the index of the one in use */
} QueriedHost;

typedef struct FleetQuery {
        sd_bus *bus;
        GPtrArray *hosts; /* QueriedHost, sorted by name */
        uint64_t limit;   /* the most records to read from each host, or 0 for all; the caller may set it */
} FleetQuery;

/* Finds the hosts in `scope`, which is ALL_HOSTS, a host's name, or NULL for this host, and gives a query
 * that the caller frees. Returns 0 or -errno. With ALL_HOSTS, a host that doesn't answer is listed with its
 * error. A named host that doesn't answer gives -EHOSTDOWN, and an unknown one -ENOENT. */
int fleet_query_open(sd_bus *bus, const char *scope, FleetQuery **ret, Error *error);
void fleet_query_free(FleetQuery *fleet);
DEFINE_CLEANUP(FleetQuery *, fleet_query_free)
#define _cleanup_fleet_query_ _cleanup_(fleet_query_freep)

/* Returns the host of that name or alias, in any case, or NULL. */
QueriedHost *fleet_query_find_host(const FleetQuery *fleet, const char *name);

/* Returns whether that is the host's name, in any case, as a peer lists it or as it says itself. */
bool queried_host_is_called(const QueriedHost *host, const char *name);

/* Returns the route that last reached the host, as the bus's methods take it. */
const char *queried_host_route(const QueriedHost *host);

/* Clears the host's error if it only lacked the last method, so that it is asked further questions. */
void queried_host_forgive(QueriedHost *host);

/* Returns the host's libvirt URI, which the caller frees. A URI's parameters can name a program for libvirt
 * to run, so they are left out unless this host's own URI has the same. */
char *shown_host_uri(const ShownHost *host, const ShownHost *here);
static inline char *queried_host_uri(const QueriedHost *host, const ShownHost *here) {
        return shown_host_uri(host->shown, here);
}

/* Asks all hosts at once, reads every page, and replaces each host's `records`, or sets its `error`.
 * `subject` is the VM or peer that the method is about, or NULL. A host that doesn't know it gives no
 * records. */
void fleet_query_ask(FleetQuery *fleet, const char *method, const char *subject);
/* The same for a method that an older agent lacks. Such a host gives no records, and no error. */
void fleet_query_ask_leniently(FleetQuery *fleet, const char *method);
/* Asks one host, and gives its records, which the caller frees. Returns 0, or -EIO if it didn't answer. */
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

/* Looks for a VM by name or UUID. It leaves the VM in the `records` of each host that runs it, and gives the
 * first of those hosts. If there is none it returns -ENOENT, and the error suggests a VM's name, or with
 * `hosts_too` also a host's. */
int fleet_query_find_vm(
        FleetQuery *fleet, const char *name, bool hosts_too, QueriedHost **ret, Error *error);

/* Returns all hosts' alarms about VMs that are active twice, as a list with one Duplicate for each VM. The
 * caller frees it. */
GPtrArray *fleet_query_duplicates(const FleetQuery *fleet);

/* Returns a new array of all hosts' records, each with the field "host" added. */
json_object *fleet_query_to_json(const FleetQuery *fleet);

/* Prints an error for each host that didn't answer and isn't asleep. Returns EXIT_SUCCESS if there is none,
 * EXIT_FAILURE if no host answered, and otherwise EXIT_PARTIAL. */
int fleet_query_finish(const FleetQuery *fleet);

/* Returns the list's first item, or NULL. */
static inline void *list_first(const GPtrArray *list) {
        return list_length(list) > 0 ? list->pdata[0] : NULL;
}
