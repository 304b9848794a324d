/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Prints decisions. */

#include "cli/show/decision.h"

#include "base/alloc.h"
#include "cli/print/format.h"
#include "cli/print/text.h"

DEFINE_NAMES(trigger_phrases,
             [TRIGGER_TIME] = "time passed",
             [TRIGGER_START] = "the agent started",
             [TRIGGER_VM_CAME] = "a VM came",
             [TRIGGER_VM_WENT] = "a VM went",
             [TRIGGER_VM_CHANGED] = "a VM changed",
             [TRIGGER_PREDICTION] = "a prediction changed",
             [TRIGGER_FLEET] = "the fleet changed",
             [TRIGGER_SETTINGS] = "the settings changed",
             [TRIGGER_MOVE_STARTING] = "a move was about to start",
             [TRIGGER_MOVE_ENDED] = "a move ended");

void print_decision(const Decision *decision) {
        if (!decision) {
                print_item("Decision", "none yet");
                return;
        }

        bool detailed = !isempty(decision->trigger_detail);
        print_item("Decision",
                   "%s. %s",
                   name_of(&verdict_names, (int) decision->verdict),
                   strempty(decision->explanation));
        if (!isempty(decision->model_detail))
                print_item("Model", "%s", decision->model_detail);
        print_item("Trigger",
                   "%s%s%s%s, at %s",
                   name_of(&trigger_phrases, (int) decision->trigger),
                   detailed ? " (" : "",
                   strempty(decision->trigger_detail),
                   detailed ? ")" : "",
                   FORMAT_TIMESTAMP(decision->time_usec));
        print_item("Worth",
                   "benefit %s, cost %s, risk %s of host time",
                   FORMAT_SECONDS(decision->benefit_seconds),
                   FORMAT_SECONDS(decision->cost_seconds),
                   FORMAT_SECONDS(decision->risk_seconds));
        print_item("Probability", "%.0f%% that the placement is still optimal", 100 * decision->probability);
        print_item("Outcome", "%s", strempty(decision->outcome));
        if (!isempty(decision->remedy))
                print_item("To change", "%s", decision->remedy);
}

static bool concerns(const Decision *decision, const char *vm_id) {
        LIST_FOREACH(const Choice, choice, decision->choices)
                if (streq(choice->vm_id, vm_id))
                        return true;
        return !vm_id;
}

void print_reasons(const GPtrArray *decisions, const char *vm_id) {
        LIST_FOREACH(const Decision, decision, decisions) {
                _cleanup_free_ char *label =
                        xasprintf("To %s", name_of(&reason_names, (int) decision->reason));

                if (!concerns(decision, vm_id))
                        continue;
                print_item(label,
                           "%s. %s",
                           name_of(&verdict_names, (int) decision->verdict),
                           strempty(decision->explanation));
                if (decision->choices)
                        print_item("",
                                   "gain %s, cost %s of host time",
                                   FORMAT_SECONDS(decision->benefit_seconds),
                                   FORMAT_SECONDS(decision->cost_seconds));
        }
}
