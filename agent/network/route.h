/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Asks the kernel which link leads to an address, and how that link is doing. These calls may block. */

#include <glib.h>

#include "base/macro.h"

/* More members than a bond has. */
#define LINK_WIRES_MAX 16

/* An interface with no other beneath it. */
typedef struct LinkWire {
        int index;
        uint64_t sent_bytes;
} LinkWire;

typedef struct LinkReading {
        int index; /* of the interface that the route names */
        bool up;
        uint64_t bytes_per_sec;         /* that one TCP stream can have; 0 if no driver says */
        LinkWire wires[LINK_WIRES_MAX]; /* any of which may carry that stream */
        size_t n_wires;
} LinkReading;

/* A network interface, as the kernel describes it. */
typedef struct Interface {
        int index;
        const char *kind; /* "bond", "bridge" and so on; NULL for a network card */
        int master;       /* the bridge, bond, team or Open vSwitch datapath that it is a port of, or 0 */
        int parent;       /* the interface that a VLAN or the like sends through, or 0 */
        bool up;
        uint64_t bytes_per_sec; /* what its driver claims, or 0 */
        uint64_t sent_bytes;
} Interface;

/* Follows the interface `index` down to its network cards, and returns what they offer. `interfaces` is an
 * array of Interface. */
LinkReading link_trace(const GArray *interfaces, int index);
/* Gives the most that any one wire has sent between two readings. Returns false if they have none in common.
 */
bool link_busiest_bytes(const LinkReading *before, const LinkReading *after, uint64_t *ret);

typedef struct Router Router;

/* Opens netlink, or returns NULL. A router reads each link only once, so make a new one for each round of
 * measurements. */
Router *router_new(void);
void router_free(Router *router);
DEFINE_CLEANUP(Router *, router_free)

/* Fills in how the link to that numeric address is doing. Returns -ENETUNREACH if there is no route. */
int router_read(Router *router, const char *address, LinkReading *ret);
