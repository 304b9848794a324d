/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps agent->vms in step with libvirt's reports, and turns them into lives: which VM is the same one as
 * before, how old it is, and whether its ending was an exit. Reports reach it through move/vm-events.c,
 * which keeps back those about a move's own copy. Each change is stored, and told by a notice. */

#include "policy/core/context.h"

void vm_free(void *pointer);

/* Adds a stored life. Its VM is `unconfirmed` until libvirt reports it. */
void inventory_restore(Agent *agent, const Life *life);
/* Ends the restored life of this VM, if the report shows that the VM has been started anew since. */
void inventory_drop_outdated(Agent *agent, const VmInfo *info);
/* Adds the VM, or updates it. `at_usec` is when it came, or 0 for now. */
void inventory_seen(Agent *agent, const VmInfo *info, usec_t at_usec);
/* Removes the VM, if it is here. One that could be started again joins agent->stopped for RestartGrace=. */
void inventory_gone(Agent *agent, const char *id, Ending ending, usec_t at_usec);
/* Adds a VM that a move has handed over, with the age and the annotations that came with it. */
void inventory_adopt(Agent *agent, const VmInfo *info, Move *move);
/* Notes a reading of what the VM uses. */
void inventory_usage(Agent *agent, const char *id, const VmUsage *usage);
/* Resolves every VM's settings anew, after agent->settings has changed. */
void inventory_apply_settings(Agent *agent);
/* Works out anew when the VMs with Ends= end, after this host's date or zone has changed. */
void inventory_apply_clock(Agent *agent);
/* Ends the lives of stopped VMs whose grace is over. Returns when to run it again. */
usec_t inventory_run(Agent *agent);
