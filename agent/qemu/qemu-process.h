/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A VM's QEMU, as /proc shows it to any user. libvirt tells neither when a VM started nor, in time for a
 * handover, when its process ends. These calls may block. */

#include <sys/types.h>

#include "base/units.h"

typedef struct QemuProcess {
        pid_t pid;            /* 0 if it wasn't found */
        usec_t boottime_usec; /* its start, on CLOCK_BOOTTIME */
        bool incoming;        /* it was started to receive a migration or a saved image */
} QemuProcess;

/* Returns -ESRCH unless exactly one process can be that VM's. */
int qemu_process_find(const char *vm_id, const char *vm_name, QemuProcess *ret);

/* Returns true once the process has begun to exit, which is before it has freed its memory. */
bool qemu_process_is_exiting(pid_t pid);
