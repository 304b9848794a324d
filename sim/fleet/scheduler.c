/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Chooses a host for each new VM of a trace. */

#include "sim/fleet/scheduler.h"

#include "policy/agent.h"
#include "policy/reasons/placement.h"

DEFINE_NAMES(scheduler_names,
             [SCHEDULER_SPREAD] = "spread",
             [SCHEDULER_PACK] = "pack",
             [SCHEDULER_LIFETIME] = "lifetime");

/* Growing makes every host recompute its neighbours, so a large fleet grows by this fraction of its size at
 * once. */
#define GROWTH_DIVISOR 32

static bool takes_arrival(const SimHost *host, const TraceVm *vm) {
        return host->n_vms > 0 && !host->closed && !host->off && host_has_room(host, vm->size);
}

static SimHost *choose_by_load(const Fleet *fleet, const TraceVm *vm, bool least) {
        SimHost *best = NULL;

        LIST_FOREACH(SimHost, host, fleet->hosts)
                if ((!best || (least ? host->load < best->load : host->load > best->load)) &&
                    takes_arrival(host, vm))
                        best = host;
        return best;
}

/* The advice rests on summaries, which lag, so the scheduler takes the first host that truly has room. */
static SimHost *choose_by_advice(Fleet *fleet, const TraceVm *vm) {
        const char *names[NEIGHBOURS_MAX + 1];

        if (!fleet->adviser)
                return NULL;

        usec_t now_usec = fleet_clock(fleet, fleet_now(fleet));
        Declaration declared = { now_usec, usec_add(now_usec, trace_vm_declared_left_usec(vm)) };

        fleet->arriving = vm;
        size_t count = placement_rank_hosts(
                fleet->adviser->agent, now_usec, vm->size, vm->group, declared, names, ELEMENTSOF(names));
        fleet->arriving = NULL;

        for (size_t i = 0; i < count; i++)
                if (takes_arrival(fleet_host(fleet, names[i]), vm))
                        return fleet_host(fleet, names[i]);
        return NULL;
}

/* A scheduler that heeds larsd keeps new VMs off closed and empty hosts. */
static SimHost *choose_as_recorded(Fleet *fleet, const TraceVm *vm) {
        SimHost *host = fleet->hosts->pdata[vm->host];

        if (takes_arrival(host, vm))
                return host;
        if (!host_has_room(host, vm->size) || (vm->age_known && !fleet->options.ignore_closed))
                return NULL;
        accounting_set_closed(&fleet->accounting, host, false);
        return host;
}

/* The closed host that would take longest to empty has the least to lose. */
static SimHost *open_costliest(Fleet *fleet, const TraceVm *vm) {
        SimHost *best = NULL;
        double best_price = 0;

        LIST_FOREACH(SimHost, host, fleet->hosts) {
                if (!host->closed || host->off || host->maintenance || host->n_vms == 0 ||
                    !host_has_room(host, vm->size))
                        continue;

                double price = host_status(host->agent, NULL).price_seconds;
                if (!best || price > best_price) {
                        best = host;
                        best_price = price;
                }
        }
        if (best)
                fleet_force_open(fleet, best);
        return best;
}

static usec_t ready_usec(const SimHost *host) {
        return host->off ? host->booted_usec ?: USEC_INFINITY : 0;
}

/* Returns the empty or sleeping host that is ready first, or else a new one. */
static SimHost *take_empty(Fleet *fleet, const TraceVm *vm) {
        SimHost *best = NULL;

        LIST_FOREACH(SimHost, host, fleet->hosts)
                if ((host->n_vms == 0 || host->off) && !host->maintenance && host_has_room(host, vm->size) &&
                    (!best || ready_usec(host) < ready_usec(best)))
                        best = host;
        if (!best)
                return fleet_add_hosts(fleet, NULL, MAX(fleet->hosts->len / GROWTH_DIVISOR, 1));
        accounting_set_closed(&fleet->accounting, best, false);
        return best;
}

void scheduler_start_vm(Fleet *fleet, Scheduler scheduler, const TraceVm *vm) {
        SimHost *host = NULL;

        if (scheduler == SCHEDULER_LIFETIME)
                host = choose_by_advice(fleet, vm);
        else if (scheduler == SCHEDULER_RECORDED)
                host = choose_as_recorded(fleet, vm);
        if (!host)
                host = choose_by_load(
                        fleet, vm, scheduler == SCHEDULER_SPREAD || scheduler == SCHEDULER_RECORDED);
        if (!host)
                host = open_costliest(fleet, vm);
        if (!host)
                host = take_empty(fleet, vm);

        fleet->adviser = host;
        fleet_start_vm(fleet, host, vm);
}
