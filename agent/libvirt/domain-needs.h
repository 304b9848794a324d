/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What a VM needs of its host, as far as its XML shows: devices, disks, networks, a CPU and so on. */

#include "agent/libvirt/xml.h"
#include "policy/rules/preflight.h"

/* Adds what a <domain> element shows of its VM's needs. Values that only the host knows are left empty. */
void domain_needs_add(GPtrArray **needs, xmlNode *domain);

/* Returns the most memory that the guest can have. */
uint64_t domain_memory_bytes(xmlNode *domain);
