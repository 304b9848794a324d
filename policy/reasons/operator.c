/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Moves that the operator asks for by name. */

#include "policy/reasons/operator.h"

#include <errno.h>

#include "policy/host/backoff.h"
#include "policy/move/mover.h"
#include "policy/reasons/ops.h"
#include "policy/reasons/proposal.h"
#include "policy/reasons/score.h"
#include "policy/rules/affinity.h"

/* It does nothing by itself. */
const ReasonOps operator_ops = { 0 };

static Refusal choose(const Agent *agent, const GPtrArray *vms, Peer *wish, Peer **ret, Error *why) {
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_OPERATOR);
        TargetChoice choice = { wish };

        /* A target that is named judges its own room, since its summary may be old. */
        Refusal refusal = wish ? plan_assess(plan, vms, wish, why)
                               : plan_choose(plan, vms, score_default, NULL, &choice, why);
        *ret = choice.peer;
        return refusal;
}

int operator_move(Agent *agent, Vm *vm, Peer *target, Answer *answer) {
        _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);
        Peer *chosen;

        /* Earlier refusals help to pick a target and a mechanism, but don't overrule the operator. */
        if (choose(agent, vms, target, &chosen, NULL) != REFUSAL_NONE) {
                LIST_FOREACH(Vm, member, vms) {
                        backoff_forget(member, target ? target->name : NULL);
                        member->dirty_bytes_per_sec = 0;
                }
                if (choose(agent, vms, target, &chosen, &answer->error) != REFUSAL_NONE)
                        return -EPERM;
        }

        answer->move_id = propose_moves(agent, REASON_OPERATOR, 0, vms, &(TargetChoice){ chosen });
        return 0;
}

int operator_trial(Agent *agent, Vm *vm, const Peer *target, Answer *answer) {
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_OPERATOR);
        _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);
        TargetChoice best;
        Estimate estimate;

        if (!target && plan_choose(plan, vms, score_default, NULL, &best, NULL) == REFUSAL_NONE)
                target = best.peer;
        if (!target)
                return error_set(&answer->error,
                                 -ENOENT,
                                 "No other host could take %s; name one to learn why.",
                                 vm->life.name);

        if (plan_assess(plan, vms, target, NULL) != REFUSAL_NONE)
                LIST_FOREACH(Vm, member, vms)
                        backoff_forget(member, target->name);
        if (plan_assess(plan, vms, target, &answer->error) != REFUSAL_NONE ||
            plan_assess_vm(plan, vm, target, &estimate, &answer->error) != REFUSAL_NONE)
                return -EPERM;

        answer->move_id = mover_begin_trial(agent, vm, target, REASON_OPERATOR, &estimate);
        return 0;
}
