/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A host's room counts its huge pages, but an ordinary VM can't use those, nor a huge-page VM anything else.
 * Whether pages of the right size are free is for the pre-flight to say, which can't see bookings. */

#include "policy/core/context.h"

/* Returns how much of the memory of a VM with these needs is in huge pages. */
uint64_t huge_page_bytes_of(const GPtrArray *needs, Resources size);

/* Refuses an offer if this host lacks the kind of memory that the VM needs, beside its VMs and bookings. */
Refusal huge_pages_check_offer(const Agent *agent, const Move *move, Error *why);
