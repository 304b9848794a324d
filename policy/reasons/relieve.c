/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Learns what VMs really use, and relieves a host that has been overloaded for a sustained time by moving
 * the VM that gives the most relief over its remaining life for its cost. */

#include <math.h>

#include "policy/reasons/state.h"
#include "policy/rules/rules.h"

/* Demand is averaged over about this long. */
#define DEMAND_MEMORY_SECONDS 3600.0
/* Readings come in batches, and count once all are in. */
#define READINGS_USEC USEC_PER_SEC

/* A second of overload counts as this much host time: starving guests is worse than keeping a host on. */
#define OVERLOAD_WEIGHT 4.0
/* Under memory pressure, this share of the VMs' memory is taken to be too much. */
#define MEMORY_EXCESS_SHARE 0.1

void reasons_usage(Agent *agent, Vm *vm, const VmUsage *usage) {
        double cpus = demand_within((Demand){ usage->cpus }, vm->life.size).cpus,
               change = cpus - vm->demand.cpus;
        double since_seconds = vm->readings > 0 ? usec_to_seconds(agent->now_usec - vm->read_usec) : 0;
        double weight = fmax(1 - exp(-since_seconds / DEMAND_MEMORY_SECONDS), 1 / (double) ++vm->readings);

        vm->demand.cpus += weight * change;
        vm->demand.variance = (1 - weight) * (vm->demand.variance + weight * change * change);
        vm->read_usec = agent->now_usec;
        if (agent->room.vcpus > agent->host.cpus || agent->settings->goal == GOAL_BALANCE ||
            usage->waiting_cpus > 0 || agent->reasons->strained)
                (void) reasons_due(agent, agent->now_usec + READINGS_USEC);
}

void reasons_memory_pressure(Agent *agent, double share) {
        agent->reasons->memory_pressure = share;
        (void) reasons_due(agent, agent->now_usec + READINGS_USEC);
}

/* What the host has too much of, in CPUs or in bytes. */
typedef struct Strain {
        const Agent *agent;
        bool of_memory;
        double total;
        double excess; /* 0 if it isn't overloaded */
        Error what;
} Strain;

static double share_of(const Strain *strain, const Vm *vm) {
        return strain->of_memory ? (double) vm->life.size.memory_bytes : vm->usage.cpus;
}

static Strain strain_of(const Agent *agent) {
        const Settings *settings = agent->settings;
        double cpus = (double) agent->host.cpus, waiting = 0, pressure = agent->reasons->memory_pressure;
        Strain strain = { agent };

        LIST_FOREACH(const Vm, vm, agent->vms) {
                strain.total += vm->usage.cpus;
                waiting += vm->usage.waiting_cpus;
        }

        double wait_share = waiting / (double) MAX(agent->used.vcpus, 1);
        if (cpus > 0 && agent->used.vcpus > agent->host.cpus &&
            strain.total > settings->overload_cpu_share * cpus) {
                strain.excess = strain.total - settings->overload_cpu_share * cpus;
                error_format(&strain.what, "its guests use %.0f%% of its CPUs", 100 * strain.total / cpus);
        } else if (wait_share > settings->overload_wait_share) {
                strain.excess = strain.total * waiting / (strain.total + waiting);
                error_format(&strain.what, "its vCPUs wait for a CPU %.0f%% of the time", 100 * wait_share);
        } else if (pressure > settings->overload_memory_share) {
                strain.of_memory = true;
                strain.total = (double) agent->used.memory_bytes;
                strain.excess = MEMORY_EXCESS_SHARE * strain.total;
                error_format(&strain.what, "it waits for memory %.0f%% of the time", 100 * pressure);
        }
        return strain;
}

