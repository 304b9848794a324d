/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Says why one VM moves or stays. Of several causes it gives the first of these: a move under way, a drain,
 * a move that is advised or has to wait, what ties the VM to its host, and consolidation's verdict. */

#include "base/alloc.h"
#include "base/words.h"
#include "policy/explain/situation.h"
#include "policy/fleet/forecast.h"
#include "policy/host/annotations.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/drain-follow.h"
#include "policy/reasons/phrases.h"
#include "policy/rules/estimate.h"
#include "policy/rules/rules.h"

static char *describe_move(const Move *move) {
        const char *way = move->incoming ? "from" : "to";

        if (move->unsettled)
                return g_strchomp(
                        xasprintf("Its move %s %s is stuck. %s", way, move->peer, strempty(move->detail)));
        if (move->incoming)
                return xasprintf("Arriving from %s.", move->peer);
        if (move->state == MOVE_RETURNING || move->state == MOVE_ABORTING)
                return g_strchomp(xasprintf(
                        "Stays: its move to %s is being undone. %s", move->peer, strempty(move->detail)));
        if (isempty(move->peer))
                return xasprintf("About to move%s.", phrase_purpose(move->reason));
        return xasprintf("%s to %s%s.",
                         move->started_usec > 0 ? "Moving" : "About to move",
                         move->peer,
                         phrase_purpose(move->reason));
}

/* A VM that has left and come back has several steps, of which the last is to come. */
static const DrainStep *last_step_of(const Drain *drain, const Vm *vm) {
        for (size_t i = drain ? list_length(drain->steps) : 0; i-- > 0;) {
                const DrainStep *step = drain->steps->pdata[i];

                if (streq(step->vm_id, vm->life.vm_id))
                        return step;
        }
        return NULL;
}

static char *describe_drained(const Agent *agent, const DrainStep *step, usec_t now_usec) {
        if (!agent->status.draining || drainer_of(agent)->halted || !step)
                return xasprintf(
                        "Stays: %s is in maintenance, but its drain has ended and moves no more VMs.",
                        agent->name);
        if (step->fate == FATE_BLOCKED)
                return xasprintf("Blocks the drain of %s, since it can't move. %s",
                                 agent->name,
                                 strempty(step->detail));
        if (step->fate == FATE_FALLBACK)
                return xasprintf("Can't move, so the drain of %s stops it until the maintenance ends. %s",
                                 agent->name,
                                 strempty(step->detail));

        const char *target = isempty(step->target) ? "another host" : step->target;
        if (step->start_usec <= now_usec)
                return xasprintf("Moves to %s as soon as its turn comes, since %s is being drained.",
                                 target,
                                 agent->name);
        return xasprintf("Moves to %s in %s, since %s is being drained.%s",
                         target,
                         FORMAT_ROUGHLY(step->start_usec - now_usec),
                         agent->name,
                         step->fate == FATE_END ? " It may well have ended by then, which saves the move."
                                                : "");
}

/* Returns NULL if the VM itself, and those that it is kept with, are free to move. */
static char *describe_tied(const Agent *agent, const Vm *vm) {
        const Cost *hold = annotations_hold(agent, vm->life.vm_id);
        Error why;

        if (vm->settings->pin)
                return xasprintf("Stays: it is pinned to %s (Pin=yes).", agent->name);
        if (hold)
                return xasprintf("Stays for now: it is held (%s), and can move again once that ends.",
                                 hold->name);

        Refusal refusal = estimate_cheapest(agent, vm, NULL, REASON_CONSOLIDATE, &(Estimate){ 0 }, &why);
        if (refusal != REFUSAL_NONE)
                return xasprintf("%s %s",
                                 refusal_is_transient(refusal) || refusal == REFUSAL_RULE
                                         ? "Stays for now."
                                         : "Stays: larsd can't move it.",
                                 why.message);

        _cleanup_list_ GPtrArray *group =
                vm->settings->affinity ? affinity_group_of(agent, vm, false) : NULL;
        LIST_FOREACH(const Vm, other, group)
                if (other != vm && other->forecast->refusal != REFUSAL_NONE)
                        return xasprintf("Stays: it is kept with %s (KeepWith=), which can't move.",
                                         other->life.name);
        return NULL;
}

/* Returns NULL unless a reason other than consolidation wants the VM moved, and hasn't begun the move. */
static char *describe_wanted(const Agent *agent, const Vm *vm, usec_t now_usec) {
        for (Reason reason = 0; reason < REASON_COUNT; reason++) {
                const Decision *decision = decision_in_force(agent, reason);
                const Choice *choice = decision_choice_of(decision, vm->life.vm_id);

                if (!choice || isempty(choice->target) || !decision_move_is_pending(decision))
                        continue;
                if (agent->settings->mode != MODE_ACT)
                        return xasprintf("Would move to %s%s. %s",
                                         choice->target,
                                         phrase_purpose(reason),
                                         PHRASE_ONLY_ADVISES);

                _cleanup_free_ char *delay = phrase_delay(agent, now_usec);
                return xasprintf("Should move to %s%s%s%s.",
                                 choice->target,
                                 phrase_purpose(reason),
                                 delay ? ", but " : "",
                                 strempty(delay));
        }
        return NULL;
}

static char *describe_unhindered(const Agent *agent, const Vm *vm) {
        _cleanup_free_ char *halt = phrase_halt(agent);
        const Decision *repair = decision_in_force(agent, REASON_REPAIR);
        const Decision *balance = decision_in_force(agent, REASON_BALANCE);

        if (halt)
                return xasprintf("Stays: %s.", halt);
        if (decision_choice_of(repair, vm->life.vm_id) && repair->verdict == VERDICT_STAY)
                return xasprintf("Breaks a rule. %s", repair->summary);
        if (balance && agent->settings->goal == GOAL_BALANCE)
                return xstrdup(balance->verdict == VERDICT_STAY
                                       ? "Stays: no move would level the hosts' load enough to be worth it."
                                       : "Stays for now: moving another VM levels the hosts' load better.");
        return consolidate_summarize(agent, vm);
}

char *situation_of_vm(const Agent *agent, const Vm *vm, const Drain *drain, usec_t now_usec) {
        if (vm->move && vm->move->state != MOVE_DONE && !move_is_trial(vm->move))
                return describe_move(vm->move);
        if (!agent->host_up)
                return xasprintf("larsd can't see or move it, since libvirt doesn't answer on %s.",
                                 agent->name);
        if (agent->status.maintenance)
                return describe_drained(agent, last_step_of(drain, vm), now_usec);

        return describe_wanted(agent, vm, now_usec) ?: describe_tied(agent, vm) ?: describe_unhindered(agent, vm);
}
