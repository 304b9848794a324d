/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What a host tells the planner of a roll about itself and its VMs. */

#include "policy/core/context.h"

typedef struct RollVm {
        char *id;
        char *name;
        char *home; /* the host that a drain last took it from, or empty */
        Resources size;
        Demand demand;
        char *hosts;         /* Hosts= */
        GPtrArray *affinity; /* AffinityRule */
        bool has_fallback;   /* DrainFallback= */
        bool paused_with_disks;
        usec_t move_usec;      /* predicted */
        double end_chance;     /* within an hour */
        usec_t remaining_usec; /* the predicted median, if a declared end lies ahead; otherwise 0 */
} RollVm;

typedef struct RollHost {
        char *name;
        char *peers; /* those that are up, with spaces between */
        char *labels;
        Goal goal;
        uint32_t spare_hosts;
        Resources room;      /* less what is held for VMs that are yet to be started */
        uint64_t cpus;       /* as in a Profile */
        uint64_t qemu_major; /* 0 if unknown */
        bool maintenance;
        bool remote_changes; /* RemoteChanges= */
        char *obstacle;      /* why it starts and takes no moves, or empty */
        GPtrArray *vms;      /* RollVm */
} RollHost;

extern const Schema roll_vm_schema, roll_host_schema;

/* Returns a new record. */
RollHost *roll_facts(const Agent *agent, usec_t now_usec);
/* Returns a new record without a name, for a host that can't be asked, such as one that sleeps. */
RollHost *roll_facts_of_empty_host(void);
