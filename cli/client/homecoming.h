/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Undrains a host, and follows the VMs that its drain has put away or moved until they are back. */

#include "cli/client/client.h"

/* Lists of ShownVmNote. */
typedef struct Homecoming {
        GPtrArray *put_away; /* awaited */
        GPtrArray *recalled; /* likewise */
        GPtrArray *back;
        GPtrArray *missing; /* each with the reason */
        GPtrArray *left;    /* that stay away and aren't missed, each with the reason */
        usec_t active_usec; /* when a VM was last seen on its way here */
        usec_t looked_usec; /* when the other hosts were last asked about them */
        bool quiet;
        bool leaves_paused; /* a paused VM that can't move again is `left`, and not `missing` */
} Homecoming;

void homecoming_done(Homecoming *homecoming);

/* Takes the host out of maintenance, and notes which VMs to wait for. Returns 0 or -errno. */
int homecoming_begin(sd_bus *bus, bool recall, Homecoming *homecoming, Error *error);
/* Takes one look, as job_follow() wants it. Returns 1 once every VM is back or missing, 0, or -errno. */
int homecoming_check(sd_bus *bus, void *userdata, Error *error);
