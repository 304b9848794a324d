/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Words consolidation's verdict without figures. The host's summary and each VM's give the same cause. */

#include "policy/reasons/consolidate/summarize.h"

#include "base/alloc.h"
#include "base/words.h"
#include "policy/fleet/forecast.h"
#include "policy/reasons/phrases.h"

#define ROUGH_SECONDS(seconds) FORMAT_ROUGHLY(usec_from_seconds(seconds))

/* The causes that need nothing but the host's name, which stands between the two parts. */
static const char *const fixed_causes[RATIONALE_MOVING + 1][2] = {
        [RATIONALE_ALONE] = { "", " hears from no other host, so there is nowhere to move to" },
        [RATIONALE_RECEIVING] = { "", " is holding room for VMs that are coming to it" },
        [RATIONALE_JUST_NEEDED] = { "", " was needed for a new VM a moment ago" },
        [RATIONALE_NEEDED] = { "the other busy hosts that take VMs have too little room to do without ",
                               "" },
        [RATIONALE_CHEAPER_HOSTS] = { "the fleet needs ",
                                      ", since the hosts that it can spare are easier to empty" },
        [RATIONALE_NO_FIT] = { "the free room on the other busy hosts is in pieces too small for the VMs "
                               "of ",
                               "" },
        [RATIONALE_NO_SPARE] = { "without ",
                                 " the fleet would lack the room to survive the loss of a host "
                                 "(SpareHosts=)" },
        [RATIONALE_NEXT_IN_LINE] = { "the fleet still needs ",
                                     ", though it is among the next to be emptied" },
        [RATIONALE_NOT_LASTING] = { "",
                                    " would probably not stay empty for long enough to be worth the moves" },
        [RATIONALE_UNSURE] = { "emptying ",
                               " might be worth the moves, but larsd isn't sure enough of that" },
        [RATIONALE_HELD_BACK] = { "the learned policy prefers to wait before it empties ", "" },
        [RATIONALE_NO_TARGET] = { "",
                                  " is worth emptying, but some of its VMs have no host that can take "
                                  "them" },
        [RATIONALE_JOINING] = { "",
                                " is worth emptying, and has asked other hosts to make gaps for its VMs "
                                "first" },
        [RATIONALE_SETTLING] = { "", " looks worth emptying, and larsd is making its last checks" },
        [RATIONALE_MEASURING] = { "", " looks worth emptying, and larsd is making its last checks" },
        [RATIONALE_MOVING] = { "larsd looks at ", " again once the moves under way have ended" },
};

static char *cause_other_goal(const Agent *agent) {
        if (agent->settings->goal == GOAL_BALANCE)
                return xstrdup("larsd levels the hosts' load instead of emptying any (Goal=balance)");
        return xasprintf("larsd moves VMs only when asked to, or for a broken rule or an overload (Goal=%s)",
                         name_of(&goal_names, (int) agent->settings->goal));
}

static char *cause_blocked(const Agent *agent) {
        const Vm *vm = first_blocked_vm(agent);

        if (vm && vm->move)
                return xasprintf("larsd plans nothing more until the move of %s has ended", vm->life.name);
        return xasprintf("the fleet could do without %s, but %s can't move, so no moves would empty it",
                         agent->name,
                         vm ? vm->life.name : "a VM");
}

static char *cause_ending(const Agent *agent, const Vm *vm) {
        size_t count = agent->vms->len;
        _cleanup_free_ char *who = NULL;

        if (!vm)
                who = xasprintf(
                        "the %s on %s", count == 1 ? "only VM" : FORMAT_QUANTITY(count, "VM"), agent->name);
        else if (count > 1)
                who = xasprintf("it and its %s", FORMAT_QUANTITY(count - 1, "neighbour"));
        return xasprintf("%s will probably end within %s, and %s then empties by itself",
                         who ?: "it",
                         ROUGH_SECONDS(agent->status.exit_seconds),
                         vm ? agent->name : "the host");
}

static char *cause_later(const Agent *agent, double wait_seconds, const Vm *vm) {
        size_t n_ending = 0;

        LIST_FOREACH(const Vm, each, agent->vms)
                n_ending += each->forecast->median_seconds <= wait_seconds;
        if (n_ending == agent->vms->len)
                return cause_ending(agent, vm);
        if (n_ending > 0)
                return xasprintf(
                        "%zu of the %u VMs on %s will probably end within %s, which leaves fewer to move",
                        n_ending,
                        agent->vms->len,
                        agent->name,
                        ROUGH_SECONDS(wait_seconds));
        return xasprintf("larsd waits %s longer before it empties %s, in case a VM ends or the fleet needs "
                         "the host again",
                         ROUGH_SECONDS(wait_seconds),
                         agent->name);
}

/* Reviews keep a least interval. Returns whether the last one's cause is plainly no longer so. The host must
 * have a VM. */
static bool is_outdated(const Agent *agent, const Evaluation *evaluation) {
        const Vm *newest = agent->vms->pdata[agent->vms->len - 1];
        size_t n_busy = 1;

        if (agent->summaries->len == 0 && rationale_is_about_room(evaluation->rationale))
                return true;

        switch (evaluation->rationale) {
        case RATIONALE_NO_LIBVIRT:
        case RATIONALE_EMPTY:
        case RATIONALE_MAINTENANCE:
                return true;
        case RATIONALE_ALONE:
                return agent->summaries->len > 0;
        case RATIONALE_RECEIVING:
                return agent->n_bookings == 0;
        case RATIONALE_FEW_BUSY:
                ARRAY_FOREACH(const PeerSummary, known, agent->summaries)
                        n_busy += summary_is_busy(known->summary);
                return n_busy != evaluation->rank.n_busy;
        case RATIONALE_ENDING:
        case RATIONALE_LATER:
        case RATIONALE_PAYS:
                return newest->life.arrived_usec > evaluation->time_usec;
        default:
                return false;
        }
}

