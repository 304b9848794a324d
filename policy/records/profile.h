/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What a host tells its peers for the sake of rules, beside its Summary. A host with no labels, no affinity
 * rules, no huge pages and CPUs to spare has nothing to tell, and never sends one. */

#include "policy/records/vm.h"

/* Memory, counted by what it is backed with. */
typedef struct MemoryKinds {
        uint64_t ordinary_bytes;
        uint64_t huge_bytes;
} MemoryKinds;

/* A new VM for which "larsctl place" has had room held. */
typedef struct PlacedVm {
        char *name;
        Resources size;
} PlacedVm;

/* The most that a Profile lists, and the longest name that tells one apart. */
#define PLACED_VMS_MAX 256
#define PLACED_NAME_BYTES_MAX 255

typedef struct Profile {
        uint64_t serial; /* rises for as long as the sender runs */
        char *labels;
        GPtrArray *affinity; /* AffinityRule, summed over its VMs and its bookings */
        uint64_t cpus;       /* 0 if it has a CPU for each vCPU, so that demand doesn't matter */
        Demand demand;       /* of its VMs and its bookings */
        bool overloaded;
        bool crowded; /* drains have booked more moves than it has slots */
        bool draining;
        bool recalling; /* it wants the VMs back that its drain sent away */
        char *recalled; /* their ids, with spaces between; empty if they are too many, or it is too old to
                           say */
        uint64_t huge_page_bytes; /* 0 if it has none, or is too old to say */
        MemoryKinds free_memory;  /* beside its VMs and its bookings, if it has huge pages */
        GPtrArray *placed;        /* PlacedVm: those that have a name, and are yet to start */
} Profile;

extern const Schema profile_schema, placed_vm_schema;
