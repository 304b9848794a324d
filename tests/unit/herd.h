/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How far the agents of a simulated fleet, which see different parts of it, do the same thing at once. */

#include "sim/fleet/fleet.h"

/* The worst that was seen so far. Zero-initialise it. */
typedef struct Herd {
        double closed_share; /* the most at any one look, of the busy hosts */
        size_t askers;       /* the most hosts that made offers to one target between two looks */
        uint64_t offers;
        uint64_t backoff;
} Herd;

/* Call it once a minute, which is how long an agent keeps an offer that it has refused. */
void herd_look(Herd *herd, const Fleet *fleet);

/* Adds a host whose VMs run from the start, and for ever. It has 4 GiB for each vCPU, and so have they. */
void herd_add_host(Trace *trace, uint64_t vcpus, size_t n_vms, uint64_t vm_vcpus);
/* The worst case: hosts that are a quarter full, and that nothing tells apart but their names. */
Trace *herd_of_equals(size_t n_hosts, usec_t duration_usec);
