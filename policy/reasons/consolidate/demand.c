/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Learns how the fleet's demand swings, and how its scheduler behaves. Times are multiples of
 * MigrationCost=, the scale on which moves pay. */

#include "policy/reasons/consolidate/demand.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/targets.h"

/* Demand is compared over this long. Faster ripples come and go before a move has paid. */
#define SAMPLE_COSTS 4.0
#define MEMORY_COSTS 256.0
/* Before any sample, and at the least, demand drifts by this many hosts from one sample to the next. */
#define DRIFT_PRIOR_HOSTS 0.1
#define DRIFT_FLOOR_HOSTS 0.02

/* A scheduler is trusted as if it had been watched for this long. */
#define TRUST_COSTS 16.0
/* It needs time to learn that a host has closed, and summaries need time to show where it found no room. */
#define NOTICE_PACES 2
/* With less free room than this on the open hosts, it may well have had no choice. */
#define CHOICE_HOSTS 0.25

/* A scheduler needs open room. Closing ahead of need stops as the share of new VMs that force a host open
 * rises from the first figure to the second. */
#define FORCED_SHARE_LOW 0.11
#define FORCED_SHARE_HIGH 0.14
/* It starts as if this many VMs had come at the high share, so a fleet with no arrivals doesn't do it. */
#define CROWDING_PRIOR_ARRIVALS 32.0
/* Workloads repeat by the week. */
#define CROWDING_MEMORY_SECONDS (7 * 86400.0)
/* A VM that comes this soon after a host has opened was waiting for it. */
#define OPENING_USEC (30 * USEC_PER_SEC)
#define NEEDED_PACES 2

struct FleetDemand {
        DemandSwings swings;

        /* The net change in the fleet's demand since `sampled_usec`, and the highest that it has been. */
        double vcpus, bytes;
        double peak_hosts;
        usec_t sampled_usec;

        /* Arrivals that are strays if the open hosts still have room once their summaries are in. */
        StrayArrivals *suspected;
        size_t n_suspects;
        Resources suspect_size;
        usec_t suspects_usec;
        usec_t strays_usec; /* the time in each state is counted up to here */

        usec_t opened_usec; /* when this host last went from closed to open */
        usec_t needed_usec; /* when a new VM last came while it was closed or empty */
};

FleetDemand *demand_new(void) {
        return new0(FleetDemand, 1);
}

DemandSwings demand_swings(const FleetDemand *demand) {
        return demand->swings;
}

void demand_restore_swings(FleetDemand *demand, DemandSwings swings) {
        demand->swings = swings;
}

void demand_note_opened(const Agent *agent, FleetDemand *demand) {
        demand->opened_usec = agent->now_usec;
}

bool demand_has_open_question(const FleetDemand *demand) {
        return demand->suspected;
}

void demand_note_change(FleetDemand *demand, Resources from, Resources to) {
        demand->vcpus += (double) to.vcpus - (double) from.vcpus;
        demand->bytes += (double) to.memory_bytes - (double) from.memory_bytes;
}

static double fading(const Agent *agent, double seconds) {
        return exp(-seconds / (MEMORY_COSTS * agent_migration_cost_seconds(agent)));
}

static void sample_demand(const Agent *agent, FleetDemand *demand) {
        double seconds = usec_to_seconds(usec_sub(agent->now_usec, demand->sampled_usec));

        /* It is the peaks that take a host back. Those of a random walk are as large as its net changes. */
        demand->peak_hosts = fmax(demand->peak_hosts,
                                  fmax(demand->vcpus / (double) MAX(agent->room.vcpus, 1),
                                       demand->bytes / (double) MAX(agent->room.memory_bytes, 1)));
        if (demand->sampled_usec != 0 && seconds < SAMPLE_COSTS * agent_migration_cost_seconds(agent))
                return;

        if (demand->sampled_usec != 0) {
                double hosts = demand->peak_hosts;
                double kept = fading(agent, seconds);

                demand->swings.squares = demand->swings.squares * kept + hosts * hosts;
                demand->swings.seconds = demand->swings.seconds * kept + seconds;
        }
        demand->vcpus = demand->bytes = demand->peak_hosts = 0;
        demand->sampled_usec = agent->now_usec;
}

static bool open_hosts_have_room(const Agent *agent, Resources size) {
        _cleanup_plan_ Plan *plan = plan_for_new_vm(agent);
        Resources room = { 0 };

        TARGET_FOREACH(target, plan)
                if (target->peer && target->summary->state == HOST_OPEN && target_fits(target, size))
                        room = resources_add(room, target->free);
        return (double) room.vcpus >= CHOICE_HOSTS * (double) agent->room.vcpus &&
               (double) room.memory_bytes >= CHOICE_HOSTS * (double) agent->room.memory_bytes;
}

/* The sums in which time and arrivals count just now, if any. A closing that is only advice isn't
 * meant to be heeded. */
static StrayArrivals *current_strays(Agent *agent) {

        if (agent->status.state == HOST_EMPTY)
                return &agent->status.empty_strays;
        if (agent->status.state == HOST_CLOSED && agent->settings->mode == MODE_ACT)
                return &agent->status.closed_strays;
        return NULL;
}

