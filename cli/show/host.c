/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "cli/show/host.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "cli/print/text.h"
#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"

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

static const char *meaning(const char *keyword) {
        static const char *const meanings[][2] = {
                { "advise", " (it decides, and moves nothing by itself)" },
                { "act", " (it moves VMs when that pays)" },
                { "open", " (it takes new VMs)" },
                { "closed", " (it asks for no new VMs, so that it can empty)" },
                { "maintenance", " (it takes no VMs until \"larsctl undrain\")" },
                { "unknown", " (libvirt doesn't answer)" },
        };

        for (size_t i = 0; i < ELEMENTSOF(meanings); i++)
                if (streq(keyword, meanings[i][0]))
                        return meanings[i][1];
        return "";
}

void print_host_obstacles(const ShownHost *host) {
        if (host->fuse_blown) {
                print_alert("Fuse", "blown by failed moves. The last: %s", strempty(host->last_failure));
                print_item("", "Remove the cause, then run \"larsctl resume\".");
        } else if (host->paused)
                print_alert("Paused", "no move starts until \"larsctl resume\"");
        LIST_FOREACH(const ShownProblem, lack, host->lacks)
                print_alert("Lacks", "%s", strempty(lack->message));
}

void print_duplicates(const ShownHost *host, const char *vm_id) {
        LIST_FOREACH(const Duplicate, duplicate, host->duplicates)
                if (!vm_id || streq(duplicate->vm_id, vm_id))
                        print_alert("Duplicate", "%s", strempty(duplicate->detail));
}

static void print_host_warnings(const ShownHost *host) {
        if (host->overloaded)
                print_alert("Overloaded", "it takes no VMs, and moves one away if that pays");
        if (!isempty(host->lack_of_spares))
                print_alert("No spare", "%s", host->lack_of_spares);
        LIST_FOREACH(const ShownVmNote, breach, host->breaches)
                print_alert("Broken rule", "%s", strempty(breach->detail));
        LIST_FOREACH(const ShownVmNote, suspension, host->suspended)
                print_alert(
                        "Suspended", "%s. %s", strempty(suspension->vm_name), strempty(suspension->detail));
}

void print_host(const ShownHost *host) {
        print_item("Host", "%s", strempty(host->name));
        print_item("Mode", "%s%s", strempty(host->mode), meaning(host->mode));
        bool only_advised = streq(host->state, "closed") && streq(host->mode, "advise");
        print_item("State",
                   "%s%s",
                   strempty(host->state),
                   only_advised ? " (on paper only)" : meaning(host->state));
        print_item("VMs",
                   "%u, with %" PRIu64 " of %" PRIu64 " vCPUs and %s of %s",
                   host->vm_count,
                   host->used_vcpus,
                   host->vcpus,
                   FORMAT_SIZE(host->used_memory_bytes),
                   FORMAT_SIZE(host->memory_bytes));
        if (host->booked_vcpus > 0)
                print_item("Booked",
                           "%" PRIu64 " of those vCPUs and %s, for VMs on their way here",
                           host->booked_vcpus,
                           FORMAT_SIZE(host->booked_memory_bytes));
        if (host->vm_count > 0)
                print_item("Price", "%s of host time to empty it", FORMAT_SECONDS(host->price_seconds));
        print_duplicates(host, NULL);
        print_host_obstacles(host);
        print_host_warnings(host);
}

