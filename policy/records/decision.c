/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a Decision is stored and shown. */

#include "policy/records/decision.h"

DEFINE_OPEN_NAMES(trigger_names,
                  [TRIGGER_TIME] = "time",
                  [TRIGGER_START] = "start",
                  [TRIGGER_VM_CAME] = "vm-came",
                  [TRIGGER_VM_WENT] = "vm-went",
                  [TRIGGER_VM_CHANGED] = "vm-changed",
                  [TRIGGER_PREDICTION] = "prediction",
                  [TRIGGER_FLEET] = "fleet",
                  [TRIGGER_SETTINGS] = "settings",
                  [TRIGGER_MOVE_STARTING] = "move-starting",
                  [TRIGGER_MOVE_ENDED] = "move-ended");

DEFINE_OPEN_NAMES(verdict_names, [VERDICT_STAY] = "stay", [VERDICT_WAIT] = "wait", [VERDICT_MOVE] = "move");

DEFINE_SCHEMA(choice_schema,
              Choice,
              STRING_FIELD("VMId", Choice, vm_id),
              STRING_FIELD("VMName", Choice, vm_name),
              STRING_FIELD("Target", Choice, target),
              DOUBLE_FIELD("CostSeconds", Choice, cost_seconds),
              STRING_FIELD("Blocker", Choice, blocker),
              STRING_FIELD("ShadowTarget", Choice, shadow_target));

DEFINE_SCHEMA(decision_schema,
              Decision,
              U64_FIELD("Id", Decision, id),
              TIME_FIELD("TimeUSec", Decision, time_usec),
              ENUM_FIELD("Reason", Decision, reason, reason_names),
              ENUM_FIELD("Trigger", Decision, trigger, trigger_names),
              STRING_FIELD("TriggerDetail", Decision, trigger_detail),
              ENUM_FIELD("Verdict", Decision, verdict, verdict_names),
              STRING_FIELD("Explanation", Decision, explanation),
              STRING_FIELD("Remedy", Decision, remedy),
              DOUBLE_FIELD("BenefitSeconds", Decision, benefit_seconds),
              DOUBLE_FIELD("PromiseSeconds", Decision, promise_seconds),
              DOUBLE_FIELD("CostSeconds", Decision, cost_seconds),
              DOUBLE_FIELD("RiskSeconds", Decision, risk_seconds),
              DOUBLE_FIELD("Probability", Decision, probability),
              LIST_FIELD("Choices", Decision, choices, choice_schema),
              STRING_FIELD("Outcome", Decision, outcome),
              ENUM_FIELD("Policy", Decision, policy, decision_policy_names),
              STRING_FIELD("ModelVerdict", Decision, model_verdict),
              STRING_FIELD("ModelDetail", Decision, model_detail),
              STRING_FIELD("Summary", Decision, summary));

const Choice *decision_choice_of(const Decision *decision, const char *vm_id) {
        if (!decision)
                return NULL;

        LIST_FOREACH(const Choice, choice, decision->choices)
                if (streq(choice->vm_id, vm_id))
                        return choice;
        return NULL;
}

bool decision_move_is_pending(const Decision *decision) {
        return decision->verdict == VERDICT_WAIT || streq(decision->outcome, "advised");
}

/* Every move costs something, so a choice has no cost only if its VM can't move. A drain leaves such a VM
 * out of its cost. */
const Choice *decision_unmovable_choice(const Decision *decision) {
        if (!decision || decision->reason == REASON_DRAIN)
                return NULL;

        LIST_FOREACH(const Choice, choice, decision->choices)
                if (choice->cost_seconds <= 0)
                        return choice;
        return NULL;
}
