/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Which moves are allowed. The source asks with what it knows of the target, so as to make no hopeless
 * offer. The target has the last word, since it alone knows its bookings. `why` may be NULL throughout. */

#include "policy/agent.h"

/* May the VM be disturbed for this reason, wherever it would go? */
Refusal rules_leave(const Agent *agent, const Vm *vm, Reason reason, Error *why);
/* May it go to `target`, beside this host's other VMs that are bound there? */
Refusal rules_enter(const Agent *agent, const Vm *vm, const Peer *target, Reason reason, Error *why);
/* The same for soft rules. rules_enter() includes them for a reason that doesn't outweigh them. */
Refusal rules_prefer(const Agent *agent, const Vm *vm, const Peer *target, Reason reason, Error *why);

/* How much of the memory of a VM with these needs is in huge pages. */
uint64_t huge_page_bytes_of(const GPtrArray *needs, Resources size);

/* On the target. */
Refusal rules_admit(const Agent *agent, const Move *move, Error *why);

/* Do the hard rules, or else the soft ones, let a new VM start on `peer`, or here if that is NULL? */
Refusal
rules_welcome(const Agent *agent, const VmSettings *settings, const Peer *peer, bool hard, Error *why);

/* When MoveWindows= and MaxMovesPerHour= next let an automatic move start: now, or later, with `why`. */
usec_t rules_next_start(const Agent *agent, Error *why);
bool rules_in_window(const Agent *agent, Error *why);
void rules_count_start(Agent *agent);

/* How long a VM is left alone after it was disturbed, and when that ends for this one. */
usec_t rules_rest_usec(const Settings *settings);
usec_t rules_rested_usec(const Agent *agent, const Vm *vm);

/* The VM and, so that none is parted from its group, all on this host that it is kept with. The caller frees
 * the array. */
GPtrArray *rules_party(const Agent *agent, const Vm *vm, bool soft_too);

typedef struct Violation {
        bool broken;
        bool hard;
        const char *with; /* the group that is split over hosts, if that is the breach */
} Violation;

/* Does the VM break a rule by being here? A hard rule goes before a soft one. */
Violation rules_violation(const Agent *agent, const Vm *vm, Error *what);
/* Whether the other hosts lack the room that SpareHosts= asks for. */
bool rules_lack_spare(const Agent *agent, Error *what);