/* A lull takes some of the count back, so that neither a spike nor a dip decides. */
static void count_strain(Agent *agent, bool strained) {
        Reasons *reasons = agent->reasons;
        usec_t since_usec = MIN(usec_sub(agent->now_usec, reasons->strain_counted_usec), USEC_PER_DAY);

        reasons->strain_usec = reasons->strained ? MIN(reasons->strain_usec + since_usec, USEC_PER_DAY)
                                                 : usec_sub(reasons->strain_usec, 2 * since_usec);
        if (!strained)
                reasons->strain_usec = MIN(reasons->strain_usec, agent->settings->overload_after_usec);
        reasons->strain_counted_usec = agent->now_usec;
        reasons->strained = strained;
}

bool overload_is_sustained(const Agent *agent) {
        return agent->reasons->strained &&
               agent->reasons->strain_usec > agent->settings->overload_after_usec;
}

typedef struct Relief {
        const Strain *strain;
        const GPtrArray *party;
} Relief;

/* The share of today's excess that moving the party still takes away at a later time, if the party lives.
 * Other VMs end, and an overload is taken to last about as long again as it has. */
static double relief_at(const void *data, double seconds) {
        const Relief *relief = data;
        const Strain *strain = relief->strain;
        const Agent *agent = strain->agent;
        double lasted = usec_to_seconds(agent->reasons->strain_usec), excess = strain->excess, moved = 0;

        LIST_FOREACH(Vm, vm, agent->vms)
                if (g_ptr_array_find((GPtrArray *) relief->party, vm, NULL))
                        moved += share_of(strain, vm);
                else if (share_of(strain, vm) >= strain->excess &&
                         lifetime_survival(agent, vm, agent->now_usec, usec_from_seconds(seconds)) < 0.5)
                        excess = 0;
        return fmin(moved, excess) / strain->excess * lasted / (lasted + seconds);
}

static Proposal best_motion(const Agent *agent, const Strain *strain) {
        _cleanup_berths_ Berths berths = berths_of(agent, REASON_RELIEVE);
        Error obstacle = { "No move would relieve it for long enough to pay." };
        Proposal best = { 0 };

        LIST_FOREACH(const Vm, vm, agent->vms) {
                _cleanup_list_ GPtrArray *party = rules_party(agent, vm, false);
                double cost = party_cost_seconds(agent, party);
                double gain = OVERLOAD_WEIGHT *
                              party_lasting_seconds(agent, party, relief_at, &(Relief){ strain, party });
                Peer *targets[ALTERNATES_MAX + 2];
                Error why;

                if (gain <= cost || (best.target && gain / cost <= best.gain_seconds / best.cost_seconds))
                        continue;
                if (berths_rank(&berths, party, targets, &why) != REFUSAL_NONE) {
                        error_format(&obstacle, "Moving %s would pay. %s", vm->life.name, why.message);
                        continue;
                }
                motion_done(&best);
                best = (Proposal){ TAKE_PTR(party), targets[0], gain, cost };
        }

        if (best.target)
                error_format(&obstacle,
                             "Moving %s to %s relieves it the most for its cost.",
                             ((const Vm *) best.party->pdata[0])->life.name,
                             best.target->name);
        error_format(&best.why,
                     "This host has been overloaded for %s: %s. %s",
                     FORMAT_DURATION(agent->reasons->strain_usec),
                     strain->what.message,
                     obstacle.message);
        return best;
}

void overload_run(Agent *agent) {
        Strain strain = strain_of(agent);

        count_strain(agent, strain.excess > 0);
        if (!overload_is_sustained(agent)) {
                if (strain.excess > 0)
                        (void) reasons_due(agent,
                                           agent->now_usec + 1 +
                                                   usec_sub(agent->settings->overload_after_usec,
                                                            agent->reasons->strain_usec));
                reasons_rest(agent, REASON_RELIEVE);
        } else if (mover_outgoing(agent) == 0 && reasons_may_plan(agent, REASON_RELIEVE)) {
                _cleanup_motion_ Proposal motion = best_motion(agent, &strain);

                reasons_decide(agent, REASON_RELIEVE, &motion);
        }
}
