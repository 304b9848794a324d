/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Whether a host's QEMU can emulate a VM's hardware: its device models, features and number of vCPUs. */

#include "agent/preflight/host-facts.h"

/* Adds a NEED_HARDWARE, whose value is this domain with only its emulated hardware, and nothing of a host's.
 */
void hardware_add_need(GPtrArray **needs, xmlNode *domain, bool defined);

/* On the source: makes the need one that any target passes, unless this host would pass it. The VM runs
 * here, so a refusal here would be the check's own mistake. */
void hardware_vouch(Hypervisor *hypervisor, Need *need);

/* Gives FOUND_PRESENT, or the reason why this host can't run the hardware in the need's value. */
char *find_hardware(Hypervisor *hypervisor, const Need *need);
