/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* KeepWith=, KeepApart=, PreferWith= and PreferApart=: which VMs share a host, and which don't. The first
 * two are hard rules, and the others soft. `why` may be NULL throughout. */

#include "policy/core/context.h"

/* A peer as a place for one VM, in a plan that is being made. fleet/targets.c fills it in. */
typedef struct Destination {
        const Peer *peer;
        Resources free;           /* beside the plan's other VMs; unlimited if the peer hasn't said */
        uint64_t taken_vcpus;     /* without the plan's VMs */
        GHashTable *assignments;  /* of the plan, from Vm to Peer; may be NULL */
        const GPtrArray *planned; /* the Vm that those send to this peer; may be NULL */
} Destination;

/* Returns where a VM of this host is going, by its open move or else by the plan; NULL if it stays. */
const Peer *destination_of(const Agent *agent, const Destination *destination, const Vm *vm);

/* Returns the rule of that group and sense in a list of AffinityRule, or NULL. */
const AffinityRule *affinity_find(const GPtrArray *affinity, const char *group, bool apart);

/* Returns a new list with the rules of this host's VMs and bookings, each with the number that have it. The
 * booking `except`, which may be NULL, is left out. */
GPtrArray *affinity_of_host(const Agent *agent, const Move *except);

/* Returns a new array of the VMs that must move together: `vm` first, then all on this host that hard rules,
 * or soft ones too, keep with it. */
GPtrArray *affinity_group_of(const Agent *agent, const Vm *vm, bool soft_too);

/* Returns whether hard rules, or soft ones too, keep the two VMs from sharing a host. */
bool affinity_keeps_apart(const Vm *a, const Vm *b, bool soft_too);

/* Checks the VM's hard rules, or else its soft ones, against what is at the destination or going there. */
Refusal
affinity_check_move(const Agent *agent, const Vm *vm, const Destination *destination, bool hard, Error *why);
/* The target's own check of an offer. It counts soft rules if the move's reason keeps them. */
Refusal affinity_check_offer(const Agent *agent, const Move *move, Error *why);
/* Checks the hard rules, or else the soft ones, of a new VM on `peer`, or on this host if that is NULL. */
Refusal affinity_check_new_vm(
        const Agent *agent, const VmSettings *settings, const Peer *peer, bool hard, Error *why);

typedef struct Violation {
        bool broken;
        bool hard;
        const char
                *split_group; /* the group that should be on one host and isn't, if that is what is wrong */
} Violation;

/* Returns the first of the VM's rules that it breaks by being here, hard ones first. */
Violation affinity_violation(const Agent *agent, const Vm *vm, Error *what);
