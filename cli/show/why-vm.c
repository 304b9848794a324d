/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Prints why a VM moves or stays, and why it does or doesn't go to a certain host. */

#include <stdio.h>

#include "base/alloc.h"
#include "base/words.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/show/attention.h"
#include "cli/show/decision.h"
#include "cli/show/host.h"
#include "cli/show/job.h"
#include "cli/show/move.h"
#include "cli/show/prediction.h"
#include "cli/show/survival.h"
#include "cli/show/why.h"
#include "policy/explain/refusal-remedy.h"
#include "policy/host/annotations.h"
#include "policy/rules/remedy.h"

/* A target that isn't refused may still have a detail. That says why larsd wouldn't choose it by itself,
 * though the operator may. */
static bool is_refused(const ShownTarget *target) {
        return !streq(target->refusal, name_of(&refusal_names, REFUSAL_NONE));
}

static bool is_refused_everywhere(const WhyFacts *facts) {
        LIST_FOREACH(const ShownTarget, target, facts->targets)
                if (!is_refused(target))
                        return false;
        return list_length(facts->targets) > 0;
}

static char *describe_transfer(const ShownTarget *target) {
        _cleanup_free_ char *estimate =
                describe_estimate(target->mechanism, target->duration_usec, target->downtime_usec);

        return xasprintf("A %s move would take %s.", strempty(target->mechanism), estimate);
}

static void print_targets(const WhyFacts *facts) {
        Listing *listing = listing_new("PEER", "OBSTACLE", "DETAIL", NULL);

        LIST_FOREACH(const ShownTarget, target, facts->targets) {
                _cleanup_free_ char *transfer = describe_transfer(target);

                if (is_refused(target))
                        listing_add(listing, target->peer, target->refusal, target->detail);
                else if (!isempty(target->detail))
                        listing_add(listing, target->peer, "not-taking", target->detail);
                else
                        listing_add(listing, target->peer, "none known", transfer);
        }
        listing_print(listing);
}

/* Prints the VM's rules, its costs, and how often it has been disturbed. */
static void print_vm_rules(const ShownVm *vm, bool verbose) {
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
        if (verbose && vm->charge_seconds > 0)
                print_item("Charge",
                           "%s of host time on top of a move, for its costs and priority",
                           FORMAT_SECONDS(vm->charge_seconds));
        if (vm->disturbances > 0)
                print_item("Disturbed",
                           "%s, by a move or a suspension",
                           FORMAT_QUANTITY(vm->disturbances, "time"));
}

/* An earlier release has no summary of a VM, so its host's decision has to do. */
static void print_summary(const WhyFacts *facts) {
        const ShownVm *vm = facts->vms->pdata[0];

        if (isempty(vm->summary))
                print_host_summary(facts->host->shown, list_first(facts->decision));
        else
                print_paragraph("%s", vm->summary);
}

/* Prints what needs a person about this VM, and what keeps its host from moving any. The VM's rules and
 * settings are among its facts. */
static void print_vm_attention(const WhyFacts *facts) {
        const ShownVm *vm = facts->vms->pdata[0];
        _cleanup_list_ GPtrArray *items = NULL;

        LIST_FOREACH(const ShownAttention, item, facts->attention)
                if (streq(item->vm_id, vm->id)
                            ? !text_has_word("broken-rule vm-settings", strempty(item->kind))
                            : text_has_word("fuse paused lack no-peers", strempty(item->kind)))
                        list_append(&items, record_ref(item));
        print_attention(items, SIZE_MAX);
}

static void print_vm(const WhyFacts *facts, bool verbose) {
        const ShownVm *vm = facts->vms->pdata[0];

        print_item("VM",
                   "%s on %s, of the group %s, with %s and %s",
                   strempty(vm->name),
                   facts->host->name,
                   strempty(vm->group),
                   FORMAT_QUANTITY(vm->vcpus, "vCPU"),
                   FORMAT_SIZE(vm->memory_bytes));
        print_item(
                "Age", "%s", vm->age_known ? FORMAT_DURATION(vm->age_usec) : "unknown, so it counts as old");
        print_prediction(vm);
        if (!isempty(vm->settings_error) && !strstr(strempty(vm->summary), vm->settings_error))
                print_alert("Settings", "%s", vm->settings_error);
        print_vm_rules(vm, verbose);
}

