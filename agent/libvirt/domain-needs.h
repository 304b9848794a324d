/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "agent/libvirt/xml.h"
#include "policy/rules/preflight.h"

/* Adds what a <domain> element shows of its VM's needs. Values that only the host knows are left empty. */
void domain_needs_add(GPtrArray **needs, xmlNode *domain);

/* The most that the guest can have. */
uint64_t domain_memory_bytes(xmlNode *domain);
