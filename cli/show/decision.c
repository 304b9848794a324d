/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Prints decisions. */

#include "cli/show/decision.h"

#include <stdio.h>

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

const char *format_decision_cost(char buffer[static FORMAT_MAX], const Decision *decision) {
        return decision_unmovable_choice(decision) ? "blocked"
                                                   : format_seconds(buffer, decision->cost_seconds);
}

void print_remedy(const Decision *decision) {
        if (decision && !isempty(decision->remedy))
                print_item("To change", "%s", decision->remedy);
}

static void print_price(const ShownHost *host, const Choice *unmovable) {
        if (host->vm_count == 0)
                return;

        print_item("Price",
                   "%s to empty it, by moves or by waiting for VMs to end. The cheapest hosts close first.",
                   FORMAT_SECONDS(host->price_seconds));
        if (unmovable)
                print_item("",
                           "%s can't move, so that includes waiting for it to end, as far as larsd looks "
                           "ahead (Horizon=).",
                           strempty(unmovable->vm_name));
}

static void print_worth(const Decision *decision) {
        const Choice *unmovable = decision_unmovable_choice(decision);

        if (unmovable)
                print_item("Worth", "not weighed, since %s can't move", strempty(unmovable->vm_name));
        else if (decision->benefit_seconds == 0 && decision->verdict == VERDICT_STAY &&
                 !streq(decision->outcome, "closed"))
                print_item("Worth", "not weighed, since the host isn't to be emptied");
        else {
                print_item("Worth",
                           "emptying it now would save %s, at a cost of %s and a risk of %s",
                           FORMAT_SECONDS(decision->benefit_seconds),
                           FORMAT_SECONDS(decision->cost_seconds),
                           FORMAT_SECONDS(decision->risk_seconds));
                print_item("Probability", "%.0f%% that staying is best", 100 * decision->probability);
        }
}

static void print_decision(const Decision *decision) {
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
        print_item("Outcome", "%s", strempty(decision->outcome));
        print_worth(decision);
}

void print_figures(const ShownHost *host, const Decision *decision) {
        putchar('\n');
        print_item("Unit",
                   "host time, which is how long one host is kept on. Moving an average VM counts as %s of "
                   "it (MigrationCost=).",
                   FORMAT_DURATION(host->migration_cost_usec));
        print_decision(decision);
        print_price(host, decision_unmovable_choice(decision));
}

void print_reasons(const GPtrArray *decisions, const char *vm_id, const char *said, bool verbose) {
        LIST_FOREACH(const Decision, decision, decisions) {
                _cleanup_free_ char *label =
                        xasprintf("To %s", name_of(&reason_names, (int) decision->reason));
                bool plain = !verbose && !isempty(decision->summary);

                if (vm_id && !decision_choice_of(decision, vm_id))
                        continue;
                if (!plain)
                        print_item(label,
                                   "%s. %s",
                                   name_of(&verdict_names, (int) decision->verdict),
                                   strempty(decision->explanation));
                else if (!strstr(strempty(said), decision->summary))
                        print_item(label, "%s", decision->summary);
                if (verbose && decision->choices && decision->verdict == VERDICT_STAY &&
                    !decision_unmovable_choice(decision))
                        print_item("",
                                   "gain %s, cost %s of host time",
                                   FORMAT_SECONDS(decision->benefit_seconds),
                                   FORMAT_SECONDS(decision->cost_seconds));
        }
}
