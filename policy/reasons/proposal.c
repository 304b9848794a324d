/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Turns a reason's best proposal into a decision, and into moves. */

#include "policy/reasons/proposal.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/forecast.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/move/mover.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/phrases.h"
#include "policy/rules/estimate.h"
#include "policy/rules/limits.h"

/* A gain counts for a day at most, since load and rules change. */
#define HORIZON_SECONDS 86400.0
/* Survival is integrated over this many doubling steps, down from the horizon. */
#define LASTING_STEPS 14

/* Peers' summaries don't wake the reasons, so a reason looks again after this long. */
#define RECONSIDER_PACES 8
#define RECONSIDER_MAX_USEC (30 * USEC_PER_SEC)

double gain_lasts_seconds(const Agent *agent,
                          const Vm *vm,
                          double (*weight)(const void *data, double seconds),
                          const void *data) {
        double sum = 0;

        for (int step = 0; step < LASTING_STEPS; step++) {
                double to = ldexp(HORIZON_SECONDS, -step), from = step == LASTING_STEPS - 1 ? 0 : to / 2;
                double middle = (from + to) / 2;

                sum += (to - from) * (weight ? weight(data, middle) : 1) *
                       lifetime_survival(agent, vm, agent->now_usec, usec_from_seconds(middle));
        }
        return sum;
}

uint64_t propose_moves(Agent *agent,
                       Reason reason,
                       uint64_t decision_id,
                       const GPtrArray *vms,
                       const TargetChoice *target) {
        _cleanup_free_ PlannedMove *moves = new0(PlannedMove, vms->len);

        /* VMs that are kept together get no alternates, since each could be won by another host. */
        LIST_FOREACH(Vm, vm, vms)
                moves[vm_index] =
                        (PlannedMove){ vm, vms->len == 1 ? *target : (TargetChoice){ target->peer } };

        mover_propose(agent, reason, decision_id, moves, vms->len);
        return ((const Vm *) vms->pdata[0])->move->id;
}

void proposal_done(Proposal *proposal) {
        list_clear(&proposal->vms);
}

bool proposal_is_due(Agent *agent, Reason reason) {
        return mover_outgoing(agent) == 0 && decision_is_due(agent, reason);
}

char *proposal_explain(const Proposal *proposal) {
        if (!proposal->target)
                return xstrdup(proposal->why.message);
        return xasprintf("%s That is worth %s of host time, for a cost of %s.",
                         proposal->why.message,
                         FORMAT_DURATION(usec_from_seconds(proposal->gain_seconds)),
                         FORMAT_DURATION(usec_from_seconds(proposal->cost_seconds)));
}

static char *summary_of(const Agent *agent, const Proposal *proposal) {
        _cleanup_free_ char *delay = phrase_delay(agent, agent->now_usec);

        if (proposal->target && agent->settings->mode != MODE_ACT)
                return xasprintf("%s %s", proposal->why.message, PHRASE_ONLY_ADVISES);
        if (proposal->target && delay)
                return xasprintf("%s It has to wait, since %s.", proposal->why.message, delay);
        return xstrdup(proposal->why.message);
}

static void add_choice(const Agent *agent, Decision *decision, const Vm *vm, const Peer *target) {
        Error why;
        bool blocked =
                !target && vm->forecast->refusal != REFUSAL_NONE &&
                estimate_cheapest(agent, vm, NULL, decision->reason, &(Estimate){ 0 }, &why) != REFUSAL_NONE;

        decision_add_choice(decision,
                            vm->life.vm_id,
                            vm->life.name,
                            target ? target->name : NULL,
                            blocked ? 0 : forecast_cost_seconds(agent, vm),
                            blocked ? why.message : NULL);
}

static Decision *decision_of(const Agent *agent, Reason reason, const Proposal *proposal) {
        _cleanup_free_ char *figures = proposal_explain(proposal), *summary = summary_of(agent, proposal);
        _cleanup_free_ char *explanation = NULL;
        Error obstacle;
        DecisionDraft draft = {
                .reason = reason,
                .trigger = TRIGGER_VM_CHANGED,
                .outcome = "stayed",
                .benefit_seconds = proposal->gain_seconds,
                .cost_seconds = proposal->cost_seconds,
                .probability = proposal->target ? 0 : 1,
                .summary = summary,
        };

        if (!proposal->target)
                draft.verdict = VERDICT_STAY;
        else if (limits_check_host(agent, &obstacle) != REFUSAL_NONE ||
                 limits_next_start(agent, &obstacle) > agent->now_usec) {
                draft.verdict = VERDICT_WAIT;
                explanation = xasprintf("%s %s", figures, obstacle.message);
        } else {
                draft.verdict = VERDICT_MOVE;
                draft.outcome = decision_outcome_of_moving(agent);
                explanation = xasprintf("%s%s", figures, decision_note_on_mode(agent));
        }
        draft.explanation = explanation ? explanation : figures;

        Decision *decision = decision_new(agent, &draft);
        LIST_FOREACH(const Vm, vm, proposal->vms)
                add_choice(agent, decision, vm, proposal->target);
        return decision;
}

void proposal_decide(Agent *agent, Reason reason, const Proposal *proposal) {
        _cleanup_record_ Decision *decision = decision_of(agent, reason, proposal);
        const Decision *old = decision_in_force(agent, reason);
        bool moves =
                proposal->target && decision->verdict == VERDICT_MOVE && agent->settings->mode == MODE_ACT;

        if (moves || !old || old->verdict != decision->verdict)
                decision_record(agent, decision);
        else
                decision->id = old->id;
        decision_put_in_force(agent, reason, decision);

        if (moves)
                (void) propose_moves(
                        agent, reason, decision->id, proposal->vms, &(TargetChoice){ proposal->target });

        usec_t next_usec = agent->now_usec + MIN(RECONSIDER_MAX_USEC, RECONSIDER_PACES * agent->pace_usec);
        decision_postpone(agent, reason, next_usec);
        (void) agent_reasons_due(agent, next_usec);
}