void print_vm_rules(const ShownVm *vm) {
        g_autoptr(GString) rules = g_string_new(NULL);

        LIST_FOREACH(const ShownRule, rule, vm->rules)
                g_string_append_printf(rules,
                                       "%s%s=%s",
                                       rules->len > 0 ? ", " : "",
                                       strempty(rule->key),
                                       strempty(rule->value));
        if (rules->len > 0)
                print_item("Rules", "%s", rules->str);
        if (!isempty(vm->broken_rule))
                print_alert("Broken rule", "%s", vm->broken_rule);

        LIST_FOREACH(const Cost, cost, vm->costs) {
                bool expires = cost->expires_usec != USEC_INFINITY;

                print_item(cost_index == 0 ? "Costs" : "",
                           "%s, %s%s%s",
                           strempty(cost->name),
                           cost->amount_usec == COST_HOLD ? "which keeps it here"
                                                          : FORMAT_DURATION(cost->amount_usec),
                           expires ? ", until " : "",
                           expires ? FORMAT_TIMESTAMP(cost->expires_usec) : "");
        }
        if (vm->charge_seconds > 0)
                print_item("Charge",
                           "%s of host time on top of a move, for its costs and priority",
                           FORMAT_SECONDS(vm->charge_seconds));
        if (vm->disturbances > 0)
                print_item("Disturbed",
                           "%" PRIu32 " time%s",
                           vm->disturbances,
                           vm->disturbances == 1 ? "" : "s");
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

char *describe_vcpus(const ShownHost *host) {
        return xasprintf("%" PRIu64 "/%" PRIu64, host->used_vcpus, host->vcpus);
}

char *describe_memory(const ShownHost *host) {
        return xasprintf("%s/%s", FORMAT_SIZE(host->used_memory_bytes), FORMAT_SIZE(host->memory_bytes));
}

char *describe_move(const ShownMove *move) {
        GString *text = g_string_new(NULL);
        bool done = streq(move->state, name_of(&move_state_names, MOVE_DONE));

        g_string_printf(text,
                        "%s %s (%s%s%s): %s",
                        move->incoming ? "From" : "To",
                        strempty(move->peer),
                        move->trial ? "trial" : strempty(move->reason),
                        isempty(move->mechanism) ? "" : ", ",
                        strempty(move->mechanism),
                        strempty(done ? move->outcome : move->state));
        if (move->duration_usec > 0 && done)
                g_string_append_printf(text, " after %s", FORMAT_DURATION(move->duration_usec));
        if (move->downtime_usec > 0)
                g_string_append_printf(text, ", with %s of downtime", FORMAT_DURATION(move->downtime_usec));
        g_string_append_printf(text, ".%s%s", isempty(move->detail) ? "" : " ", strempty(move->detail));
        return g_string_free(text, false);
}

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

void print_moves(const GPtrArray *moves) {
        if (list_length(moves) == 0)
                return;

        Listing *listing = listing_new("MOVE",
                                       "BEGUN",
                                       "VM",
                                       "WAY",
                                       "MECHANISM",
                                       "REASON",
                                       "*RESULT",
                                       ">TOOK",
                                       ">DOWNTIME",
                                       "DETAIL",
                                       NULL);
        LIST_FOREACH(const ShownMove, move, moves) {
                _cleanup_free_ char *way =
                        xasprintf("%s %s", move->incoming ? "from" : "to", strempty(move->peer));
                bool done = streq(move->state, name_of(&move_state_names, MOVE_DONE));
                const char *result = done ? move->outcome : move->state;

                listing_add(listing,
                            move->id,
                            FORMAT_TIMESTAMP(move->created_usec),
                            move->vm_name,
                            way,
                            move->mechanism,
                            move->trial ? "trial" : move->reason,
                            move->unsettled ? "unsettled" : result,
                            move->duration_usec > 0 ? FORMAT_DURATION(move->duration_usec) : "",
                            move->downtime_usec > 0 ? FORMAT_DURATION(move->downtime_usec) : "",
                            move->detail);
        }
        listing_print(listing);
}

void print_unsettled(const ShownMove *move, const char *host) {
        print_line("The move of %s %s %s is unsettled. %s",
                   strempty(move->vm_name),
                   move->incoming ? "from" : "to",
                   strempty(move->peer),
                   strempty(move->detail));
        print_line("If it doesn't settle, find out whether %s runs the VM. Then, on %s:",
                   strempty(move->peer),
                   host);
        print_line("  larsctl resolve %s keep    # it doesn't, and won't: %s keeps the VM", move->id, host);
        print_line("  larsctl resolve %s drop    # it does: %s gives up its copy", move->id, host);
}
