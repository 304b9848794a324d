/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A judgement as a Decision, in words that an operator can act on. */

#include <math.h>

#include "base/alloc.h"
#include "policy/move/mover.h"
#include "policy/reasons/consolidate/state.h"
#include "policy/rules/rules.h"

#define SECONDS(seconds) FORMAT_DURATION(usec_from_seconds(seconds))

Verdict rationale_verdict(Rationale rationale) {
        if (rationale >= RATIONALE_PAYS)
                return VERDICT_MOVE;
        return rationale >= RATIONALE_ENDING ? VERDICT_WAIT : VERDICT_STAY;
}

const char *explain_outcome(const Agent *agent, Rationale rationale) {
        if (rationale == RATIONALE_PAYS && agent->settings->mode != MODE_ACT)
                return "advised";
        if (rationale_verdict(rationale) == VERDICT_MOVE)
                return "moving";
        if (rationale == RATIONALE_EMPTY && agent->planner->was_busy)
                return "emptied";
        if (rationale == RATIONALE_MAINTENANCE)
                return "maintenance";
        return rationale_is_closed(rationale) ? "closed" : "stayed";
}

static const char *name_of_vm(const Vm *vm) {
        return vm ? vm->life.name : "a VM";
}

static char *explain_open(const Agent *agent, const Judgement *judgement) {
        const Rank *rank = &judgement->rank;
        Error why = { "" };

        switch (judgement->rationale) {
        case RATIONALE_NO_LIBVIRT:
                return xstrdup("libvirt doesn't answer, so nothing is decided.");
        case RATIONALE_EMPTY:
                return xstrdup("This host is empty.");
        case RATIONALE_ALONE:
                return xstrdup("No peer has been heard from, so there is nowhere for a VM to go.");
        case RATIONALE_FEW_BUSY:
                return xasprintf("This host stays open: %zu %s busy, and MinBusyHosts= keeps %u.",
                                 rank->n_busy,
                                 rank->n_busy == 1 ? "host is" : "hosts are",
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
        case RATIONALE_MAINTENANCE:
                return xstrdup("This host is in maintenance, and takes no VMs until 'larsctl undrain'.");
        case RATIONALE_OTHER_GOAL:
                return xasprintf("This host stays open, since Goal=%s doesn't empty hosts.",
                                 name_of(&goal_names, (int) agent->settings->goal));
        case RATIONALE_HALTED:
                (void) mover_ready(agent, &why);
                return xasprintf("This host stays open, since it starts no moves. %s", why.message);
        default:
                return xasprintf(
                        "This host stays open: the fleet can spare %zu %s, and others are cheaper to "
                        "empty than this one, whose price is %s.",
                        rank->n_ahead,
                        rank->n_ahead == 1 ? "host" : "hosts",
                        SECONDS(agent->planner->price_seconds));
        }
}

static char *explain_blocked(const Vm *vm) {
        if (vm && vm->move)
                return xasprintf("Nothing more is planned until the move of %s has ended.", name_of_vm(vm));
        return xasprintf("%s can't move, so moving the others would save nothing.", name_of_vm(vm));
}

static char *explain_waiting(const Agent *agent, const Judgement *judgement) {
        const Worth *worth = &judgement->worth;

        switch (judgement->rationale) {
        case RATIONALE_NEXT_IN_LINE:
                return xstrdup("The fleet can't do without it yet, but it is among the cheapest to empty, "
                               "and other hosts have room for new VMs.");
        case RATIONALE_BLOCKED:
                return explain_blocked(judge_blocked_vm(agent));
        case RATIONALE_NOT_LASTING:
                return xasprintf("It would probably be given VMs again soon, with %.2f of a host to spare: "
                                 "moving would save %s and cost %s.",
                                 judgement->rank.spare_hosts,
                                 SECONDS(worth->benefit),
                                 SECONDS(worth->cost));
        case RATIONALE_ENDING:
                return xasprintf(
                        "Its VMs will probably end by themselves in about %s, which is cheaper than "
                        "moving them at a cost of %s.",
                        SECONDS(agent->planner->exit_seconds),
                        SECONDS(worth->cost));
        case RATIONALE_LATER:
                return xasprintf(
                        "Waiting beats moving now at a cost of %s: within %s VMs may end by themselves, "
                        "or the fleet may need the host.",
                        SECONDS(worth->cost),
                        SECONDS(worth->wait_seconds));
        case RATIONALE_UNSURE:
                return xasprintf(
                        "Moving may pay, but it is too uncertain: it would save %s for a cost of %s "
                        "and a risk of %s, and staying is best with a probability of %.0f%% "
                        "(Threshold= is %.0f%%).",
                        SECONDS(worth->benefit),
                        SECONDS(worth->cost),
                        SECONDS(judgement->risk_seconds),
                        100 * judgement->probability,
                        100 * agent->settings->threshold);
        case RATIONALE_HELD_BACK:
                return xasprintf("The model prefers to wait, although by the rule's figures moving now "
                                 "would save %s for a cost of %s.",
                                 SECONDS(worth->benefit),
                                 SECONDS(worth->cost));
        case RATIONALE_RESTING:
                return xasprintf("Moving would pay, but %s has only just been moved.",
                                 name_of_vm(judge_resting_vm(agent)));
        case RATIONALE_RATIONED: {
                Error why = { "" };

                (void) rules_next_start(agent, &why);
                return xasprintf("Moving would pay. %s", why.message);
        }
        case RATIONALE_NO_TARGET:
                return xstrdup("Moving would pay, but no open host can take some of its VMs.");
        case RATIONALE_RETRYING:
                return xasprintf(
                        "Moving would pay, but the last try went wrong; the next is in %s.",
                        FORMAT_DURATION(usec_sub(agent->planner->retry_usec, judgement->time_usec)));
        case RATIONALE_MEASURING:
                return xstrdup(
                        "Moving looks worthwhile; it is measuring how fast its VMs dirty their memory.");
        default:
                return xstrdup(
                        "Moving looks worthwhile; it waits a moment for its peers to hear that it has "
                        "closed.");
        }
}

static char *explanation_of(const Agent *agent, const Judgement *judgement) {
        bool acts = agent->settings->mode == MODE_ACT;
        const char *advice = acts ? "" : " Nothing is moved, since Mode=advise.";

        if (!rationale_is_closed(judgement->rationale))
                return explain_open(agent, judgement);
        if (rationale_verdict(judgement->rationale) == VERDICT_MOVE && judgement->by_model)
                return xasprintf("The model prefers to empty this host now, for a cost of %s. By the rule's "
                                 "figures that saves %s of host time.%s",
                                 SECONDS(judgement->worth.cost),
                                 SECONDS(judgement->worth.benefit),
                                 advice);
        if (rationale_verdict(judgement->rationale) == VERDICT_MOVE)
                return xasprintf(
                        "Emptying this host now saves %s of host time, for a cost of %s and a risk of "
                        "%s; staying is best with a probability of %.0f%%.%s",
                        SECONDS(judgement->worth.benefit),
                        SECONDS(judgement->worth.cost),
                        SECONDS(judgement->risk_seconds),
                        100 * judgement->probability,
                        advice);

        _cleanup_free_ char *reason = explain_waiting(agent, judgement);
        return xasprintf("This host %s closed to new VMs. %s", acts ? "is" : "would be", reason);
}

static const char *const remedies[RATIONALE_MOVING + 1] = {
        [RATIONALE_NO_LIBVIRT] = "Start libvirt.",
        [RATIONALE_ALONE] = "List other hosts in Hosts=, and start their agents.",
        [RATIONALE_FEW_BUSY] = "A lower MinBusyHosts= would let another host be emptied.",
        [RATIONALE_NEEDED] =
                "It could close once the other busy hosts have room for all its VMs. Only hosts "
                "with Mode=act take them.",
        [RATIONALE_CHEAPER_HOSTS] =
                "It would close if the fleet had more room to spare, or if this host had "
                "fewer or shorter-lived VMs.",
        [RATIONALE_NO_FIT] = "It could close once its largest VMs end, or fit on another busy host.",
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
        [RATIONALE_HELD_BACK] = "With Policy=rule the hand-made rule would decide.",
        [RATIONALE_NO_TARGET] = "Mend what the targets refuse; 'larsctl why VM' names it.",
};

static const char *remedy_for(const Agent *agent, Rationale rationale) {
        if (rationale == RATIONALE_PAYS && agent->settings->mode != MODE_ACT)
                return "With Mode=act the moves would be made.";
        return strempty(remedies[rationale]);
}

static Choice *choice_of(const Agent *agent, const Vm *vm) {
        Choice *choice = record_new(&choice_schema);
        const VmForecast *forecast = vm->forecast;
        Estimate estimate;
        Error why;

        choice->vm_id = xstrdup(vm->life.vm_id);
        choice->vm_name = xstrdup(vm->life.name);
        choice->target = xstrdup(forecast->target ? forecast->target->name : NULL);
        choice->shadow_target = xstrdup(forecast->shadow_target ? forecast->shadow_target->name : NULL);
        if (forecast->refusal == REFUSAL_NONE)
                choice->cost_seconds = forecast->cost_seconds;
        else if (!vm->move && mover_assess(agent, vm, NULL, &estimate, &why) != REFUSAL_NONE)
                choice->blocker = xstrdup(why.message);
        return choice;
}

/* With no target for the whole host, the operator wants to know who turns which VM away. */
static void explain_targets(const Agent *agent, const Vm *vm, Choice *choice) {
        Estimate estimate;
        Error why = { "No open host has room for it." };

        MEMBER_FOREACH(member, agent->planner) {
                const Summary *summary = member->summary;

                if (view_is_partner(agent, summary) && summary_takes_moves(summary) &&
                    resources_fit(vm->life.size, summary_free_room(summary)) &&
                    mover_assess(agent, vm, member->peer, &estimate, &why) == REFUSAL_NONE)
                        return;
        }
        set_string(&choice->blocker, why.message);
}

void explain(const Agent *agent, Decision *decision) {
        Judgement judgement = agent->planner->judgement;

        /* Staying needs no draws in order to be decided, but its figures are shown all the same. Nobody
         * reads those of a training. */
        if (rationale_is_surplus(judgement.rationale) && judgement.rationale != RATIONALE_BLOCKED &&
            !judgement.drawn && !agent->planner->learned.training_hook.choose)
                judge_draw(agent, &judgement);

        decision->verdict = rationale_verdict(judgement.rationale);
        free(decision->explanation);
        decision->explanation = explanation_of(agent, &judgement);
        set_string(&decision->remedy, remedy_for(agent, judgement.rationale));
        decision->benefit_seconds = judgement.worth.benefit;
        decision->cost_seconds = judgement.worth.cost;
        decision->risk_seconds = judgement.risk_seconds;
        decision->probability = judgement.probability;
        counsel_explain(agent, decision);

        list_clear(&decision->choices);
        LIST_FOREACH(const Vm, vm, agent->vms) {
                Choice *choice = choice_of(agent, vm);

                if (judgement.rationale == RATIONALE_NO_TARGET && !vm->move)
                        explain_targets(agent, vm, choice);
                list_append(&decision->choices, choice);
        }
}