/* Returns the clause that follows "Stays:". `vm` is NULL for the host's own summary. */
static char *cause_of_staying(const Agent *agent,
                              const Evaluator *evaluator,
                              const Evaluation *evaluation,
                              const Vm *vm) {
        Rationale rationale = evaluation->rationale;
        bool held_up = rationale == RATIONALE_HALTED || rationale == RATIONALE_RATIONED;
        _cleanup_free_ char *delay = held_up ? phrase_delay(agent, agent->now_usec) : NULL;

        if (rationale == RATIONALE_HALTED && delay)
                return TAKE_PTR(delay);
        if (delay)
                return xasprintf("%s is worth emptying, but %s", agent->name, delay);
        if (rationale == RATIONALE_UNSURE && agent->settings->threshold <= 0)
                return xstrdup("larsd makes no moves to empty a host (Threshold=0%)");

        /* Those three get here only if the halt or the delay has ended, or the plan no longer fits. */
        if (is_outdated(agent, evaluation) || held_up || rationale == RATIONALE_PAYS)
                return xasprintf("something has just changed, and larsd is about to look at %s again",
                                 agent->name);

        switch (rationale) {
        case RATIONALE_OTHER_GOAL:
                return cause_other_goal(agent);
        case RATIONALE_FEW_BUSY:
                return xasprintf("larsd empties no host while the fleet has only %s (MinBusyHosts=%u)",
                                 FORMAT_QUANTITY(evaluation->rank.n_busy, "busy host"),
                                 agent->settings->min_busy_hosts);
        case RATIONALE_BLOCKED:
                return cause_blocked(agent);
        case RATIONALE_ENDING:
                return cause_ending(agent, vm);
        case RATIONALE_LATER:
                return cause_later(agent, evaluation->payoff.wait_seconds, vm);
        case RATIONALE_RESTING: {
                const Vm *resting = first_resting_vm(agent);

                return xasprintf("%s is worth emptying, but %s was moved or resumed a short while ago, and "
                                 "is left alone for now (Rest=)",
                                 agent->name,
                                 resting ? resting->life.name : "a VM");
        }
        case RATIONALE_RETRYING:
                return xasprintf("the last try to empty %s went wrong, and the next is in %s",
                                 agent->name,
                                 FORMAT_ROUGHLY(usec_sub(evaluator->retry_usec, agent->now_usec)));
        default:
                return xasprintf("%s%s%s",
                                 strempty(fixed_causes[rationale][0]),
                                 agent->name,
                                 strempty(fixed_causes[rationale][1]));
        }
}

/* Returns the sentence that marks a verdict as resting on guessed lifetimes, or "". */
static const char *note_on_guess(const Agent *agent, const Evaluation *evaluation) {
        bool says_when =
                evaluation->rationale == RATIONALE_ENDING || evaluation->rationale == RATIONALE_LATER;

        return says_when && evaluation->guessed && !is_outdated(agent, evaluation)
                       ? " That is a guess, since larsd has seen too few VMs like these."
                       : "";
}

static char *summarize_emptying(const Agent *agent, const Evaluation *evaluation) {
        bool acts = agent->settings->mode == MODE_ACT;

        return xasprintf("larsd %s %s by moving %s, since the other hosts have room and it should then stay "
                         "empty for %s%s.%s",
                         acts ? "empties" : "would empty",
                         agent->name,
                         FORMAT_QUANTITY(agent->vms->len, "VM"),
                         ROUGH_SECONDS(evaluation->promise_seconds),
                         evaluation->guessed ? " (a guess)" : "",
                         acts ? "" : " " PHRASE_ONLY_ADVISES);
}

char *summarize_host(const Agent *agent, const Evaluator *evaluator, const Evaluation *evaluation) {
        Rationale rationale = evaluation->rationale;

        if (!agent->host_up)
                return xasprintf(
                        "larsd can't see or move the VMs of %s, since libvirt doesn't answer there.",
                        agent->name);
        if (agent->status.maintenance)
                return xasprintf("%s is in maintenance, and takes no VMs.", agent->name);
        if (agent->vms->len == 0)
                return xasprintf("%s runs no VMs%s.",
                                 agent->name,
                                 agent->n_bookings > 0 ? " yet, and is holding room for some that are coming"
                                                       : ", so there is nothing to move");
        if (rationale == RATIONALE_PAYS && !is_outdated(agent, evaluation))
                return summarize_emptying(agent, evaluation);

        _cleanup_free_ char *cause = cause_of_staying(agent, evaluator, evaluation, NULL);
        return xasprintf("The VMs stay%s: %s.%s",
                         rationale_verdict(rationale) == VERDICT_STAY ? "" : " for now",
                         cause,
                         note_on_guess(agent, evaluation));
}

char *
summarize_vm(const Agent *agent, const Evaluator *evaluator, const Evaluation *evaluation, const Vm *vm) {
        Rationale rationale = evaluation->rationale;
        const char *target = evaluation_target_name(evaluation->targets, vm);

        if (rationale == RATIONALE_PAYS && target && agent->settings->mode != MODE_ACT)
                return xasprintf("Would move to %s, to empty %s, which the fleet can do without. %s",
                                 target,
                                 agent->name,
                                 PHRASE_ONLY_ADVISES);

        _cleanup_free_ char *cause = cause_of_staying(agent, evaluator, evaluation, vm);
        return xasprintf("Stays%s: %s.%s",
                         rationale_verdict(rationale) == VERDICT_STAY ? "" : " for now",
                         cause,
                         note_on_guess(agent, evaluation));
}
