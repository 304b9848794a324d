/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What a host tells its peers about itself, and all that they know of it. */

#include "policy/settings/settings.h"

typedef enum HostState {
        HOST_UNKNOWN, /* silent, or its libvirt is; or it sleeps */
        HOST_EMPTY,
        HOST_OPEN,
        HOST_CLOSED,      /* busy, and asks for no new VMs */
        HOST_MAINTENANCE, /* drained or being drained: it takes none */
} HostState;

extern const Names host_state_names;

/* How many VMs have one size. */
typedef struct VmSizeCount {
        Resources size;
        uint32_t count;
        uint32_t n_fixed; /* of those, the ones that can't move at all */
} VmSizeCount;

#define VM_SIZES_MAX 8

/* New VMs that were put on a closed or an empty host although open hosts had room. The sums decay with
 * time. */
typedef struct StrayArrivals {
        double count;
        double seconds; /* spent in that state */
} StrayArrivals;

/* How many new VMs came, and for how many of them this host had to open. The sums decay with time. */
typedef struct ForcedOpenings {
        double arrivals;
        double forced;
} ForcedOpenings;

/* The benefits of the decisions that have emptied a host, what they promised, and what they saved. The sums
 * decay with time. */
typedef struct PastSavings {
        double benefit_seconds;
        double promised_seconds;
        double saved_seconds;
        double unwatched_seconds; /* how much longer the saving is taken to go on, without further news */
} PastSavings;

/* The classes of remaining life of the LAVA scheduler, for Placement=lava. */
typedef enum LifeClass {
        CLASS_UNDER_1H,
        CLASS_UNDER_10H,
        CLASS_UNDER_100H,
        CLASS_LONGER,
} LifeClass;

typedef struct Summary {
        uint64_t serial; /* rises for as long as the sender runs */
        HostState state;
        Mode mode;
        bool halted;   /* it starts and takes no moves */
        bool surplus;  /* it is closed, and the fleet can do without it */
        bool emptying; /* its VMs are on their way out */
        bool joining;  /* it is surplus once its peers have joined up their free room, as it has asked */
        Resources room;
        Resources used;
        Resources booked;
        uint32_t n_vms;
        GPtrArray *vm_sizes; /* VmSizeCount, largest first: the VMs for which no room is booked elsewhere */
        double price_seconds;
        double effort_seconds; /* the mean, of a move of one of its VMs; 0 if none can move */
        StrayArrivals closed_strays;
        StrayArrivals empty_strays;
        ForcedOpenings crowding;
        PastSavings savings;

        /* For the placement of new VMs. */
        double exit_seconds; /* until its last VM is expected to end */
        LifeClass life_class;
        bool recycling;    /* it only fills its gaps, with VMs of lower classes */
        bool asks;         /* for the receiver's summary at once; the first release doesn't answer */
        bool has_ledger;   /* the sender keeps a ledger of recoveries, which the first release doesn't */
        bool starts_vms;   /* it resumes a VM that comes for the reason "start"; the first release doesn't */
        bool checks_needs; /* it answers a NeedsQuery and a NameTurnNote; the first release doesn't */
} Summary;

extern const Names life_class_names;
extern const Schema summary_schema, vm_size_count_schema, strays_schema, crowding_schema, savings_schema;

/* Each returns whether the figures are possible. Those from a peer or the store may be anything. */
bool figure_is_sane(double figure);
bool strays_are_sane(StrayArrivals strays);
bool crowding_is_sane(ForcedOpenings crowding);
bool savings_are_sane(PastSavings savings);
bool summary_is_sane(const Summary *summary);
/* Returns whether a peer could decide otherwise with `summary` than with `old`, which is `age_seconds`
 * old. */
bool summary_differs(const Summary *summary, const Summary *old, double age_seconds);

/* Returns whether the host holds VMs and is in service. */
static inline bool summary_is_busy(const Summary *summary) {
        return summary->state == HOST_OPEN || summary->state == HOST_CLOSED;
}

/* Orders sizes for sorting, the larger first. */
int compare_sizes(Resources a, Resources b);
/* Counts a VM into a list of VmSizeCount, in which the largest come first. Beyond VM_SIZES_MAX sizes,
 * small VMs count as larger ones. */
void vm_sizes_add(GPtrArray **vm_sizes, Resources size, bool fixed);
