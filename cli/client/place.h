/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Asks the local agent where a new VM should go. */

#include "cli/client/client.h"

/* The arguments of PlaceVM, which docs/bus.md describes. Any may be zero. */
typedef struct PlaceRequest {
        const char *definition;
        const char *name;
        const char *group;
        Resources size;
        bool define_only;
        bool creates_now;
        bool copy_media;
        const char *disks_host;
        usec_t for_usec;
        bool dry_run;
        const char *lifetime;
} PlaceRequest;

/* Places the VM, and gives the job once it has a host. Returns -EPERM if no host will do, -EINVAL for a bad
 * VM, or another -errno. */
int client_place_vm(sd_bus *bus, const PlaceRequest *request, ShownJob **ret, Error *error);

/* Gives a RankedHost for each host that answers, the best for a VM of unknown size first. */
int client_rank_hosts(sd_bus *bus, GPtrArray **ret, Error *error);
