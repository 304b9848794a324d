/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Computes the learned model's inputs, from this host's VMs and its peers' summaries. */

#include "policy/reasons/consolidate/learned/features.h"

#include <math.h>

#include "policy/fleet/forecast.h"
#include "policy/fleet/usable-room.h"
#include "policy/lifetime/model.h"

/* The points of the grid that lie about 1, 4, 20 and 100 times MigrationCost= ahead. */
static const size_t ahead[] = { 6, 10, 14, 18 };

/* These turn the rule's figures into scores. They set how far training strays from the rule at first. */
#define LEAD_SCALE 4.0
#define TARGET_WEIGHT 16.0

/* Between -1 and 1, and a half for a typical value. */
static double squash(double value, double typical) {
        return value / (fabs(value) + typical);
}

static double costs(const Agent *agent, double seconds, double typical) {
        return squash(seconds, typical * agent_migration_cost_seconds(agent));
}

static double share(uint64_t part, uint64_t whole) {
        return (double) part / (double) MAX(whole, 1);
}

/* A vertex's other members are results, so they needn't be cleared. */
static void *append(GArray *array) {
        g_array_set_size(array, array->len + 1);
        return array->data + (size_t) (array->len - 1) * g_array_get_element_size(array);
}

static void show_vm(const Agent *agent, const Vm *vm, Vertex *vertex) {
        vertex->layer = LAYER_VM;
        vertex_set(vertex, INPUT_VM_VCPUS, squash(share(vm->life.size.vcpus, agent->room.vcpus), 0.125));
        vertex_set(vertex,
                   INPUT_VM_MEMORY,
                   squash(share(vm->life.size.memory_bytes, agent->room.memory_bytes), 0.125));
        vertex_set(vertex, INPUT_VM_AGE, costs(agent, life_age_seconds(&vm->life, agent->now_usec), 8));
        vertex_set(vertex, INPUT_VM_COST, costs(agent, vm->forecast->cost_seconds, 1));
        for (unsigned i = 0; i < ELEMENTSOF(ahead); i++)
                vertex_set(vertex, INPUT_VM_SURVIVAL_1 + i, vm->forecast->survival[ahead[i]]);
}

static void show_host(const Agent *agent, const Summary *summary, bool own, Vertex *vertex) {
        Resources taken = resources_add(summary->used, summary->booked);

        vertex->layer = LAYER_HOST;
        vertex_set(vertex, INPUT_HOST_VCPUS, fmin(share(taken.vcpus, summary->room.vcpus), 1));
        vertex_set(
                vertex, INPUT_HOST_MEMORY, fmin(share(taken.memory_bytes, summary->room.memory_bytes), 1));
        vertex_set(vertex, INPUT_HOST_VMS, squash(summary->n_vms, 8));
        vertex_set(vertex, INPUT_HOST_PRICE, costs(agent, summary->price_seconds, 8));
        vertex_set(vertex, INPUT_HOST_EXIT, costs(agent, summary->exit_seconds, 16));
        vertex_set(vertex, INPUT_HOST_SIZE, squash(resources_load(summary->room, agent->room), 1));
        vertex_set(vertex, INPUT_HOST_CLOSED, own || summary->state == HOST_CLOSED);
        vertex_set(vertex, INPUT_HOST_SURPLUS, own || summary->surplus);
        vertex_set(vertex, INPUT_HOST_OWN, own);
}

/* Returns the trend of the resource that the fleet is shorter of. */
static const Trend *
show_fleet(const Agent *agent, const GPtrArray *hosts, const Trends *trends, FeatureGraph *features) {

        Resources used = { 0 };

        g_array_set_size(features->vms, 0);
        LIST_FOREACH(const Vm, vm, agent->vms)
                show_vm(agent, vm, append(features->vms));

        g_array_set_size(features->hosts, 0);
        LIST_FOREACH(const Target, target, hosts) {
                const Summary *summary = target->summary;

                if (!target->peer)
                        features->own = features->hosts->len;
                show_host(agent, summary, !target->peer, append(features->hosts));
                used = resources_add(used, summary->used);
        }

        vertex_set(&features->fleet, INPUT_FLEET_BUSY, squash(features->hosts->len, 8));
        vertex_set(
                &features->fleet, INPUT_FLEET_MIGRATION_COST, log(agent_migration_cost_seconds(agent)) / 8);
        vertex_set(&features->fleet,
                   INPUT_FLEET_HORIZON,
                   log(forecast_grid(agent)->at[GRID_POINTS - 1] / agent_migration_cost_seconds(agent)) / 8);

        return share(used.vcpus, agent->room.vcpus) >= share(used.memory_bytes, agent->room.memory_bytes)
                       ? &trends->vcpus
                       : &trends->memory;
}

