/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Looks up on this host each kind of thing that a VM needs. policy/rules/preflight.h judges what is found.
 */

#include "agent/preflight/host-facts.h"

/* Returns what this host has for the need, as a new string, or NULL if it has nothing. */
char *probe_need(Hypervisor *hypervisor, const Need *need);
/* On the source: fills in the need's value, if the target is to compare it with its own. */
void probe_own_value(Hypervisor *hypervisor, Need *need);
