/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What a VM needs of its host, as far as its XML shows: devices, disks, networks, a CPU and so on. */

#include "agent/libvirt/xml.h"
#include "policy/rules/preflight.h"

/* Adds what a <domain> element shows of its VM's needs. Values that only the host knows are left empty.
 * Their origin is ORIGIN_RUNNING; needs_add_defined() corrects that for a definition's. */
void domain_needs_add(GPtrArray **needs, xmlNode *domain);

/* Adds the addresses, ports, files and the like that the VM takes as it starts on a host. For a running VM,
 * give its migratable XML: the plain one also shows what its host chose for it, which a target chooses anew.
 */
void domain_needs_add_for_start(GPtrArray **needs, xmlNode *domain);

/* Turns the needs from domain_needs_add() into those of a new VM, whose XML libvirt hasn't filled in: the
 * emulator may have no name, and its value no architecture. A medium's value is FACT_IS_BASE or nothing. */
void domain_needs_complete_new(GPtrArray **needs, xmlNode *domain);

/* Returns the name that a need has for a disk's <source>, as a new string: a path, or "pool/volume". Returns
 * NULL if it has neither. `source` may be NULL. */
char *domain_source_name(xmlNode *source);

/* Returns the most memory that the guest can have. */
uint64_t domain_memory_bytes(xmlNode *domain);
