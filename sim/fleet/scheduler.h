/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Stands for the cloud's scheduler, which creates VMs outside larsd. It sees the VMs on each host and the
 * moves that have started, but no bookings. It adds a host whenever none has room. */

#include "sim/fleet/fleet.h"

typedef enum Scheduler {
        SCHEDULER_SPREAD,   /* the least loaded of the open, busy hosts, as OpenStack Nova does by default */
        SCHEDULER_PACK,     /* the most loaded */
        SCHEDULER_LIFETIME, /* the one that the agents advise */
        SCHEDULER_RECORDED, /* the one on which the VM really started; not for CSV traces */
} Scheduler;

extern const Names scheduler_names;

/* Chooses a host by that rule, and starts the VM there. It may open a closed host, or add hosts. */
void scheduler_start_vm(Fleet *fleet, Scheduler scheduler, const TraceVm *vm);
