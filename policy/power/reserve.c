/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Checks whether the hosts that are awake have enough room to spare for one to sleep, or to stay asleep. */

#include "policy/power/reserve.h"

#include <inttypes.h>
#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/demand-history.h"
#include "policy/fleet/spare-hosts.h"
#include "policy/fleet/summaries.h"
#include "policy/power/acks.h"
#include "policy/power/timer.h"

/* Less free room than this on a host isn't counted, since such scraps add up to room that no VM can use. */
#define GAP_MIN_HOSTS 0.125
/* A host sleeps only if this much more is left than would wake it, so that it isn't woken at once. */
#define MARGIN_HOSTS 0.25
/* A rise is measured over this many boot times, since it also takes time to notice one. */
#define SURGE_BOOTS 1.25
/* A burst of arrivals is remembered for about this many boot times. */
#define SURGE_MEMORY_BOOTS 20.0

struct Reserve {
        Resources samples[SURGE_SAMPLES]; /* of the fleet's demand */
        size_t n_samples, n_sampled_hosts;
        usec_t sampled_usec;
        double surge_vcpus, surge_bytes; /* the most that demand has lately risen within a boot time */
        Resources usual_rise;            /* and what it has done at this time on other days */
};

typedef struct RoomCount {
        uint32_t n_hosts;
        double free_hosts;
        Resources draining; /* VMs on hosts that are being drained */
} RoomCount;

Reserve *reserve_new(void) {
        return new0(Reserve, 1);
}

bool reserve_counts_on(const Agent *agent, const Peer *peer, ReserveScope scope) {
        const Sleeper *sleeper = sleepers_find(agent->sleepers, peer->name);

        if (!host_is_in_service(host_status(agent, peer).state))
                return false;
        if (sleeper && sleeper->state > POWER_ASKING)
                return false;
        /* A peer that asks to sleep is still awake, and checks for itself that it can be spared. Of two
         * that ask at once, the one whose name sorts first gives up, and so can be counted on. */
        if (sleeper && sleeper->state == POWER_ASKING)
                return scope == RESERVE_WITH_WAKING ||
                       (scope == RESERVE_PEERS &&
                        strcmp(agent_own_name(agent, peer->name), agent->name) < 0);
        return scope != RESERVE_ACKED || acks_get(agent->sleep_acks, peer->name);
}

static void count_host(RoomCount *count, Resources free, Resources unit) {
        double hosts = fmin((double) free.vcpus / (double) MAX(unit.vcpus, 1),
                            (double) free.memory_bytes / (double) MAX(unit.memory_bytes, 1));

        count->n_hosts++;
        if (hosts >= GAP_MIN_HOSTS)
                count->free_hosts += hosts;
}

static bool is_counted(const Agent *agent, const Target *host, ReserveScope scope) {
        return host->eligibility == ELIGIBLE &&
               (host->peer ? reserve_counts_on(agent, host->peer, scope) : scope == RESERVE_WITH_WAKING);
}

static RoomCount count_room(const Agent *agent, ReserveScope scope, Resources unit) {
        _cleanup_plan_ Plan *plan = plan_for_new_vm(agent);
        RoomCount count = { 0 };

        TARGET_FOREACH(host, plan) {
                if (!host->peer && scope != RESERVE_WITH_WAKING)
                        continue;
                if (host->eligibility == INELIGIBLE_MAINTENANCE)
                        count.draining = resources_add(count.draining, host->taken);
                else if (is_counted(agent, host, scope))
                        count_host(&count, host->free, unit);
        }
        if (scope != RESERVE_WITH_WAKING)
                return count;

        LIST_FOREACH(const Sleeper, sleeper, agent->sleepers)
                if (sleeper->state == POWER_WAKING)
                        count_host(&count, sleeper->room, unit);
        return count;
}

/* Returns a host whose VMs would need the sleeper if it were lost, or NULL. While any host is waking, that
 * one may be all that is missing. */
static const char *host_without_spare(const Agent *agent, ReserveScope scope, const Sleeper *sleeper) {
        if (sleeper->n_losses == 0)
                return NULL;
        LIST_FOREACH(const Sleeper, other, agent->sleepers)
                if (scope == RESERVE_WITH_WAKING && other->state == POWER_WAKING)
                        return NULL;

        _cleanup_plan_ Plan *plan = plan_for_new_vm(agent);
        _cleanup_list_ GPtrArray *own_sizes = summary_own_vm_sizes(agent);
        g_autoptr(GPtrArray) hosts = g_ptr_array_new();

        plan->own_summary.vm_sizes = own_sizes;
        TARGET_FOREACH(host, plan)
                if (is_counted(agent, host, scope))
                        g_ptr_array_add(hosts, host);

        const Target *host = spare_hosts_find_unspared(hosts, sleeper->n_losses, sleeper->room);
        return host ? host->name : NULL;
}