static void suspect_stray(Agent *agent, FleetDemand *demand, const Vm *vm) {
        StrayArrivals *strays = current_strays(agent);

        if (!strays)
                return;
        if (agent->status.state == HOST_CLOSED &&
            vm->life.born_usec < agent->status.state_usec + NOTICE_PACES * agent->pace_usec)
                return;
        if ((demand->suspected && demand->suspected != strays) ||
            !open_hosts_have_room(agent, vm->life.size))
                return;

        if (!demand->suspected)
                demand->suspects_usec = agent->now_usec;
        demand->suspected = strays;
        demand->n_suspects++;
        demand->suspect_size = vm->life.size;
}

void demand_note_arrival(Agent *agent, FleetDemand *demand, const Vm *vm) {

        /* The others were placed before the host took its state, or by a move. */
        if (agent->status.state == HOST_UNKNOWN || vm->move || !vm->life.age_known ||
            vm->life.born_usec < agent->status.state_usec)
                return;

        agent->status.crowding.arrivals++;
        if (agent->status.state == HOST_CLOSED || agent->now_usec < demand->opened_usec + OPENING_USEC)
                agent->status.crowding.forced++;
        if (agent->status.state == HOST_EMPTY ||
            (agent->status.state == HOST_CLOSED && agent->settings->mode == MODE_ACT))
                demand->needed_usec = agent->now_usec;
        suspect_stray(agent, demand, vm);
}

bool demand_just_needed(const Agent *agent, const FleetDemand *demand) {
        return agent->now_usec < demand->needed_usec + NEEDED_PACES * agent->pace_usec;
}

static void fade_crowding(ForcedOpenings *crowding, double seconds) {
        double kept = exp(-seconds / CROWDING_MEMORY_SECONDS);

        *crowding = (ForcedOpenings){ crowding->arrivals * kept, crowding->forced * kept };
}

static void count_strays(Agent *agent, FleetDemand *demand) {
        double seconds = demand->strays_usec ? usec_to_seconds(agent->now_usec - demand->strays_usec) : 0;
        StrayArrivals *both[] = { &agent->status.closed_strays, &agent->status.empty_strays };
        StrayArrivals *current = current_strays(agent);
        double kept = fading(agent, seconds);

        for (size_t i = 0; i < ELEMENTSOF(both); i++)
                *both[i] = (StrayArrivals){ both[i]->count * kept, both[i]->seconds * kept };
        if (current)
                current->seconds += (1 - kept) * MEMORY_COSTS * agent_migration_cost_seconds(agent);
        fade_crowding(&agent->status.crowding, seconds);
        demand->strays_usec = agent->now_usec;

        if (demand->suspected &&
            agent->now_usec >= demand->suspects_usec + NOTICE_PACES * agent->pace_usec) {
                if (open_hosts_have_room(agent, demand->suspect_size))
                        demand->suspected->count += (double) demand->n_suspects;
                demand->suspected = NULL;
                demand->n_suspects = 0;
        }
}

void demand_update(Agent *agent, FleetDemand *demand) {
        sample_demand(agent, demand);
        count_strays(agent, demand);

        /* A scheduler that spreads sends all of them to the emptiest. */
        size_t n_closed = 0;
        ARRAY_FOREACH(const PeerSummary, known, agent->summaries)
                n_closed += known->summary->state == HOST_CLOSED;
        agent->status.stray_rate = demand_closed_arrival_rate(agent) * (double) (n_closed + 1);
}

/* One scheduler serves the fleet, so what any host has seen of it counts. */
static StrayArrivals pool_strays(const Agent *agent, HostState state) {
        StrayArrivals pool = state == HOST_EMPTY ? agent->status.empty_strays : agent->status.closed_strays;

        pool.seconds += TRUST_COSTS * agent_migration_cost_seconds(agent);
        ARRAY_FOREACH(const PeerSummary, known, agent->summaries) {
                const Summary *summary = known->summary;

                const StrayArrivals *strays =
                        state == HOST_EMPTY ? &summary->empty_strays : &summary->closed_strays;
                pool.count += strays->count;
                pool.seconds += strays->seconds;
                if (summary->state == state)
                        pool.seconds += usec_to_seconds(agent->now_usec - known->received_usec);
        }
        return pool;
}

RefillRisk demand_refill_risk(const Agent *agent, const FleetDemand *demand, double spare_hosts) {
        double sample_seconds = SAMPLE_COSTS * agent_migration_cost_seconds(agent);
        double variance = (demand->swings.squares + DRIFT_PRIOR_HOSTS * DRIFT_PRIOR_HOSTS) /
                          (demand->swings.seconds + sample_seconds);
        StrayArrivals refills = pool_strays(agent, HOST_EMPTY);

        return (RefillRisk){
                .spare_hosts = fmax(spare_hosts, 0),
                .variance = fmax(variance, DRIFT_FLOOR_HOSTS * DRIFT_FLOOR_HOSTS / sample_seconds),
                .refills = refills.count,
                .refill_seconds = refills.seconds,
        };
}

double demand_closed_arrival_rate(const Agent *agent) {
        StrayArrivals strays = pool_strays(agent, HOST_CLOSED);

        return strays.count / strays.seconds;
}

double demand_closable_share(const Agent *agent) {
        ForcedOpenings pool = agent->status.crowding;

        ARRAY_FOREACH(const PeerSummary, known, agent->summaries) {
                pool.arrivals += known->summary->crowding.arrivals;
                pool.forced += known->summary->crowding.forced;
        }

        double slack = (FORCED_SHARE_HIGH * pool.arrivals - pool.forced) /
                       (pool.arrivals + CROWDING_PRIOR_ARRIVALS);
        return CLAMP(slack / (FORCED_SHARE_HIGH - FORCED_SHARE_LOW), 0, 1);
}
