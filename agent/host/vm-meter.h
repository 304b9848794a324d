/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Works out what one run of a VM uses, from the counters of two sources: its process, which is cheap to
 * read, and libvirt, which knows more and is asked less often. */

#include "policy/records/vm.h"

typedef struct VmCounters {
        usec_t at_usec; /* 0 if they weren't read */
        uint64_t cpu_nsec;
        uint64_t waiting_nsec;
        uint64_t resident_bytes; /* without huge pages; libvirt gives 0 while the VM is busy with a job */

        /* Only from libvirt */
        uint64_t disk_bytes;
        uint64_t network_bytes;
        uint64_t memory_bytes;
} VmCounters;

/* A zero-initialised VmMeter has seen no counters. */
typedef struct VmMeter {
        VmCounters process, libvirt; /* the latest of each */
        VmCounters process_then;     /* as of `libvirt` */
        double helper_cpus; /* used in the VM's cgroup but outside its process, as by vhost or swtpm */
        VmUsage usage;
} VmMeter;

/* Takes the counters of one sample, of which either may be unread. Returns whether `usage` holds a new
 * reading. Its rates for disks and the network are those between libvirt's last two answers. */
bool vm_meter_add(VmMeter *meter, const VmCounters *process, const VmCounters *libvirt);
