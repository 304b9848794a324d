/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A VM's QEMU, as /proc shows it to any user. libvirt tells neither when a VM started nor, in time for a
 * handover, when its process ends, and it tells what a VM uses only at a high cost. These calls may block.
 */

#include <glib.h>
#include <sys/types.h>

#include "base/units.h"

typedef struct QemuProcess {
        pid_t pid;            /* 0 if it wasn't found */
        usec_t boottime_usec; /* its start, on CLOCK_BOOTTIME */
        bool incoming;        /* it was started to receive a migration or a saved image */
} QemuProcess;

/* What it has used since its start. libvirt reads the same files. */
typedef struct QemuCounters {
        uint64_t cpu_nsec;
        uint64_t
                waiting_nsec; /* that its vCPUs waited for a CPU, summed; 0 if the kernel doesn't count it */
        uint64_t resident_bytes; /* now, without huge pages */
} QemuCounters;

/* Returns -ESRCH unless exactly one process can be that VM's. */
int qemu_process_find(const char *vm_id, const char *vm_name, QemuProcess *ret);

/* Returns the ids of the threads that run its vCPUs, as pid_t, or NULL if it shows none. */
GArray *qemu_process_find_vcpus(pid_t pid);
/* Returns -ESRCH if that process is gone, also if another has its id now. */
int qemu_process_read_counters(const QemuProcess *process, const GArray *vcpu_threads, QemuCounters *ret);

/* Returns true once the process has begun to exit, which is before it has freed its memory. */
bool qemu_process_is_exiting(pid_t pid);
