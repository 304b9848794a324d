/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Says what keeps a VM from a peer, for "larsctl why VM HOST". */

#include "policy/reasons/why.h"

#include "policy/fleet/targets.h"
#include "policy/rules/affinity.h"

TargetExplanation why_target(const Agent *agent, const Vm *vm, const Peer *peer) {
        /* Under the other goals, automatic moves have the same eligible hosts as a repair. */
        Reason unasked = agent->settings->goal == GOAL_CONSOLIDATE ? REASON_CONSOLIDATE : REASON_REPAIR;
        _cleanup_plan_ Plan *strictest = plan_new_without(agent, REASON_CONSOLIDATE, vm->move);
        _cleanup_plan_ Plan *by_hand = plan_new_without(agent, REASON_OPERATOR, vm->move);
        _cleanup_plan_ Plan *by_itself = plan_new_without(agent, unasked, vm->move);
        _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);
        TargetExplanation result = { 0 };

        result.refusal = plan_assess(strictest, vms, peer, &result.detail);
        if (result.refusal == REFUSAL_NONE)
                result.refusal = plan_check_host(by_hand, peer, vms_size(vms), &result.detail);
        if (result.refusal != REFUSAL_NONE)
                return result;

        (void) plan_assess_vm(strictest, vm, peer, &result.estimate, NULL);
        if (plan_check_host(by_itself, peer, vms_size(vms), &result.detail) == REFUSAL_NONE)
                result.detail.message[0] = 0;
        return result;
}
