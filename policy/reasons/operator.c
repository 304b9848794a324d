/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the operator asks for by name: moves, their cancelling, and checks of whether VMs could move. */

#include "policy/reasons/operator.h"

#include <errno.h>

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/host/backoff.h"
#include "policy/move/mover.h"
#include "policy/reasons/ops.h"
#include "policy/reasons/proposal.h"
#include "policy/reasons/score.h"
#include "policy/rules/affinity.h"

typedef struct OperatorChecks {
        GPtrArray *dry_runs;
        Movability *movability;
} OperatorChecks;

static OperatorChecks *checks_of(const Agent *agent) {
        return agent->reason_states[REASON_OPERATOR];
}

static Refusal choose(const Agent *agent, const GPtrArray *vms, Peer *wish, Peer **ret, Error *why) {
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_OPERATOR);
        TargetChoice choice = { wish };

        /* A target that is named judges its own room, since its summary may be old. */
        Refusal refusal = wish ? plan_assess(plan, vms, wish, why)
                               : plan_choose(plan, vms, score_default, NULL, &choice, why);
        *ret = choice.peer;
        return refusal;
}

int operator_move(Agent *agent, Vm *vm, Peer *target, Answer *answer) {
        _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);
        Peer *chosen;

        /* Earlier refusals help to pick a target and a mechanism, but don't overrule the operator. */
        if (choose(agent, vms, target, &chosen, NULL) != REFUSAL_NONE) {
                LIST_FOREACH(Vm, member, vms) {
                        backoff_forget(member, target ? target->name : NULL);
                        member->dirty_bytes_per_sec = 0;
                }
                if (choose(agent, vms, target, &chosen, &answer->error) != REFUSAL_NONE)
                        return -EPERM;
        }

        answer->move_id = propose_moves(agent, REASON_OPERATOR, 0, vms, &(TargetChoice){ chosen });
        return 0;
}

int operator_trial(Agent *agent, Vm *vm, const Peer *target, Answer *answer) {
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_OPERATOR);
        _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);
        TargetChoice best;
        Estimate estimate;
        Error why;

        if (!target && plan_choose(plan, vms, score_default, NULL, &best, &why) == REFUSAL_NONE)
                target = best.peer;
        if (!target)
                return error_set(&answer->error,
                                 -ENOENT,
                                 "No other host could take %s. %s",
                                 vm->life.name,
                                 why.message);

        if (plan_assess(plan, vms, target, NULL) != REFUSAL_NONE)
                LIST_FOREACH(Vm, member, vms)
                        backoff_forget(member, target->name);
        if (plan_assess(plan, vms, target, &answer->error) != REFUSAL_NONE ||
            plan_assess_vm(plan, vm, target, &estimate, &answer->error) != REFUSAL_NONE)
                return -EPERM;

        answer->move_id = mover_begin_trial(agent, vm, target, REASON_OPERATOR, &estimate, NULL);
        return 0;
}

static void leave_alone(Agent *agent, const char *vm_id) {
        VmAnnotations *annotations = annotations_edit(agent, vm_id);

        annotations->cancelled_usec = agent->now_usec;
        annotations_put(agent, annotations);
}

/* A VM that a move has saved or shut down is in no list but that of the moves. */
static Move *open_move_by_name(const Agent *agent, const char *name) {
        LIST_FOREACH(Move, move, agent->moves)
                if (move->state != MOVE_DONE && !move_is_trial(move) &&
                    (streq(move->vm_name, name) || streq(move->vm_id, name)))
                        return move;
        return NULL;
}

int operator_cancel(Agent *agent, const char *name, Answer *answer) {
        Move *move = open_move_by_name(agent, name);
        Error *error = &answer->error;

        if (!move && !agent_vm_id(agent, name))
                return error_set(error, -ENOENT, "This host has no VM called %s.", strempty(name));
        if (!move)
                return error_set(error,
                                 -EPERM,
                                 "%s is not being moved. To keep it here, hold it or set Pin=yes.",
                                 name);
        if (move->incoming)
                return error_set(
                        error, -EPERM, "%s is coming from %s. Run this command there.", name, move->peer);
        if (move_is_delegated(move) && move->state >= MOVE_TRANSFERRING)
                return error_set(error,
                                 -EPERM,
                                 "It is too late: %s has been asked to move %s. Cancel the migration there.",
                                 move->offer->manager,
                                 name);
        if (!mover_withdraw(agent, move, "The operator cancelled the move."))
                return error_set(error,
                                 -EPERM,
                                 "It is too late: %s has been handed over to %s. Move it back from there.",
                                 name,
                                 move->peer);

        leave_alone(agent, move->vm_id);
        answer->move_id = move->id;
        return 0;
}

int operator_try_drain(Agent *agent, const RequestOptions *options, Answer *answer) {
        return dry_run_begin(agent, checks_of(agent)->dry_runs, options, answer);
}

const DryRun *operator_dry_run(const Agent *agent, uint64_t id) {
        return dry_run_find(checks_of(agent)->dry_runs, id);
}

Movability *operator_movability(const Agent *agent) {
        return checks_of(agent)->movability;
}

static void on_event(Agent *agent, const Event *event) {
        if (event->kind != EVENT_TASK_DONE)
                return;

        dry_runs_task_done(agent, checks_of(agent)->dry_runs, event->record);
        movability_task_done(agent, checks_of(agent)->movability, event->record);
}

static void run(Agent *agent) {
        dry_runs_run(agent, checks_of(agent)->dry_runs);
        movability_run(agent, checks_of(agent)->movability);
}

static void *state_new(_unused_ Agent *agent) {
        OperatorChecks *checks = new0(OperatorChecks, 1);

        *checks = (OperatorChecks){ dry_runs_new(), movability_new() };
        return checks;
}

static void state_free(void *state) {
        OperatorChecks *checks = state;

        g_ptr_array_unref(checks->dry_runs);
        movability_free(checks->movability);
        free(checks);
}

const ReasonOps operator_ops = {
        .state_new = state_new, .state_free = state_free, .on_event = on_event, .run = run
};
