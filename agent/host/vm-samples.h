/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Reads what each active VM uses, at a cost to libvirtd and QEMU that hardly grows with their number.
 *
 * libvirt answers for a VM's CPU, vCPUs, balloon and disks only after several calls to QEMU's monitor, which
 * take milliseconds. But what decisions rest on, which is CPU time, waiting and resident memory, is in
 * /proc. So each sample reads that for every VM, and the VMs take turns at being asked about in libvirt. One
 * whose process can't be read is asked about every time. */

#include <libvirt/libvirt.h>

#include "agent/host/vm-meter.h"
#include "agent/qemu/qemu-process.h"

/* The VMs that have their turn in one sample. At about 8 ms each, that is 0.4% of a core. */
#define TURNS_PER_SAMPLE 5

typedef struct VmSample {
        VmMeter meter;
        bool measured;           /* the meter has a new reading */
        bool resized;            /* its memory has just been found to have another size */
        uint64_t resident_bytes; /* without huge pages; 0 if this sample couldn't tell */
        uint64_t memory_bytes;   /* 0 until libvirt has been asked */

        /* For the next sample */
        unsigned instance;
        usec_t turn_usec; /* of its last turn, or when it was first seen */
        QemuProcess process;
        GArray *vcpu_threads; /* NULL if its process can't be read */
} VmSample;

/* Returns an empty table of VmSample, by the VM's id. */
GHashTable *vm_samples_new(void);

/* Returns the table that follows `earlier`, or NULL if libvirt doesn't answer. It blocks, and only reads
 * `earlier`, so threads may share that. Processes are looked for only if `is_qemu`. */
GHashTable *vm_samples_take(virConnectPtr connection, bool is_qemu, GHashTable *earlier);
