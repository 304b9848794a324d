/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The reason "balance": under Goal=balance, moves a VM from a fuller host to an emptier one, if the level
 * load that it buys over its remaining life beats its cost. A host's load is the larger of its shares of
 * memory and of CPUs. */

#include <math.h>

#include "policy/fleet/forecast.h"
#include "policy/host/load.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/ops.h"
#include "policy/reasons/proposal.h"
#include "policy/rules/affinity.h"

/* Both hosts must end up this far below where the source was, so a move can never be worth undoing. */
#define GAIN_MIN 0.05

static double load_of(Resources used, Resources room, double cpus_used, uint64_t cpus) {
        return fmax((double) used.memory_bytes / (double) MAX(room.memory_bytes, 1),
                    cpus_used / (double) MAX(cpus, 1));
}

/* How much the sum of the squares of the two loads falls, which is the gain in host time a second. */
static double
levelling(const Agent *agent, const Target *target, Resources size, double cpus, double own_cpus) {
        const Profile *profile = profile_of(target->peer);
        Resources room = target->summary->room, used = resources_sub(room, target->free);
        uint64_t its_cpus = profile->cpus > 0 ? profile->cpus : room.vcpus;

        double here = load_of(agent->used, agent->room, own_cpus, agent->host.cpus);
        double there = load_of(used, room, profile->demand.cpus, its_cpus);
        double here_after =
                load_of(resources_sub(agent->used, size), agent->room, own_cpus - cpus, agent->host.cpus);
        double there_after = load_of(resources_add(used, size), room, profile->demand.cpus + cpus, its_cpus);

        if (there_after > here - GAIN_MIN || here_after >= here)
                return 0;
        return here * here + there * there - here_after * here_after - there_after * there_after;
}

/* The scorer's data is this host's demand for CPUs. */
static TargetScore score(Plan *plan, const Target *target, const GPtrArray *vms, const void *data) {
        double gain =
                levelling(plan->agent, target, vms_size(vms), vms_demand(vms).cpus, *(const double *) data);

        return (TargetScore){ { gain > 0 ? -gain : INFINITY } };
}

static void consider(Plan *plan, const Vm *vm, double own_cpus, Proposal *best) {
        const Agent *agent = plan->agent;
        g_autoptr(GPtrArray) vms = affinity_group_of(agent, vm, true);
        TargetChoice choice;

        if (plan_choose(plan, vms, score, &own_cpus, &choice, NULL) != REFUSAL_NONE)
                return;

        double cost = forecast_total_cost_seconds(agent, vms);
        double gain = gain_lasts_seconds(agent, vm, NULL, NULL) * levelling(agent,
                                                                            plan_target(plan, choice.peer),
                                                                            vms_size(vms),
                                                                            vms_demand(vms).cpus,
                                                                            own_cpus);
        if (gain - cost <= best->gain_seconds - best->cost_seconds)
                return;

        proposal_done(best);
        *best = (Proposal){ g_ptr_array_ref(vms), choice.peer, gain, cost };
        error_format(&best->why, "Moving %s to %s levels their load.", vm->life.name, choice.peer->name);
}

static void run(Agent *agent) {
        if (agent->settings->goal != GOAL_BALANCE || agent->vms->len == 0) {
                decision_put_in_force(agent, REASON_BALANCE, NULL);
                return;
        }
        if (agent->n_bookings > 0 || !proposal_is_due(agent, REASON_BALANCE))
                return;

        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_BALANCE);
        _cleanup_proposal_ Proposal best = {
                .why = { "No move would level the load enough to pay for itself." }
        };
        double own_cpus = load_demand(agent, NULL).cpus;

        LIST_FOREACH(const Vm, vm, agent->vms)
                consider(plan, vm, own_cpus, &best);
        proposal_decide(agent, REASON_BALANCE, &best);
}

const ReasonOps balance_ops = { .run = run };
