/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Asks the kernel which link leads to an address, and how that link is doing. These calls may block. */

#include "base/macro.h"

typedef struct LinkReading {
        int index; /* of the interface that was measured */
        bool up;
        uint64_t bytes_per_sec; /* 0 if its driver doesn't say */
        uint64_t sent_bytes;
} LinkReading;

typedef struct Router Router;

/* A router reads each link once, so it serves one round of questions. NULL without netlink. */
Router *router_new(void);
void router_free(Router *router);
DEFINE_CLEANUP(Router *, router_free)

/* `address` is numeric. Returns -ENETUNREACH if there is no route. */
int router_read(Router *router, const char *address, LinkReading *ret);
