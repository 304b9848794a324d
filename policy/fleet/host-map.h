/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The fleet as a client of one agent sees it: its hosts, which of them are neighbours, and by which routes
 * they are asked. A map that has been handed on doesn't change, so threads may share it. */

#include "base/record.h"

typedef struct MappedHost {
        size_t index; /* in the map, where the local host is the first */
        char *name;
        char *uri;
        bool closed;
        char *silence;         /* a clause on why its VMs can't be reached, or NULL */
        bool agent_down;       /* it can't even be asked */
        bool asleep;           /* or waking */
        bool late;             /* it has let a question wait, and hasn't answered since */
        GPtrArray *neighbours; /* MappedHost: those whose rosters it keeps, as far as is known */

        char *route;                  /* as AskHost takes it, or NULL if none leads there */
        char *detour;                 /* another, for a host that isn't a peer of the local one; or NULL */
        const struct MappedHost *via; /* the host before it on `route` */
} MappedHost;

typedef struct HostMap {
        GPtrArray *hosts; /* MappedHost */
        GHashTable *by_name;
} HostMap;

/* Returns an empty map with one reference. */
HostMap *host_map_new(void);
HostMap *host_map_ref(HostMap *map);
void host_map_unref(HostMap *map);
DEFINE_CLEANUP(HostMap *, host_map_unref)
#define _cleanup_host_map_ _cleanup_(host_map_unrefp)

/* Returns the host of that name, in any letter case, or NULL. */
MappedHost *host_map_find(const HostMap *map, const char *name);
/* Likewise, but adds the host if it is missing. */
MappedHost *host_map_add(HostMap *map, const char *name);
/* Takes the names with spaces between, and leaves out those that aren't in the map. */
void host_map_set_neighbours(const HostMap *map, MappedHost *host, const char *names);

/* Gives each host a route, through as few different hosts as it can, and through none that is down. */
void host_map_find_routes(const HostMap *map);

/* Returns a new array of the MappedHost that can be asked for that host's roster, the late ones last. */
GPtrArray *host_map_roster_keepers(const HostMap *map, const MappedHost *host);

/* Returns whether `b` is among the neighbours of `a`. */
bool mapped_host_has_neighbour(const MappedHost *a, const MappedHost *b);