bool reserve_suffices(const Agent *agent, ReserveScope scope, const Sleeper *sleeper, Error *why) {
        const Reserve *reserve = agent->reserve;
        RoomCount count = count_room(agent, scope, sleeper->room);
        double surge = resources_load(
                (Resources){ (uint64_t) reserve->surge_vcpus, (uint64_t) reserve->surge_bytes },
                sleeper->room);
        surge = fmax(surge, resources_load(reserve->usual_rise, sleeper->room));
        double drains = resources_load(count.draining, sleeper->room);
        double spare = sleeper->spare_hosts + (scope == RESERVE_WITH_WAKING ? 0 : MARGIN_HOSTS);

        if (count.n_hosts < sleeper->min_hosts)
                return error_set(why,
                                 false,
                                 "MinHosts=%" PRIu32 ", and without %s the hosts in service number %" PRIu32
                                 ".",
                                 sleeper->min_hosts,
                                 sleeper->name,
                                 count.n_hosts);
        if (count.free_hosts < spare + surge + drains)
                return error_set(
                        why,
                        false,
                        "Without %s the free room is %.2f hosts. Wanted are %.2f to spare, %.2f for "
                        "what may arrive during a boot, and %.2f for drains.",
                        sleeper->name,
                        count.free_hosts,
                        spare,
                        surge,
                        drains);

        const char *host = host_without_spare(agent, scope, sleeper);
        if (host)
                return error_set(why,
                                 false,
                                 "SpareHosts=%" PRIu32
                                 ", and without %s the free room is in pieces too small for the VMs of %s.",
                                 sleeper->n_losses,
                                 sleeper->name,
                                 host);
        return true;
}

bool reserve_has_gap(const Agent *agent, const Notice *wanted) {
        _cleanup_plan_ Plan *plan =
                wanted->new_vm ? plan_for_new_vm(agent) : plan_new(agent, wanted->reason);
        Resources size = wanted->size;

        LIST_FOREACH(const Peer, peer, agent->peers)
                if (reserve_counts_on(agent, peer, RESERVE_WITH_WAKING) &&
                    plan_check_host(plan, peer, size, NULL) == REFUSAL_NONE)
                        return true;
        LIST_FOREACH(const Sleeper, sleeper, agent->sleepers)
                if (sleeper->state == POWER_WAKING && resources_fit(size, sleeper->room))
                        return true;
        return false;
}

void reserve_sample(Agent *agent, usec_t boot_usec) {
        Reserve *reserve = agent->reserve;
        HostStatus own = host_status(agent, NULL);
        Resources demand = own.used;
        usec_t spacing_usec = (usec_t) (SURGE_BOOTS * (double) boot_usec / SURGE_SAMPLES);
        size_t n_hosts = own.state != HOST_UNKNOWN;

        if (!power_due(agent, reserve->sampled_usec + spacing_usec))
                return;

        LIST_FOREACH(const Peer, peer, agent->peers) {
                HostStatus status = host_status(agent, peer);

                demand = resources_add(demand, status.used);
                n_hosts += status.state != HOST_UNKNOWN;
        }
        /* A host that has just become known brings VMs that aren't new demand. */
        if (n_hosts > reserve->n_sampled_hosts)
                reserve->n_samples = 0;

        double kept = exp(-(double) (agent->now_usec - reserve->sampled_usec) /
                          (SURGE_MEMORY_BOOTS * (double) boot_usec));
        reserve->surge_vcpus *= kept;
        reserve->surge_bytes *= kept;
        for (size_t i = 0; i < MIN(reserve->n_samples, SURGE_SAMPLES); i++) {
                Resources rise = resources_sub(demand, reserve->samples[i]);

                reserve->surge_vcpus = fmax(reserve->surge_vcpus, (double) MIN(rise.vcpus, INT64_MAX));
                reserve->surge_bytes =
                        fmax(reserve->surge_bytes, (double) MIN(rise.memory_bytes, INT64_MAX));
        }
        reserve->samples[reserve->n_samples++ % SURGE_SAMPLES] = demand;
        demand_history_update(agent);
        reserve->usual_rise = demand_history_usual_rise(agent, (usec_t) (SURGE_BOOTS * (double) boot_usec));
        reserve->n_sampled_hosts = n_hosts;
        reserve->sampled_usec = agent->now_usec;
}
