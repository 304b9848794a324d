/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Averages each VM's demand, and times how long the host has been overloaded. */

#include "policy/host/load.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/host/room.h"

/* Demand is averaged over about this long. */
#define DEMAND_MEMORY_SECONDS 3600.0
/* Readings come in batches, and count once all are in. */
#define READINGS_USEC USEC_PER_SEC

/* Under memory pressure, this share of the VMs' memory is taken to be too much. */
#define MEMORY_EXCESS_SHARE 0.1

struct HostLoad {
        double memory_pressure;
        bool overloaded;        /* at the last count */
        usec_t overloaded_usec; /* the time overloaded, less twice the time that it wasn't */
        usec_t counted_usec;
};

HostLoad *load_new(void) {
        return new0(HostLoad, 1);
}

void load_note_usage(Agent *agent, Vm *vm) {
        const VmUsage *usage = &vm->usage;
        double cpus = demand_within((Demand){ usage->cpus }, vm->life.size).cpus,
               change = cpus - vm->demand.cpus;
        double since_seconds = vm->readings > 0 ? usec_to_seconds(agent->now_usec - vm->read_usec) : 0;
        double weight = fmax(1 - exp(-since_seconds / DEMAND_MEMORY_SECONDS), 1 / (double) ++vm->readings);

        vm->demand.cpus += weight * change;
        vm->demand.variance = (1 - weight) * (vm->demand.variance + weight * change * change);
        vm->read_usec = agent->now_usec;
        if (agent->room.vcpus > agent->host.cpus || agent->settings->goal == GOAL_BALANCE ||
            usage->waiting_cpus > 0 || agent->load->overloaded)
                (void) agent_reasons_due(agent, agent->now_usec + READINGS_USEC);
}

void load_note_memory_pressure(Agent *agent, double share) {
        agent->load->memory_pressure = share;
        (void) agent_reasons_due(agent, agent->now_usec + READINGS_USEC);
}

static Overload current_overload(const Agent *agent) {
        const Settings *settings = agent->settings;
        double cpus = (double) agent->host.cpus, waiting = 0, pressure = agent->load->memory_pressure;
        Overload overload = { 0 };

        LIST_FOREACH(const Vm, vm, agent->vms) {
                overload.total += vm->usage.cpus;
                waiting += vm->usage.waiting_cpus;
        }

        double wait_share = waiting / (double) MAX(agent->used.vcpus, 1);
        if (cpus > 0 && agent->used.vcpus > agent->host.cpus &&
            overload.total > settings->overload_cpu_share * cpus) {
                overload.excess = overload.total - settings->overload_cpu_share * cpus;
                error_format(
                        &overload.what, "its guests use %.0f%% of its CPUs", 100 * overload.total / cpus);
        } else if (wait_share > settings->overload_wait_share) {
                overload.excess = overload.total * waiting / (overload.total + waiting);
                error_format(
                        &overload.what, "its vCPUs wait for a CPU %.0f%% of the time", 100 * wait_share);
        } else if (pressure > settings->overload_memory_share) {
                overload.of_memory = true;
                overload.total = (double) agent->used.memory_bytes;
                overload.excess = MEMORY_EXCESS_SHARE * overload.total;
                error_format(&overload.what, "it waits for memory %.0f%% of the time", 100 * pressure);
        }
        return overload;
}

/* A lull takes some of the count back, so that neither a spike nor a dip decides. */
static void count_time(Agent *agent, bool overloaded) {
        HostLoad *load = agent->load;
        usec_t since_usec = MIN(usec_sub(agent->now_usec, load->counted_usec), USEC_PER_DAY);

        load->overloaded_usec = load->overloaded ? MIN(load->overloaded_usec + since_usec, USEC_PER_DAY)
                                                 : usec_sub(load->overloaded_usec, 2 * since_usec);
        if (!overloaded)
                load->overloaded_usec = MIN(load->overloaded_usec, agent->settings->overload_after_usec);
        load->counted_usec = agent->now_usec;
        load->overloaded = overloaded;
}

Overload load_measure(Agent *agent) {
        Overload overload = current_overload(agent);

        count_time(agent, overload.excess > 0);
        return overload;
}

usec_t load_overloaded_usec(const Agent *agent) {
        return agent->load->overloaded_usec;
}

bool load_is_overloaded(const Agent *agent) {
        return agent->load->overloaded &&
               agent->load->overloaded_usec > agent->settings->overload_after_usec;
}

Demand load_demand(const Agent *agent, const Move *except) {
        Demand demand = { 0 };

        LIST_FOREACH(const Vm, vm, agent->vms)
                demand = demand_sum(demand, vm->demand);
        LIST_FOREACH(const Move, move, agent->moves)
                if (move != except && move_is_booking(agent, move))
                        demand = demand_sum(demand,
                                            demand_within(move->offer->demand, move->offer->manifest->size));
        return demand;
}
