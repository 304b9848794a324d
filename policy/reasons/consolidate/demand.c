/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What takes an empty host back: the fleet's demand, as it rises and falls, and a scheduler that doesn't
 * heed closings. Both are learned. Times are multiples of MigrationCost=, the scale on which moves pay. */

#include <math.h>

#include "policy/reasons/consolidate/state.h"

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

/* Demand's swings are remembered for weeks, so no peer counts for more hosts like this one than these. */
#define PEER_HOSTS_MAX 8

static Resources believable(const Agent *agent, Resources used) {
        return (Resources){ MIN(used.vcpus, PEER_HOSTS_MAX * agent->room.vcpus),
                            MIN(used.memory_bytes, PEER_HOSTS_MAX * agent->room.memory_bytes) };
}

void demand_change(Agent *agent, Resources from, Resources to) {
        from = believable(agent, from);
        to = believable(agent, to);
        trend_change(agent, from, to);
        agent->planner->demand_vcpus += (double) to.vcpus - (double) from.vcpus;
        agent->planner->demand_bytes += (double) to.memory_bytes - (double) from.memory_bytes;
}

static double fading(const Planner *planner, double seconds) {
        return exp(-seconds / (MEMORY_COSTS * planner->cost_seconds));
}

static void sample_demand(Agent *agent) {
        Planner *planner = agent->planner;
        double seconds = usec_to_seconds(usec_sub(agent->now_usec, planner->demand_usec));

        /* It is the peaks that take a host back. Those of a random walk are as large as its net changes. */
        planner->demand_peak_hosts =
                fmax(planner->demand_peak_hosts,
                     fmax(planner->demand_vcpus / (double) MAX(agent->room.vcpus, 1),
                          planner->demand_bytes / (double) MAX(agent->room.memory_bytes, 1)));
        if (planner->demand_usec != 0 && seconds < SAMPLE_COSTS * planner->cost_seconds)
                return;

        if (planner->demand_usec != 0) {
                double hosts = planner->demand_peak_hosts;
                double kept = fading(planner, seconds);

                planner->memo.demand_squares = planner->memo.demand_squares * kept + hosts * hosts;
                planner->memo.demand_seconds = planner->memo.demand_seconds * kept + seconds;
        }
        planner->demand_vcpus = planner->demand_bytes = planner->demand_peak_hosts = 0;
        planner->demand_usec = agent->now_usec;
}

static bool open_hosts_have_room(const Agent *agent, Resources size) {
        Resources room = { 0 };

        MEMBER_FOREACH(member, agent->planner) {
                const Summary *summary = member->summary;

                if (summary->state == HOST_OPEN && resources_fit(size, summary_free_room(summary)))
                        room = resources_add(room, summary_free_room(summary));
        }
        return (double) room.vcpus >= CHOICE_HOSTS * (double) agent->room.vcpus &&
               (double) room.memory_bytes >= CHOICE_HOSTS * (double) agent->room.memory_bytes;
}

/* Where time and arrivals count just now. A closing on paper is nobody's to heed. */
static StrayArrivals *current_strays(Agent *agent) {
        Planner *planner = agent->planner;

        if (planner->state == HOST_EMPTY)
                return &planner->memo.empty_strays;
        if (planner->state == HOST_CLOSED && agent->settings->mode == MODE_ACT)
                return &planner->memo.closed_strays;
        return NULL;
}

static void suspect_stray(Agent *agent, const Vm *vm) {
        Planner *planner = agent->planner;
        StrayArrivals *strays = current_strays(agent);

        if (!strays)
                return;
        if (planner->state == HOST_CLOSED &&
            vm->life.born_usec < planner->state_usec + NOTICE_PACES * planner->pace_usec)
                return;
        if ((planner->suspected && planner->suspected != strays) ||
            !open_hosts_have_room(agent, vm->life.size))
                return;

        if (!planner->suspected)
                planner->suspects_usec = agent->now_usec;
        planner->suspected = strays;
        planner->n_suspects++;
        planner->suspect_size = vm->life.size;
}

