/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Turns counters into rates. Each is compared only with an earlier one from the same source. */

#include "agent/host/vm-meter.h"

#include <math.h>

static bool are_successive(const VmCounters *before, const VmCounters *after) {
        return before->at_usec > 0 && after->at_usec > before->at_usec;
}

static double rate(uint64_t before, uint64_t after, usec_t usec) {
        return after > before ? (double) (after - before) / usec_to_seconds(usec) : 0;
}

static VmUsage usage_between(const VmCounters *before, const VmCounters *after) {
        usec_t usec = after->at_usec - before->at_usec;

        return (VmUsage){
                .cpus = rate(before->cpu_nsec, after->cpu_nsec, usec) / 1e9,
                .resident_bytes = after->resident_bytes,
                .disk_bytes_per_sec = rate(before->disk_bytes, after->disk_bytes, usec),
                .network_bytes_per_sec = rate(before->network_bytes, after->network_bytes, usec),
                .waiting_cpus = rate(before->waiting_nsec, after->waiting_nsec, usec) / 1e9,
        };
}

static bool add_from_libvirt(VmMeter *meter, const VmCounters *process, const VmCounters *libvirt) {
        /* Of a busy VM only some figures can be read. The next rates span the gap. */
        if (libvirt->resident_bytes == 0)
                return false;

        bool measured = are_successive(&meter->libvirt, libvirt);
        if (measured)
                meter->usage = usage_between(&meter->libvirt, libvirt);
        if (measured && are_successive(&meter->process_then, process))
                meter->helper_cpus =
                        fmax(meter->usage.cpus - usage_between(&meter->process_then, process).cpus, 0);
        meter->libvirt = *libvirt;
        meter->process_then = *process;
        return measured;
}

static bool add_from_process(VmMeter *meter, const VmCounters *process) {
        bool measured = are_successive(&meter->process, process);

        if (measured) {
                VmUsage own = usage_between(&meter->process, process);

                meter->usage.cpus = own.cpus + meter->helper_cpus;
                meter->usage.waiting_cpus = own.waiting_cpus;
                meter->usage.resident_bytes = own.resident_bytes;
        }
        meter->process = *process;
        return measured;
}

bool vm_meter_add(VmMeter *meter, const VmCounters *process, const VmCounters *libvirt) {
        bool measured = add_from_libvirt(meter, process, libvirt);

        return add_from_process(meter, process) || measured;
}
