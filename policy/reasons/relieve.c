/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The reason "relieve": when this host has been overloaded for a sustained time, moves the VM that gives the
 * most relief over its remaining life for its cost. */

#include <math.h>

#include "base/words.h"
#include "policy/fleet/forecast.h"
#include "policy/host/load.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/ops.h"
#include "policy/reasons/proposal.h"
#include "policy/reasons/score.h"
#include "policy/rules/affinity.h"

/* A second of overload counts as this much host time: starving guests is worse than keeping a host on. */
#define OVERLOAD_WEIGHT 4.0
/* The VM's part of what the host has too much of. */
static double share_of(const Overload *overload, const Vm *vm) {
        return overload->of_memory ? (double) vm->life.size.memory_bytes : vm->usage.cpus;
}

/* The coolest host is the best. */
static TargetScore score(Plan *plan, const Target *target, const GPtrArray *vms, const void *data) {
        const Profile *profile = profile_of(target->peer);

        if (profile->cpus == 0)
                return score_default(plan, target, vms, data);
        return score_with_fit(
                plan, target, vms, fmin(demand_peak(profile->demand) / (double) profile->cpus, FIT_MAX));
}

typedef struct Relief {
        const Agent *agent;
        const Overload *overload;
        const GPtrArray *vms;
} Relief;

/* The share of today's excess that moving the VMs still takes away at a later time, if they live.
 * Other VMs end, and an overload is taken to last about as long again as it has. */
static double relief_at(const void *data, double seconds) {
        const Relief *relief = data;
        const Overload *overload = relief->overload;
        const Agent *agent = relief->agent;
        double lasted = usec_to_seconds(load_overloaded_usec(agent)), excess = overload->excess, moved = 0;

        LIST_FOREACH(Vm, vm, agent->vms)
                if (g_ptr_array_find((GPtrArray *) relief->vms, vm, NULL))
                        moved += share_of(overload, vm);
                else if (share_of(overload, vm) >= overload->excess &&
                         lifetime_survival(agent, vm, agent->now_usec, usec_from_seconds(seconds)) < 0.5)
                        excess = 0;
        return fmin(moved, excess) / overload->excess * lasted / (lasted + seconds);
}

static Proposal best_proposal(const Agent *agent, const Overload *overload) {
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_RELIEVE);
        Error obstacle = { "No move would relieve it for long enough to pay." };
        Proposal best = { 0 };

        LIST_FOREACH(const Vm, vm, agent->vms) {
                _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);
                double cost = forecast_total_cost_seconds(agent, vms);
                double gain = OVERLOAD_WEIGHT *
                              gain_lasts_seconds(agent, vm, relief_at, &(Relief){ agent, overload, vms });
                TargetChoice choice;
                Error why;

                if (gain <= cost || (best.target && gain / cost <= best.gain_seconds / best.cost_seconds))
                        continue;
                if (plan_choose(plan, vms, score, NULL, &choice, &why) != REFUSAL_NONE) {
                        error_format(&obstacle, "Moving %s would pay. %s", vm->life.name, why.message);
                        continue;
                }
                proposal_done(&best);
                best = (Proposal){ TAKE_PTR(vms), choice.peer, gain, cost };
        }

        if (best.target)
                error_format(&obstacle,
                             "Moving %s to %s relieves it the most for its cost.",
                             ((const Vm *) best.vms->pdata[0])->life.name,
                             best.target->name);
        error_format(&best.why,
                     "%s has been overloaded for %s: %s. %s",
                     agent->name,
                     FORMAT_ROUGHLY(load_overloaded_usec(agent)),
                     overload->what.message,
                     obstacle.message);
        return best;
}

static void run(Agent *agent) {
        Overload overload = load_measure(agent);

        if (!load_is_overloaded(agent)) {
                if (overload.excess > 0)
                        (void) agent_reasons_due(agent,
                                                 agent->now_usec + 1 +
                                                         usec_sub(agent->settings->overload_after_usec,
                                                                  load_overloaded_usec(agent)));
                decision_put_in_force(agent, REASON_RELIEVE, NULL);
        } else if (proposal_is_due(agent, REASON_RELIEVE)) {
                _cleanup_proposal_ Proposal proposal = best_proposal(agent, &overload);

                proposal_decide(agent, REASON_RELIEVE, &proposal);
        }
}

const ReasonOps relieve_ops = { .run = run };
