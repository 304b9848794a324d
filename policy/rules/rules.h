/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Which moves the operator's rules allow: pins, holds, managers, rests, Hosts=, affinity and spare CPUs. The
 * source checks with what it knows of the target, so as to make no hopeless offer. The target has the last
 * word, since it alone knows its bookings. These change nothing, and `why` may be NULL throughout. */

#include "policy/rules/affinity.h"

/* A host's CPUs, and what its guests ask of them. */
typedef struct CpuLoad {
        uint64_t cpus;    /* 0 if it has one for each vCPU that it has room for */
        double peak_cpus; /* the most that its guests may use at their peaks */
        uint64_t vcpus;
        Demand demand;
} CpuLoad;

/* Returns the load of a peer on which `vcpus` are taken. */
CpuLoad rules_cpu_load(const Agent *agent, const Peer *peer, uint64_t vcpus);

static inline CpuLoad cpu_load_plus(CpuLoad load, uint64_t vcpus, Demand demand) {
        return (CpuLoad){ load.cpus, load.peak_cpus, load.vcpus + vcpus, demand_sum(load.demand, demand) };
}

/* Guests that have a CPU for each vCPU can't starve each other. */
static inline bool cpu_load_is_bearable(CpuLoad load) {
        return load.cpus == 0 || load.vcpus <= load.cpus || demand_peak(load.demand) <= load.peak_cpus;
}

/* Checks whether the VM may be disturbed for this reason, wherever it would go. */
Refusal rules_leave(const Agent *agent, const Vm *vm, Reason reason, Error *why);

/* Checks whether it may go to the destination, beside this host's other VMs that are going there. */
Refusal
rules_enter(const Agent *agent, const Vm *vm, const Destination *destination, Reason reason, Error *why);

/* On the target: checks whether the offered VM may come. */
Refusal rules_admit(const Agent *agent, const Move *move, Error *why);

/* Checks the hard rules, or else the soft ones, for a new VM on `peer`, or on this host if that is NULL. */
Refusal
rules_check_new_vm(const Agent *agent, const VmSettings *settings, const Peer *peer, bool hard, Error *why);

/* Returns the first rule that the VM breaks by being here, hard ones first. */
Violation rules_violation(const Agent *agent, const Vm *vm, Error *what);

/* Returns whether these settings keep larsd from bringing the VM together with its replicas. */
bool rules_keep_apart(const VmSettings *settings);

/* Returns for how long a VM is left alone after it was disturbed. */
usec_t rules_rest_usec(const Settings *settings);
/* Returns when that ends for this VM, or 0 if it was never disturbed. */
usec_t rules_rested_usec(const Agent *agent, const Vm *vm);
