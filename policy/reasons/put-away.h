/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Saves or shuts down a VM that a drain can't move, and brings it back when maintenance ends. Meanwhile its
 * autostart is off, so that it stays away however often the host boots. Each step is stored in the VM's
 * annotations before it is taken, and whatever somebody else does to the VM stands. */

#include "policy/host/annotations.h"

/* Begins with DRAIN_FALLBACK_SAVE or DRAIN_FALLBACK_SHUTDOWN, or tries again after a failure. */
void put_away_begin(Agent *agent, const Vm *vm, DrainFallback how);
/* Returns why the VM has not been put away although that was tried, or NULL. */
const char *put_away_failure(const Agent *agent, const char *vm_id);
/* Returns whether a VM that has stopped isn't ready for the host's reboot yet. */
bool put_away_is_unfinished(const Agent *agent, const AnnotationsEntry *entry);

/* Lets go of a VM that has been migrated to another host. */
void put_away_forget(Agent *agent, const char *vm_id);
/* Tries again at once to bring back the VMs that wouldn't start. */
void put_away_retry(Agent *agent);
/* Takes the next step for each VM. */
void put_away_run(Agent *agent);
