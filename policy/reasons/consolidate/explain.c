/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Words consolidation's verdict on this host for the operator, with what would change it. */

#include "policy/reasons/consolidate/explain.h"

#include <math.h>

#include "base/alloc.h"
#include "base/words.h"
#include "policy/fleet/forecast.h"
#include "policy/reasons/consolidate/summarize.h"
#include "policy/reasons/decision.h"
#include "policy/rules/limits.h"

#define SECONDS(seconds) FORMAT_DURATION(usec_from_seconds(seconds))

static const char *name_of_vm(const Vm *vm) {
        return vm ? vm->life.name : "a VM";
}

static char *explain_open(const Agent *agent, const Evaluation *evaluation) {
        const ClosingRank *rank = &evaluation->rank;
        Error why = { "" };

        switch (evaluation->rationale) {
        case RATIONALE_NO_LIBVIRT:
                return xstrdup("libvirt doesn't answer, so nothing is decided.");
        case RATIONALE_EMPTY:
                return xstrdup("This host is empty.");
        case RATIONALE_ALONE:
                return xstrdup("No peer has been heard from, so there is nowhere for a VM to go.");
        case RATIONALE_FEW_BUSY:
                return xasprintf("This host stays open: the fleet has %s, and MinBusyHosts= keeps %u.",
                                 FORMAT_QUANTITY(rank->n_busy, "busy host"),
                                 agent->settings->min_busy_hosts);
        case RATIONALE_RECEIVING:
                return xstrdup("This host stays open: it has booked room for VMs from a peer.");
        case RATIONALE_JUST_NEEDED:
                return xstrdup("This host stays open for a moment: it has just been needed for a new VM.");
        case RATIONALE_NEEDED:
                return xstrdup(
                        "This host is needed: the other busy hosts that take VMs have too little room "
                        "to do without it.");
        case RATIONALE_NO_FIT:
                return xstrdup("This host is needed: the other busy hosts have room enough in all, but in "
                               "pieces too small for its VMs.");
        case RATIONALE_NO_SPARE:
                return xstrdup(
                        "This host is needed for SpareHosts=: without it, the VMs of a host that is lost "
                        "wouldn't all fit on the other busy hosts.");
        case RATIONALE_MAINTENANCE:
                return xstrdup("This host is in maintenance, and takes no VMs until 'larsctl undrain'.");
        case RATIONALE_OTHER_GOAL:
                return xasprintf("This host stays open, since Goal=%s doesn't empty hosts.",
                                 name_of(&goal_names, (int) agent->settings->goal));
        case RATIONALE_HALTED:
                (void) limits_check_host(agent, &why);
                return xasprintf("This host stays open, since it starts no moves. %s", why.message);
        default: {
                const Vm *blocked = first_blocked_vm(agent);

                return xasprintf("This host stays open: the fleet can spare %s, and others are cheaper to "
                                 "empty than this one, whose price is %s%s.",
                                 FORMAT_QUANTITY(rank->n_ahead, "host"),
                                 SECONDS(agent->status.price_seconds),
                                 blocked && !blocked->move ? " with the wait for a VM that can't move" : "");
        }
        }
}

static char *explain_blocked(const Vm *vm) {
        if (vm && vm->move)
                return xasprintf("Nothing more is planned until the move of %s has ended.", name_of_vm(vm));
        return xasprintf("%s can't move, so moving the others would save nothing.", name_of_vm(vm));
}

static char *explain_joining(const JoiningPlan *asked) {
        g_autoptr(GString) text = g_string_new("Emptying it would pay, but the free room is in pieces too "
                                               "small for its VMs. To join them up, it has asked");

        for (size_t i = 0; i < asked->count; i++) {
                const JoiningMove *move = &asked->moves[i];

                g_string_append_printf(text,
                                       "%s %s to move a VM of %s and %s to %s",
                                       i > 0 ? ", and" : "",
                                       move->from->name,
                                       FORMAT_QUANTITY(move->size.vcpus, "vCPU"),
                                       FORMAT_SIZE(move->size.memory_bytes),
                                       move->to->name);
        }
        return xasprintf("%s.", text->str);
}

