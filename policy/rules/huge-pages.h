/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A host's room counts its huge pages, but an ordinary VM can't use those, nor a huge-page VM anything else.
 * Whether pages of the right size are free is for the pre-flight to say, which can't see bookings. */

#include "policy/rules/affinity.h"

/* Returns how much of the memory of a VM with these needs is in huge pages. */
uint64_t huge_page_bytes_of(const GPtrArray *needs, Resources size);
/* Adds the memory of such a VM to the sum. */
void memory_kinds_add(MemoryKinds *sum, const GPtrArray *needs, Resources size);

/* Returns what this host has beside its VMs and its bookings, of which `except` doesn't count. */
MemoryKinds huge_pages_free_here(const Agent *agent, const Move *except);
/* Returns what the peer has reported of that. Both kinds are unlimited if it has reported no huge pages. */
MemoryKinds huge_pages_free_on(const Peer *peer);

/* Refuses a destination that lacks the kind of memory that the VM needs, beside the plan's other VMs. */
Refusal huge_pages_check_move(const Agent *agent, const Vm *vm, const Destination *destination, Error *why);
/* Refuses an offer if this host lacks it, beside its VMs and bookings. */
Refusal huge_pages_check_offer(const Agent *agent, const Move *move, Error *why);
