/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Whether a VM that libvirt has here is still this host's own. While the host was dead, the VM may have been
 * recovered on another. policy/recovery/ finds that out, and the parts that start and move VMs ask here. */

#include "policy/core/context.h"
#include "policy/records/refusal.h"

/* Returns the open record of the VM's recovery from this host, or NULL. */
const Recovery *ownership_recovery(const Agent *agent, const char *vm_id);

/* Refuses a start or a move while the VM has such a record. `why` may be NULL. */
Refusal ownership_check(const Agent *agent, const char *vm_id, Error *why);

/* Returns whether the guard is strict, and the host has yet to learn what became of its VMs. */
bool ownership_awaits_peers(const Agent *agent);

/* Returns whether larsd may start a VM that was on this host before. Even if the guard isn't strict,
 * an agent that has just started gives its peers a moment to tell of a recovery. */
bool ownership_is_certain(const Agent *agent, const char *vm_id);

/* Returns whether this host is starting the VM in a recovery, which no guard may stop. */
bool ownership_is_being_taken(const Agent *agent, const char *vm_id);