void demand_arrival(Agent *agent, const Vm *vm) {
        Planner *planner = agent->planner;

        /* The others were placed before the host took its state, or by a move. */
        if (planner->state == HOST_UNKNOWN || vm->move || !vm->life.age_known ||
            vm->life.born_usec < planner->state_usec)
                return;

        planner->memo.crowding.arrivals++;
        if (planner->state == HOST_CLOSED || agent->now_usec < planner->opened_usec + OPENING_USEC)
                planner->memo.crowding.forced++;
        if (planner->state == HOST_EMPTY ||
            (planner->state == HOST_CLOSED && agent->settings->mode == MODE_ACT))
                planner->needed_usec = agent->now_usec;
        suspect_stray(agent, vm);
}

bool demand_just_needed(const Agent *agent) {
        return agent->now_usec < agent->planner->needed_usec + NEEDED_PACES * agent->planner->pace_usec;
}

static void fade_crowding(ForcedOpenings *crowding, double seconds) {
        double kept = exp(-seconds / CROWDING_MEMORY_SECONDS);

        *crowding = (ForcedOpenings){ crowding->arrivals * kept, crowding->forced * kept };
}

static void count_strays(Agent *agent) {
        Planner *planner = agent->planner;
        double seconds = planner->strays_usec ? usec_to_seconds(agent->now_usec - planner->strays_usec) : 0;
        StrayArrivals *both[] = { &planner->memo.closed_strays, &planner->memo.empty_strays };
        StrayArrivals *current = current_strays(agent);
        double kept = fading(planner, seconds);

        for (size_t i = 0; i < ELEMENTSOF(both); i++)
                *both[i] = (StrayArrivals){ both[i]->count * kept, both[i]->seconds * kept };
        if (current)
                current->seconds += (1 - kept) * MEMORY_COSTS * planner->cost_seconds;
        fade_crowding(&planner->memo.crowding, seconds);
        planner->strays_usec = agent->now_usec;

        if (planner->suspected &&
            agent->now_usec >= planner->suspects_usec + NOTICE_PACES * planner->pace_usec) {
                if (open_hosts_have_room(agent, planner->suspect_size))
                        planner->suspected->count += (double) planner->n_suspects;
                planner->suspected = NULL;
                planner->n_suspects = 0;
        }
}

void demand_update(Agent *agent) {
        sample_demand(agent);
        count_strays(agent);
}

/* One scheduler serves the fleet, so what any host has seen of it counts. */
static StrayArrivals pool_strays(const Agent *agent, HostState state) {
        const Planner *planner = agent->planner;
        StrayArrivals pool = state == HOST_EMPTY ? planner->memo.empty_strays : planner->memo.closed_strays;

        pool.seconds += TRUST_COSTS * planner->cost_seconds;
        MEMBER_FOREACH(member, agent->planner) {
                const Summary *summary = member->summary;

                const StrayArrivals *strays =
                        state == HOST_EMPTY ? &summary->empty_strays : &summary->closed_strays;
                pool.count += strays->count;
                pool.seconds += strays->seconds;
                if (summary->state == state)
                        pool.seconds += usec_to_seconds(agent->now_usec - member->heard_usec);
        }
        return pool;
}

Prospect demand_prospect(const Agent *agent, double spare_hosts) {
        const Planner *planner = agent->planner;
        double sample_seconds = SAMPLE_COSTS * planner->cost_seconds;
        double variance = (planner->memo.demand_squares + DRIFT_PRIOR_HOSTS * DRIFT_PRIOR_HOSTS) /
                          (planner->memo.demand_seconds + sample_seconds);
        StrayArrivals refills = pool_strays(agent, HOST_EMPTY);

        return (Prospect){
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
        ForcedOpenings pool = agent->planner->memo.crowding;

        MEMBER_FOREACH(member, agent->planner) {
                pool.arrivals += member->summary->crowding.arrivals;
                pool.forced += member->summary->crowding.forced;
        }

        double slack = (FORCED_SHARE_HIGH * pool.arrivals - pool.forced) /
                       (pool.arrivals + CROWDING_PRIOR_ARRIVALS);
        return CLAMP(slack / (FORCED_SHARE_HIGH - FORCED_SHARE_LOW), 0, 1);
}