static void show_payoff(const Agent *agent, const Payoff *payoff, Vertex *vertex) {
        const HostSurvival *host_survival = forecast_host_survival(agent);

        vertex_set(vertex, INPUT_EMPTY_COST, costs(agent, payoff->cost, 4));
        vertex_set(vertex, INPUT_EMPTY_BENEFIT, costs(agent, payoff->benefit, 4));
        vertex_set(vertex, INPUT_EMPTY_GAIN, costs(agent, payoff->benefit - payoff->cost, 4));
        vertex_set(vertex, INPUT_EMPTY_STAYING, costs(agent, payoff->staying, 4));
        vertex_set(vertex,
                   INPUT_EMPTY_BUSY_TIME,
                   costs(agent, host_survival_busy_seconds(host_survival, forecast_grid(agent)), 32));
        vertex_set(vertex, INPUT_EMPTY_BUSY_2, host_survival->busy[ahead[1]]);
        vertex_set(vertex, INPUT_EMPTY_BUSY_4, host_survival->busy[ahead[3]]);
        for (unsigned i = 0; i < 3; i++)
                vertex_set(vertex,
                           INPUT_EMPTY_LEAVING_1 + i,
                           costs(agent, host_survival->cost[0] - host_survival->cost[ahead[i]], 1));
}

static void show_demand(const Agent *agent, const SurplusHost *host, const Trend *trend, Vertex *vertex) {
        RefillRisk refill_risk = host->refill_risk;
        usec_t waited_usec = agent->status.surplus ? agent->now_usec - agent->status.surplus_usec : 0;

        vertex_set(vertex, INPUT_EMPTY_SPARE, squash(refill_risk.spare_hosts, 0.5));
        vertex_set(vertex, INPUT_EMPTY_AHEAD, squash((double) host->n_ahead, 2));
        vertex_set(vertex, INPUT_EMPTY_WAITED, costs(agent, usec_to_seconds(waited_usec), 2));
        vertex_set(vertex,
                   INPUT_EMPTY_DRIFT,
                   squash(sqrt(refill_risk.variance * agent_migration_cost_seconds(agent)), 0.25));
        vertex_set(vertex,
                   INPUT_EMPTY_STRAYS,
                   squash(host->stray_rate * agent_migration_cost_seconds(agent), 0.25));
        for (unsigned i = 0; i < TREND_SPANS; i++)
                vertex_set(vertex, INPUT_EMPTY_RISE_1 + i, squash(trend->rise[i], 1));
        vertex_set(vertex, INPUT_EMPTY_FALL, squash(trend->fall, 1));
        vertex_set(vertex, INPUT_EMPTY_UNREST, squash(sqrt(trend->unrest), 0.5));
        for (unsigned i = 0; i < 3; i++)
                vertex_set(vertex, INPUT_EMPTY_LASTS_1 + i, host->stays_empty[ahead[i]]);
        vertex_set(vertex, INPUT_EMPTY_KEPT, squash(host->kept_share, 1));
}

void features_for_emptying(const Agent *agent,
                           const SurplusHost *host,
                           const Trends *trends,
                           FeatureGraph *features) {
        const Trend *trend = show_fleet(agent, host->hosts, trends, features);
        /* The lead is over moving one step of the grid later, so it is at most about that step. */
        double lead = asinh(LEAD_SCALE * payoff_lead(&host->payoff) / forecast_grid(agent)->at[1]);

        g_array_set_size(features->candidates, 2);

        ScoredAction *wait = &g_array_index(features->candidates, ScoredAction, 0), *empty = wait + 1;
        wait->waits = true;
        *empty = (ScoredAction){ .host = features->own, .rule_score = lead, .vertex.layer = LAYER_EMPTY };
        vertex_set(&empty->vertex, INPUT_EMPTY_RULE, squash(lead, 4));
        show_payoff(agent, &host->payoff, &empty->vertex);
        show_demand(agent, host, trend, &empty->vertex);
}

void features_for_targets(const Agent *agent,
                          const GPtrArray *hosts,
                          const Vm *vm,
                          const double *scores,
                          FeatureGraph *features) {
        SizeMix mix = size_mix_of_fleet(agent);
        double best = INFINITY;
        unsigned vm_index = 0;

        g_ptr_array_find(agent->vms, vm, &vm_index);
        for (size_t i = 0; i < hosts->len; i++)
                best = fmin(best, scores[i]);

        g_array_set_size(features->candidates, 0);
        for (size_t i = 0; i < hosts->len; i++) {
                if (isinf(scores[i]))
                        continue;

                const Target *target = hosts->pdata[i];
                Resources left = resources_sub(target->free, vm->life.size), room = target->summary->room;
                ScoredAction *action = append(features->candidates);
                Vertex *vertex = &action->vertex;

                *action = (ScoredAction){ .vm = vm_index,
                                          .host = i,
                                          .rule_score = TARGET_WEIGHT * (best - scores[i]),
                                          .vertex.layer = LAYER_TARGET };
                vertex_set(vertex, INPUT_TARGET_RULE, squash(scores[i] - best, 0.25));
                vertex_set(vertex, INPUT_TARGET_VCPUS_LEFT, squash(share(left.vcpus, room.vcpus), 0.125));
                vertex_set(vertex, INPUT_TARGET_MEMORY_LEFT, share(left.memory_bytes, room.memory_bytes));
                vertex_set(vertex,
                           INPUT_TARGET_OUTLIVES,
                           costs(agent, target->summary->exit_seconds - vm->forecast->median_seconds, 16));
                vertex_set(vertex, INPUT_TARGET_RANK, (double) i / hosts->len);
                vertex_set(vertex,
                           INPUT_TARGET_USABLE,
                           squash(usable_room(&mix, target->free) - usable_room(&mix, left), 0.125));
        }
}