static char *explain_waiting(const Agent *agent, const Evaluator *evaluator, const Evaluation *evaluation) {
        const Payoff *payoff = &evaluation->payoff;

        switch (evaluation->rationale) {
        case RATIONALE_NEXT_IN_LINE:
                return xstrdup("The fleet can't do without it yet, but it is among the cheapest to empty, "
                               "and other hosts have room for new VMs.");
        case RATIONALE_BLOCKED:
                return explain_blocked(first_blocked_vm(agent));
        case RATIONALE_NOT_LASTING:
                return xasprintf("It would probably be given VMs again soon, with %.2f of a host to spare: "
                                 "moving would save %s and cost %s.",
                                 evaluation->rank.spare_hosts,
                                 SECONDS(payoff->benefit),
                                 SECONDS(payoff->cost));
        case RATIONALE_ENDING:
                return xasprintf(
                        "Its VMs will probably end by themselves in about %s, which is cheaper than "
                        "moving them at a cost of %s.",
                        SECONDS(agent->status.exit_seconds),
                        SECONDS(payoff->cost));
        case RATIONALE_LATER:
                return xasprintf(
                        "Waiting beats moving now at a cost of %s: within %s VMs may end by themselves, "
                        "or the fleet may need the host.",
                        SECONDS(payoff->cost),
                        SECONDS(payoff->wait_seconds));
        case RATIONALE_UNSURE:
                return xasprintf(
                        "Moving may pay, but it is too uncertain: it would save %s for a cost of %s "
                        "and a risk of %s, and staying is best with a probability of %.0f%% "
                        "(Threshold= is %.0f%%).",
                        SECONDS(payoff->benefit),
                        SECONDS(payoff->cost),
                        SECONDS(evaluation->risk_seconds),
                        100 * evaluation->probability,
                        100 * agent->settings->threshold);
        case RATIONALE_HELD_BACK:
                return xasprintf("The model prefers to wait, although by the rule's figures moving now "
                                 "would save %s for a cost of %s.",
                                 SECONDS(payoff->benefit),
                                 SECONDS(payoff->cost));
        case RATIONALE_RESTING:
                return xasprintf("Moving would pay, but %s has only just been moved or resumed.",
                                 name_of_vm(first_resting_vm(agent)));
        case RATIONALE_RATIONED: {
                Error why = { "" };

                (void) limits_next_start(agent, &why);
                return xasprintf("Moving would pay. %s", why.message);
        }
        case RATIONALE_NO_TARGET:
                return xasprintf("Moving would pay, but no open host can take some of its VMs%s.",
                                 agent->settings->spare_hosts > 0 ? " and still keep SpareHosts=" : "");
        case RATIONALE_JOINING:
                return explain_joining(&evaluator->asked);
        case RATIONALE_RETRYING:
                return xasprintf("Moving would pay, but the last try went wrong; the next is in %s.",
                                 FORMAT_DURATION(usec_sub(evaluator->retry_usec, evaluation->time_usec)));
        case RATIONALE_MEASURING:
                return xstrdup(
                        "Moving looks worthwhile; it is measuring how fast its VMs dirty their memory.");
        default:
                return xstrdup(
                        "Moving looks worthwhile; it waits a moment for its peers to hear that it has "
                        "closed.");
        }
}

static char *explanation_of(const Agent *agent, const Evaluator *evaluator, const Evaluation *evaluation) {
        bool acts = agent->settings->mode == MODE_ACT;
        const char *advice = decision_note_on_mode(agent);

        if (!rationale_is_closed(evaluation->rationale))
                return explain_open(agent, evaluation);
        if (rationale_verdict(evaluation->rationale) == VERDICT_MOVE && evaluation->by_model)
                return xasprintf("The model prefers to empty this host now, for a cost of %s. By the rule's "
                                 "figures that saves %s of host time.%s",
                                 SECONDS(evaluation->payoff.cost),
                                 SECONDS(evaluation->payoff.benefit),
                                 advice);
        if (rationale_verdict(evaluation->rationale) == VERDICT_MOVE)
                return xasprintf(
                        "Emptying this host now is worth %s of host time, for a cost of %s and a risk of "
                        "%s; staying is best with a probability of %.0f%%. It should save %s before it is "
                        "refilled or its VMs have ended.%s",
                        SECONDS(evaluation->payoff.benefit),
                        SECONDS(evaluation->payoff.cost),
                        SECONDS(evaluation->risk_seconds),
                        100 * evaluation->probability,
                        SECONDS(evaluation->promise_seconds),
                        advice);

        _cleanup_free_ char *reason = explain_waiting(agent, evaluator, evaluation);
        return xasprintf("This host %s closed to new VMs. %s", acts ? "is" : "would be", reason);
}

