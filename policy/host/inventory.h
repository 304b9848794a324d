/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps agent->vms in step with libvirt's reports, and turns them into lives: which VM is the same one as
 * before, how old it is, and whether its ending was an exit. */

#include "policy/agent.h"

void vm_free(void *pointer);

void inventory_restore(Agent *agent, const Life *life);
void inventory_seen(Agent *agent, const VmInfo *info, usec_t at_usec);
void inventory_gone(Agent *agent, const char *id, Ending ending, usec_t at_usec);
void inventory_usage(Agent *agent, const char *id, const VmUsage *usage);
void inventory_apply_settings(Agent *agent);

/* Ends the restored lives that libvirt didn't report. */
void inventory_confirm(Agent *agent);

/* Adds a VM that a move has handed over, with the age that came with it. */
void inventory_adopt(Agent *agent, const VmInfo *info, Move *move);

/* Ends the lives of stopped VMs whose grace is over. Returns when to run it again. */
usec_t inventory_run(Agent *agent);
