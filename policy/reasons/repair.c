/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The reason "repair": mends a broken rule by a move. A hard rule is worth any cost. A soft one is worth a
 * move if the VM will live long enough for it to pay. It also watches SpareHosts=, which no move mends. */

#include "policy/reasons/repair.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/forecast.h"
#include "policy/fleet/spare-hosts.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/ops.h"
#include "policy/reasons/proposal.h"
#include "policy/reasons/score.h"
#include "policy/rules/rules.h"

/* A second in which a soft rule is broken counts as this much host time, up to the horizon. */
#define SOFT_RULE_WEIGHT 0.25

/* Of a group that is split, the smaller part moves. The larger does if that hasn't happened in this many
 * paces. */
#define LARGER_PART_PACES 32

typedef struct RepairState {
        usec_t split_usec; /* since when a group has been split over hosts, or 0 */
        SpareHostsWatch spares;
} RepairState;

static RepairState *state_of(const Agent *agent) {
        return agent->reason_states[REASON_REPAIR];
}

static bool is_smaller_part(const Agent *agent, const char *group) {
        uint32_t here = 0;

        LIST_FOREACH(const Vm, vm, agent->vms)
                here += affinity_find(vm->settings->affinity, group, false) != NULL;
        LIST_FOREACH(const Peer, peer, agent->peers) {
                const AffinityRule *rule = affinity_find(profile_of(peer)->affinity, group, false);

                if (rule &&
                    (rule->count > here ||
                     (rule->count == here && strcmp(agent_own_name(agent, peer->name), agent->name) < 0)))
                        return true;
        }
        return false;
}

static bool has_turn(const Agent *agent, const Violation *violation) {
        return !violation->split_group || is_smaller_part(agent, violation->split_group) ||
               agent->now_usec >= state_of(agent)->split_usec + LARGER_PART_PACES * agent->pace_usec;
}

static Proposal
proposal_for(const Agent *agent, Plan *plan, const Vm *vm, const Violation *violation, const Error *what) {
        Proposal proposal = { .vms = affinity_group_of(agent, vm, !violation->hard) };
        TargetChoice choice;
        Error obstacle = { "The others of its group are to join it here." };

        proposal.cost_seconds = forecast_total_cost_seconds(agent, proposal.vms);
        proposal.gain_seconds =
                gain_lasts_seconds(agent, vm, NULL, NULL) * (violation->hard ? 1 : SOFT_RULE_WEIGHT);

        bool possible =
                has_turn(agent, violation) &&
                plan_choose(plan, proposal.vms, score_default, NULL, &choice, &obstacle) == REFUSAL_NONE &&
                (violation->hard || plan_check_soft_rules(plan, vm, choice.peer, &obstacle) == REFUSAL_NONE);
        if (!possible)
                error_format(
                        &proposal.why, "%s %s stays: %s", what->message, vm->life.name, obstacle.message);
        else if (!violation->hard && proposal.gain_seconds <= proposal.cost_seconds)
                error_format(&proposal.why,
                             "%s %s will probably end too soon for a move to pay.",
                             what->message,
                             vm->life.name);
        else {
                proposal.target = choice.peer;
                error_format(&proposal.why,
                             "%s Moving %s to %s repairs that.",
                             what->message,
                             vm->life.name,
                             proposal.target->name);
        }
        return proposal;
}

/* Prefers a move that can be made, then one for a hard rule, then the cheapest. */
static bool is_better(const Proposal *proposal, bool hard, const Proposal *best, bool best_hard) {
        if (!best->vms || !proposal->target != !best->target)
                return !best->vms || proposal->target;
        return hard != best_hard ? hard : proposal->cost_seconds < best->cost_seconds;
}

static bool note_violations(Agent *agent) {
        RepairState *state = state_of(agent);
        bool broken = false, split = false;

        LIST_FOREACH(const Vm, vm, agent->vms) {
                Violation violation = rules_violation(agent, vm, NULL);

                broken |= violation.broken;
                split |= violation.split_group != NULL;
        }
        if (!split || state->split_usec == 0)
                state->split_usec = split ? agent->now_usec : 0;
        return broken;
}

static void run(Agent *agent) {
        if (!note_violations(agent)) {
                decision_put_in_force(agent, REASON_REPAIR, NULL);
                return;
        }

        /* Moves under way break affinity rules for a moment, or mend them. */
        if (agent->n_bookings > 0 || !proposal_is_due(agent, REASON_REPAIR))
                return;

        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_REPAIR);
        _cleanup_proposal_ Proposal best = { 0 };
        bool best_hard = false;
        LIST_FOREACH(const Vm, vm, agent->vms) {
                Error what;
                Violation violation = rules_violation(agent, vm, &what);
                if (!violation.broken)
                        continue;

                _cleanup_proposal_ Proposal proposal = proposal_for(agent, plan, vm, &violation, &what);
                if (is_better(&proposal, violation.hard, &best, best_hard)) {
                        proposal_done(&best);
                        best = proposal;
                        best_hard = violation.hard;
                        proposal.vms = NULL;
                }
        }
        proposal_decide(agent, REASON_REPAIR, &best);
}

bool repair_lacks_spare_hosts(const Agent *agent, Error *what) {
        const Error *lack = &state_of(agent)->spares.lack;

        return !isempty(lack->message) && error_set(what, true, "%s", lack->message);
}

static void on_notice(Agent *agent, const Notice *notice) {
        spare_hosts_on_notice(&state_of(agent)->spares, notice);
}

static usec_t watch_spares(Agent *agent) {
        return spare_hosts_poll(agent, &state_of(agent)->spares);
}

static void *state_new(_unused_ Agent *agent) {
        return new0(RepairState, 1);
}

const ReasonOps repair_ops = {
        .state_new = state_new, .state_free = free, .on_notice = on_notice, .run = run, .poll = watch_spares
};
