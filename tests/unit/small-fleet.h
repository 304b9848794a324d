/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Small random fleets in which host "a" is to be emptied, and the best plan for each, found by trying every
 * one. The judge works on plain numbers, and shares no code with policy/. */

#include "tests/unit/scenario.h"

#define SMALL_PEERS_MAX 4
#define SMALL_VMS_MAX 8
/* In place of a peer's index. */
#define STAYS (-1)

/* A group is a number from 1, or 0 for none. */
typedef struct SmallPeer {
        unsigned vcpus, gib; /* free */
        unsigned cpus;
        unsigned huge_gib; /* the part of `gib` that is in huge pages */
        bool has_label;
        bool in_maintenance;
        unsigned apart_group, with_group; /* of the VM that it runs */
} SmallPeer;

typedef struct SmallVm {
        unsigned vcpus, gib;
        unsigned busy_cpus;
        bool in_huge_pages;
        bool needs_label;
        bool pinned;
        unsigned apart_group, with_group;
        bool apart_is_soft;
        bool refused_by[SMALL_PEERS_MAX];
} SmallVm;

typedef struct SmallFleet {
        size_t n_peers, n_vms;
        SmallPeer peers[SMALL_PEERS_MAX];
        SmallVm vms[SMALL_VMS_MAX];
} SmallFleet;

/* For each VM, the index of a peer, or STAYS. */
typedef struct SmallPlan {
        int peers[SMALL_VMS_MAX];
} SmallPlan;

typedef struct SmallScore {
        unsigned n_moved;
        unsigned n_cramped; /* VMs, or groups of them, on a host with fewer CPUs than one has vCPUs */
} SmallScore;

SmallFleet small_fleet_draw(uint64_t seed);
/* Returns it as agents. The VM with index 0 is "vm0", and the peer with index 0 is "b". */
TestFleet *small_fleet_build(const SmallFleet *small);

bool small_plan_is_allowed(const SmallFleet *small, const SmallPlan *plan);
SmallScore small_plan_score(const SmallFleet *small, const SmallPlan *plan);
/* Returns the score of the allowed plan that moves the most VMs, and then cramps the fewest. */
SmallScore small_fleet_best_score(const SmallFleet *small);