static const char *const remedies[RATIONALE_MOVING + 1] = {
        [RATIONALE_NO_LIBVIRT] = "Start libvirt.",
        [RATIONALE_ALONE] = "List other hosts in Hosts=, and start their agents.",
        [RATIONALE_FEW_BUSY] = "A lower MinBusyHosts= would let another host be emptied.",
        [RATIONALE_NEEDED] =
                "The host could close once the other busy hosts have room for all its VMs. Only hosts "
                "with Mode=act take them.",
        [RATIONALE_CHEAPER_HOSTS] = "The host would close if the fleet had more room to spare, or if it had "
                                    "fewer or shorter-lived VMs.",
        [RATIONALE_NO_FIT] = "The host could close once its largest VMs end, or fit on another busy host.",
        [RATIONALE_NO_SPARE] = "The host could close once the largest VMs end, or with a lower SpareHosts=.",
        [RATIONALE_NEXT_IN_LINE] = "Moves are weighed once the other busy hosts have room for all its VMs.",
        [RATIONALE_BLOCKED] = "Moves are weighed once each of its VMs is free to move.",
        [RATIONALE_NOT_LASTING] = "More spare room in the fleet, steadier demand or a lower MigrationCost= "
                                  "would make moving pay.",
        [RATIONALE_ENDING] =
                "A VM that outlives its prediction, or a lower MigrationCost=, would make moving pay.",
        [RATIONALE_LATER] = "Moving pays sooner if some VMs end and the rest outlive their predictions, or "
                            "with a lower MigrationCost=.",
        [RATIONALE_UNSURE] = "More evidence on these VMs' lifetimes, a higher Threshold= or a lower "
                             "MigrationCost= would settle it.",
        [RATIONALE_JOINING] =
                "The host moves its VMs once the peers' moves, for the reason 'defragment', have ended.",
        [RATIONALE_HELD_BACK] = "With Policy=rule the hand-made rule would decide.",
        [RATIONALE_NO_TARGET] = "Mend what the targets refuse; 'larsctl why VM' names it.",
};

static const char *remedy_for(const Agent *agent, Rationale rationale) {
        if (rationale == RATIONALE_PAYS && agent->settings->mode != MODE_ACT)
                return "With Mode=act the moves would be made.";
        return strempty(remedies[rationale]);
}

/* With no target for the whole host, the operator wants to know who turns which VM away. */
static bool has_no_target(Plan *plan, const Vm *vm, Error *why) {
        error_format(why, "No open host has room for it.");
        TARGET_FOREACH(target, plan)
                if (target->peer &&
                    plan_check_host(plan, target->peer, vm->life.size, NULL) == REFUSAL_NONE &&
                    plan_assess_vm(plan, vm, target->peer, NULL, why) == REFUSAL_NONE)
                        return false;
        return true;
}

static bool is_blocked(Plan *plan, const Evaluation *evaluation, const Vm *vm, Error *why) {
        if (vm->move)
                return false;
        if (evaluation->rationale == RATIONALE_NO_TARGET && has_no_target(plan, vm, why))
                return true;
        return vm->forecast->refusal != REFUSAL_NONE &&
               plan_assess_vm(plan, vm, NULL, NULL, why) != REFUSAL_NONE;
}

static void add_choices(const Agent *agent, const Evaluation *evaluation, Decision *decision) {
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_CONSOLIDATE);
        Error why;

        LIST_FOREACH(const Vm, vm, agent->vms) {
                Choice *choice = decision_add_choice(
                        decision,
                        vm->life.vm_id,
                        vm->life.name,
                        evaluation_target_name(evaluation->targets, vm),
                        vm->forecast->refusal == REFUSAL_NONE ? vm->forecast->cost_seconds : 0,
                        is_blocked(plan, evaluation, vm, &why) ? why.message : NULL);

                choice->shadow_target = xstrdup(evaluation_target_name(evaluation->shadow_targets, vm));
        }
}

Decision *explain_evaluation(const Agent *agent,
                             const Evaluator *evaluator,
                             const Evaluation *evaluation,
                             Trigger trigger,
                             const char *trigger_detail,
                             const char *outcome) {
        Evaluation shown = *evaluation;

        /* Staying needs no draws in order to be decided, but its figures are shown all the same. */
        if (rationale_is_surplus(shown.rationale) && shown.rationale != RATIONALE_BLOCKED && !shown.drawn &&
            !evaluator->unread)
                evaluation_draw(agent, evaluator, &shown);

        _cleanup_free_ char *explanation = explanation_of(agent, evaluator, &shown);
        _cleanup_free_ char *summary = evaluator->unread ? NULL : summarize_host(agent, evaluator, &shown);
        DecisionDraft draft = {
                .reason = REASON_CONSOLIDATE,
                .trigger = trigger,
                .trigger_detail = trigger_detail,
                .verdict = rationale_verdict(shown.rationale),
                .outcome = outcome,
                .explanation = explanation,
                .remedy = remedy_for(agent, shown.rationale),
                .benefit_seconds = shown.payoff.benefit,
                .cost_seconds = shown.payoff.cost,
                .risk_seconds = shown.risk_seconds,
                .probability = shown.probability,
                .summary = summary,
        };
        Decision *decision = decision_new(agent, &draft);

        decision->promise_seconds = shown.promise_seconds;
        learned_explain(agent, &evaluator->learned, &shown.opinion, shown.by_model, decision);
        add_choices(agent, &shown, decision);
        return decision;
}
