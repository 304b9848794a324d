/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How much room is awake, and how much has to be. Room is counted in hosts of the sleeper's size. */

#include <inttypes.h>
#include <math.h>

#include "policy/fleet/targets.h"
#include "policy/power/state.h"

/* Slivers add up to room that no VM can use. */
#define GAP_MIN_HOSTS 0.125
/* A host sleeps only if this much more is left than would wake it, so that it isn't woken at once. */
#define MARGIN_HOSTS 0.25
/* A rise is measured over this many boot times, since it also takes time to notice one. */
#define SURGE_BOOTS 1.25
/* A burst of arrivals is remembered for about this many boot times. */
#define SURGE_MEMORY_BOOTS 20.0

typedef struct Tally {
        uint32_t n_hosts;
        double free_hosts;
        Resources homeless; /* VMs on hosts that are being drained */
} Tally;

bool reserve_counts_on(const Agent *agent, const Peer *peer, Census census) {
        const Sleeper *sleeper = power_sleeper(agent, peer->name);
        const Partner *partner = g_hash_table_lookup(agent->power->partners, peer->name);

        if (!host_is_in_service(host_status(agent, peer).state))
                return false;
        if (sleeper && sleeper->state > POWER_ASKING)
                return false;
        /* A drowsy host checks for itself that it can be spared, and yields to a later name. */
        if (sleeper && sleeper->state == POWER_ASKING)
                return census == CENSUS_WITH_WAKING ||
                       (census == CENSUS_PEERS && strcmp(peer->name, agent->name) < 0);
        return census != CENSUS_ASSENTING ||
               (partner && partner->assent && partner->assent->id == agent->power->id);
}

static void count_host(Tally *tally, Resources free, Resources unit) {
        double hosts = fmin((double) free.vcpus / (double) MAX(unit.vcpus, 1),
                            (double) free.memory_bytes / (double) MAX(unit.memory_bytes, 1));

        tally->n_hosts++;
        if (hosts >= GAP_MIN_HOSTS)
                tally->free_hosts += hosts;
}

static Tally take_census(const Agent *agent, Census census, Resources unit) {
        _cleanup_plan_ Plan *plan = plan_for_new_vm(agent);
        Tally tally = { 0 };

        TARGET_FOREACH(host, plan) {
                if (!host->peer && census != CENSUS_WITH_WAKING)
                        continue;
                if (host->eligibility == INELIGIBLE_MAINTENANCE)
                        tally.homeless = resources_add(tally.homeless, host->taken);
                else if (host->eligibility == ELIGIBLE &&
                         (!host->peer || reserve_counts_on(agent, host->peer, census)))
                        count_host(&tally, host->free, unit);
        }
        if (census != CENSUS_WITH_WAKING)
                return tally;

        LIST_FOREACH(const Sleeper, sleeper, agent->power->sleepers)
                if (sleeper->state == POWER_WAKING)
                        count_host(&tally, sleeper->room, unit);
        return tally;
}

bool reserve_suffices(const Agent *agent, Census census, const Sleeper *sleeper, Error *why) {
        const Power *power = agent->power;
        Tally tally = take_census(agent, census, sleeper->room);
        double surge = resources_load(
                (Resources){ (uint64_t) power->surge_vcpus, (uint64_t) power->surge_bytes }, sleeper->room);
        double drains = resources_load(tally.homeless, sleeper->room);
        double spare = sleeper->spare_hosts + (census == CENSUS_WITH_WAKING ? 0 : MARGIN_HOSTS);

        if (tally.n_hosts < sleeper->min_hosts)
                return error_set(why,
                                 false,
                                 "MinHosts=%" PRIu32 ", and without %s the hosts in service number %" PRIu32
                                 ".",
                                 sleeper->min_hosts,
                                 sleeper->name,
                                 tally.n_hosts);
        if (tally.free_hosts < spare + surge + drains)
                return error_set(
                        why,
                        false,
                        "Without %s the free room is %.2f hosts. Wanted are %.2f to spare, %.2f for "
                        "what may arrive during a boot, and %.2f for drains.",
                        sleeper->name,
                        tally.free_hosts,
                        spare,
                        surge,
                        drains);
        return true;
}

bool reserve_has_gap(const Agent *agent, const Notice *wanted) {
        _cleanup_plan_ Plan *plan =
                wanted->new_vm ? plan_for_new_vm(agent) : plan_new(agent, wanted->reason);
        Resources size = wanted->size;

        LIST_FOREACH(const Peer, peer, agent->peers)
                if (reserve_counts_on(agent, peer, CENSUS_WITH_WAKING) &&
                    plan_check_host(plan, peer, size, NULL) == REFUSAL_NONE)
                        return true;
        LIST_FOREACH(const Sleeper, sleeper, agent->power->sleepers)
                if (sleeper->state == POWER_WAKING && resources_fit(size, sleeper->room))
                        return true;
        return false;
}

void reserve_sample(Agent *agent, usec_t boot_usec) {
        Power *power = agent->power;
        HostStatus own = host_status(agent, NULL);
        Resources demand = own.used;
        usec_t spacing_usec = (usec_t) (SURGE_BOOTS * (double) boot_usec / SURGE_SAMPLES);
        size_t n_hosts = own.state != HOST_UNKNOWN;

        if (!power_due(agent, power->sampled_usec + spacing_usec))
                return;

        LIST_FOREACH(const Peer, peer, agent->peers) {
                HostStatus status = host_status(agent, peer);

                demand = resources_add(demand, status.used);
                n_hosts += status.state != HOST_UNKNOWN;
        }
        /* The VMs of a host that comes into view are no arrivals. */
        if (n_hosts > power->n_sampled_hosts)
                power->n_samples = 0;

        double kept = exp(-(double) (agent->now_usec - power->sampled_usec) /
                          (SURGE_MEMORY_BOOTS * (double) boot_usec));
        power->surge_vcpus *= kept;
        power->surge_bytes *= kept;
        for (size_t i = 0; i < MIN(power->n_samples, SURGE_SAMPLES); i++) {
                Resources rise = resources_sub(demand, power->samples[i]);

                power->surge_vcpus = fmax(power->surge_vcpus, (double) MIN(rise.vcpus, INT64_MAX));
                power->surge_bytes = fmax(power->surge_bytes, (double) MIN(rise.memory_bytes, INT64_MAX));
        }
        power->samples[power->n_samples++ % SURGE_SAMPLES] = demand;
        power->n_sampled_hosts = n_hosts;
        power->sampled_usec = agent->now_usec;
}
