/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Whatever creates VMs, outside larsd. It sees the VMs on each host and the moves that have started, but no
 * bookings. It gets another host whenever none has room. */

#include "sim/fleet/fleet.h"

typedef enum Scheduler {
        SCHEDULER_SPREAD,   /* the least loaded of the open, busy hosts, as OpenStack Nova does by default */
        SCHEDULER_PACK,     /* the most loaded */
        SCHEDULER_LIFETIME, /* the one that the agents advise */
        SCHEDULER_RECORDED, /* the one on which it really started; it has no name, as files don't tell */
} Scheduler;

extern const Names scheduler_names;

void scheduler_start_vm(Fleet *fleet, Scheduler scheduler, const TraceVm *vm);
