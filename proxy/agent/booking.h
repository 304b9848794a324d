/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Asks the local agent where a new VM or a new volume should go. These functions block, as those of
 * directory.h do. */

#include <glib.h>

#include "base/error.h"
#include "policy/records/disk-copy.h"

typedef struct NewVmBooking {
        char *host;
        char *job_id; /* of the room that is held there, or NULL */
} NewVmBooking;

/* Chooses the host for a new VM by its XML, and has the room held. Callers that ask for one name at once, on
 * any hosts, get the same host. With `define_only` the VM isn't started yet, and libvirt would accept it
 * whatever it lacks. So if no host can run it, the most suitable one is given. A VM whose disk no host has
 * yet goes to `disks_host`, unless that is NULL.
 *
 * The host gets a copy of each file up to CARRIED_MEDIUM_BYTES_MAX that the VM only reads, such as
 * cloud-init's ISO, if it lacks the file and the proxy's own host has it.
 *
 * Returns 0 or -errno. If no host will do, the error gives each host's reason. */
int booking_make(const char *xml, bool define_only, const char *disks_host, NewVmBooking *ret, Error *error);
/* Frees the room, because the VM could not be created. */
void booking_cancel(const NewVmBooking *booking);
void booking_done(NewVmBooking *booking);

/* Gives the names of all hosts that answer, as strings. The first is the best for a new VM whose size isn't
 * known yet, and hosts that are full or in maintenance come last. */
int booking_rank_hosts(GPtrArray **ret, Error *error);