/* Prints what its host's drain and decisions mean for it, and its last move. */
static void print_plans(const WhyFacts *facts, bool verbose) {
        const ShownVm *vm = facts->vms->pdata[0];
        const Decision *decision = list_first(facts->decision);
        const Choice *choice = decision_choice_of(decision, vm->id);
        const ShownMove *move = list_first(facts->moves);
        bool blocked = choice && !isempty(choice->blocker);

        print_jobs(facts->jobs, facts->host->shown, vm->id);
        print_reasons(facts->reasons, vm->id, vm->summary, verbose);
        /* The summary names what keeps the VM from every host, which is when its move has no cost. */
        if (blocked && (choice->cost_seconds > 0 || isempty(vm->summary)))
                print_alert("Blocked", "%s", choice->blocker);
        if (!blocked && isempty(vm->move_id) && !is_refused_everywhere(facts))
                print_remedy(decision);
        if (choice && !isempty(choice->shadow_target))
                print_item("Shadow", "the model would send it to %s", choice->shadow_target);
        if (move) {
                _cleanup_free_ char *text = describe_move(move);

                print_item("Last move", "%s: %s", FORMAT_TIMESTAMP(move->created_usec), text);
        }
}

static void print_vm_figures(const WhyFacts *facts) {
        const ShownVm *vm = facts->vms->pdata[0];
        const Choice *choice = decision_choice_of(list_first(facts->decision), vm->id);

        print_figures(facts->host->shown, list_first(facts->decision));
        if (choice && choice->cost_seconds > 0)
                print_item("Its move",
                           "costs %s of host time%s%s",
                           FORMAT_SECONDS(choice->cost_seconds),
                           isempty(choice->target) ? "" : ", to ",
                           strempty(choice->target));
}

void print_why_vm(const WhyFacts *facts, bool verbose) {
        const ShownVm *vm = facts->vms->pdata[0];

        print_summary(facts);
        print_vm_attention(facts);
        putchar('\n');
        print_vm(facts, verbose);
        print_plans(facts, verbose);
        /* The curve of a guess would look as sure as any other. */
        if (!prediction_has_no_basis(vm) && (!vm->guess || verbose))
                print_survival(facts->survival);
        if (verbose)
                print_vm_figures(facts);
        putchar('\n');
        if (facts->targets)
                print_targets(facts);
        else
                print_line("%s has no peer to move it to.", facts->host->name);
}

static void print_target_summary(const WhyFacts *facts, const ShownTarget *target) {
        const ShownVm *vm = facts->vms->pdata[0];
        const char *name = strempty(vm->name), *peer = strempty(target->peer);

        if (is_refused(target) && isempty(vm->move_id))
                print_paragraph("%s can't move to %s. %s", name, peer, strempty(target->detail));
        else if (!isempty(vm->move_id) || streq(vm->target, peer))
                print_summary(facts);
        else if (!isempty(target->detail))
                print_paragraph("You could move %s to %s, but larsd wouldn't choose that host by itself. %s",
                                name,
                                peer,
                                target->detail);
        else if (!isempty(vm->target))
                print_paragraph("%s could move to %s, but larsd prefers %s, for a tighter fit or because "
                                "that host will stay busy for longer.",
                                name,
                                peer,
                                vm->target);
        else {
                print_paragraph("Nothing that larsd knows of keeps %s from %s.", name, peer);
                print_summary(facts);
        }
}

static void print_way_to(const WhyFacts *facts, const ShownTarget *target) {
        const ShownVm *vm = facts->vms->pdata[0];

        print_item("To", "%s", strempty(target->peer));
        if (is_refused(target)) {
                Refusal refusal = (Refusal) value_or_unknown(&refusal_names, strempty(target->refusal));

                print_alert("Obstacle", "%s. %s", strempty(target->refusal), strempty(target->detail));
                print_item("To change",
                           "%s",
                           isempty(target->remedy) ? refusal_remedy(refusal) : target->remedy);
                return;
        }

        _cleanup_free_ char *transfer = describe_transfer(target);
        _cleanup_free_ char *word = shell_word_for_vm(vm->name, vm->id),
                            *peer = shell_word(strempty(target->peer));
        print_item("Obstacle", "none known. %s", transfer);
        if (isempty(vm->move_id))
                print_line("%*s: larsctl move %s %s  # --dry-run only runs the checks",
                           LABEL_WIDTH,
                           "By hand",
                           word,
                           peer);
}

void print_why_target(const WhyFacts *facts, bool verbose) {
        const ShownTarget *target = facts->targets->pdata[0];

        print_target_summary(facts, target);
        print_vm_attention(facts);
        putchar('\n');
        print_vm(facts, verbose);
        print_way_to(facts, target);
        if (verbose)
                print_vm_figures(facts);
}
