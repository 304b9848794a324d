/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How much of a host's free room this fleet's VMs could use. Room in a small piece, or vCPUs without memory,
 * is stranded: it takes few of the sizes that the fleet runs, or none. */

#include "policy/fleet/targets.h"

#define MIX_SIZES_MAX 32

/* The sizes of the running VMs, each with its share of the demand. */
typedef struct SizeMix {
        Resources unit; /* a host's room */
        size_t count;
        struct {
                double vcpus, bytes;
                double weight; /* its share of the demand, times the share of a host that one such VM takes
                                */
        } sizes[MIX_SIZES_MAX];
} SizeMix;

/* Returns the mix of the hosts that this one can see. */
SizeMix size_mix_of_fleet(const Agent *agent);

/* Returns how much of that free room VMs of one size would fill, in hosts, as a mean over the mix. */
double usable_room(const SizeMix *mix, Resources free);

/* Returns how badly a VM of that size suits the target's free room, in hosts: the gap that it leaves, plus
 * the usable room that it takes. That is least where the VM fits tightly, and into room that few others
 * could use. It is most where the VM strands what it leaves. */
double misfit_of(const SizeMix *mix, const Target *target, Resources size);
