/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Looks for a VM in the fleet: says which hosts to ask and how long to wait for each, and judges from their
 * answers which copy counts. Each answer is a list of Presence, as whereabouts.h makes it. The caller does
 * the asking.
 *
 * The search begins with the local host and the hint, and follows what their rosters and moves point to. An
 * active copy ends it. A dormant one counts once every host's roster has been consulted. The VM is absent
 * only when every host that can answer has said so itself, and no silent host's roster has it. */

#include "base/units.h"
#include "policy/fleet/host-map.h"
#include "policy/records/presence.h"

/* How long a host may take that seems to have the VM. */
#define HOLDER_PATIENCE_USEC (1500 * USEC_PER_MSEC)
/* How long any other may take before it is judged by its roster. That is twice what a roster lags by. */
#define BYSTANDER_PATIENCE_USEC (500 * USEC_PER_MSEC)

typedef struct VmQuery {
        const char *name; /* a VM is meant if it has this name or this UUID; either may be NULL */
        const char *uuid;
        const char *hint; /* the host that probably has it, or NULL */
        bool thorough;    /* ask every host, and wait for each however long it takes */
        bool local_only;  /* only what the local host says of itself counts, even while its libvirt is silent
                           */
        bool ignore_dormant; /* a VM that is shut off or saved, and has no move, isn't meant */
        bool source_first;   /* the source of a move counts until that has ended there */
} VmQuery;

typedef struct VmSearch VmSearch;

/* The map and the query's strings must outlast the search. */
VmSearch *vm_search_new(const HostMap *map, const VmQuery *query);
void vm_search_free(VmSearch *search);
DEFINE_CLEANUP(VmSearch *, vm_search_free)
#define _cleanup_vm_search_ _cleanup_(vm_search_freep)

/* Appends each MappedHost that is to be asked now to `ask`. Returns when to call again if nothing is
 * answered before, or 0 once the search is over. */
usec_t vm_search_advance(VmSearch *search, usec_t now_usec, GPtrArray *ask);

/* Takes a host's answer. With `old` it is of the first release, and has told only of its active VMs and its
 * moves. */
void vm_search_answered(
        VmSearch *search, usec_t now_usec, const MappedHost *mapped, const GPtrArray *presences, bool old);
void vm_search_failed(VmSearch *search, const MappedHost *host);

/* Returns whether the search has stopped waiting for that host's answer. */
bool vm_search_gave_up_on(const VmSearch *search, const MappedHost *host);

/* Once the search is over: if the host's roster matters and no answer had it, returns a host of the first
 * release that keeps it, and otherwise NULL. vm_search_add_roster() takes what is read there. */
const MappedHost *vm_search_roster_keeper(const VmSearch *search, const MappedHost *host);
void vm_search_add_roster(VmSearch *search, const MappedHost *host, const GPtrArray *presences);

typedef enum LocationKind {
        LOCATION_ABSENT,
        LOCATION_FOUND,
        LOCATION_SILENT,       /* a silent host had it last */
        LOCATION_UNCERTAIN,    /* a silent host may have it, since nobody who answers keeps its roster */
        LOCATION_AMBIGUOUS,    /* several hosts have an equal claim */
        LOCATION_SILENT_RIVAL, /* a silent host had another VM of the name */
} LocationKind;

typedef struct Location {
        LocationKind kind;
        /* Presence: the copy that counts, the equal ones, or the silent host's. For LOCATION_UNCERTAIN it
         * has only the host. The caller frees the list. */
        GPtrArray *presences;
        bool outdated_map; /* the VM is absent, but a host that the map has as up couldn't be asked */
} Location;

Location vm_search_result(const VmSearch *search);

/* Takes the hosts' lists of their moving VMs, joined. Returns a new list with the copy of each that counts.
 */
GPtrArray *presences_that_count(const GPtrArray *presences);
