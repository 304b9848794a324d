/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reviews this host for consolidation: records the decision if it is a new one, proposes its moves, and
 * follows them. */

#include "policy/reasons/consolidate/review.h"

#include "base/alloc.h"
#include "policy/fleet/forecast.h"
#include "policy/move/mover.h"
#include "policy/reasons/consolidate/explain.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/defragment.h"

/* After a plan that went wrong the wait starts at two paces, and doubles this many times. */
#define RETRY_DOUBLINGS_MAX 7

/* What has brought a review about. */
typedef struct ReviewCause {
        Trigger trigger;
        char *detail;
} ReviewCause;

struct Reviewer {
        Evaluation evaluation;
        Decision *stored;  /* the decision in force, as it was last stored */
        ReviewCause cause; /* of the next review */
        ReviewCause
                deferred;  /* of a verdict that only waits for a moment; without a detail if there is none */
        uint64_t revision; /* rises with each review, and each change of `stored` */
        bool was_busy;     /* the host has held a VM since the agent started */

        size_t n_open;       /* of the moves that were last proposed */
        bool any_started;    /* of those */
        Move *setback;       /* the first of them that went wrong */
        unsigned n_setbacks; /* plans in a row that went wrong */
};

Reviewer *reviewer_new(void) {
        Reviewer *reviewer = new0(Reviewer, 1);

        reviewer->cause.trigger = TRIGGER_START;
        return reviewer;
}

void reviewer_free(Reviewer *reviewer) {
        evaluation_done(&reviewer->evaluation);
        record_unref(reviewer->stored);
        record_unref(reviewer->setback);
        free(reviewer->cause.detail);
        free(reviewer->deferred.detail);
        free(reviewer);
}

const Evaluation *review_evaluation(const Reviewer *reviewer) {
        return &reviewer->evaluation;
}

/* --- Decisions --- */

/* What happened here outranks what happened elsewhere, and otherwise the first cause stands. */
void review_note_trigger(Reviewer *reviewer, Trigger trigger, const char *detail) {
        static const int ranks[] = {
                [TRIGGER_TIME] = 0,          [TRIGGER_PREDICTION] = 1, [TRIGGER_FLEET] = 2,
                [TRIGGER_VM_CHANGED] = 3,    [TRIGGER_VM_CAME] = 4,    [TRIGGER_VM_WENT] = 4,
                [TRIGGER_MOVE_STARTING] = 5, [TRIGGER_MOVE_ENDED] = 5, [TRIGGER_SETTINGS] = 6,
                [TRIGGER_START] = 7,
        };

        if (ranks[trigger] <= ranks[reviewer->cause.trigger])
                return;
        reviewer->cause.trigger = trigger;
        set_string(&reviewer->cause.detail, detail);
}

static const char *outcome_of(const Agent *agent, const Reviewer *reviewer) {
        Rationale rationale = reviewer->evaluation.rationale;

        if (rationale == RATIONALE_PAYS)
                return decision_outcome_of_moving(agent);
        if (rationale == RATIONALE_MOVING)
                return "moving";
        if (rationale == RATIONALE_EMPTY && reviewer->was_busy)
                return "emptied";
        if (rationale == RATIONALE_MAINTENANCE)
                return "maintenance";
        return rationale_is_closed(rationale) ? "closed" : "stayed";
}

/* Takes over the reference. */
static void store(Agent *agent, Reviewer *reviewer, Decision *decision) {
        record_unref(reviewer->stored);
        reviewer->stored = decision;
        reviewer->revision++;
        decision_record(agent, decision);
}

static bool depends_on_lifetimes(Rationale rationale) {
        return rationale == RATIONALE_ENDING || rationale == RATIONALE_LATER ||
               rationale == RATIONALE_NOT_LASTING || rationale == RATIONALE_UNSURE;
}

/* Peers write all the time, so the last event before a review is seldom the reason for its verdict. */
static ReviewCause true_cause(const Agent *agent, const Reviewer *reviewer, Rationale before) {
        Rationale rationale = reviewer->evaluation.rationale;
        const Vm *shifted = forecast_most_shifted(agent);
        Trigger trigger = reviewer->cause.trigger;
        bool outside = trigger == TRIGGER_TIME || trigger == TRIGGER_FLEET || trigger == TRIGGER_PREDICTION;

        if (reviewer->deferred.detail &&
            (rationale_verdict(rationale) == VERDICT_MOVE || before == RATIONALE_JUST_NEEDED))
                return reviewer->deferred;
        if (outside && shifted && depends_on_lifetimes(before) && rationale_is_surplus(rationale))
                return (ReviewCause){ TRIGGER_PREDICTION, shifted->life.name };
        return reviewer->cause;
}

static void
record_if_new(Agent *agent, Reviewer *reviewer, const Evaluator *evaluator, const Evaluation *before) {
        const Evaluation *evaluation = &reviewer->evaluation;
        Rationale rationale = evaluation->rationale;
        const char *outcome = outcome_of(agent, reviewer);
        const Decision *old = reviewer->stored;
        ReviewCause cause = true_cause(agent, reviewer, before->rationale);
        _cleanup_free_ char *detail = xstrdup(cause.detail);

        /* A verdict that only waits for a moment is still owed to what brought it about. */
        if (rationale != RATIONALE_JUST_NEEDED && rationale != RATIONALE_SETTLING &&
            rationale != RATIONALE_MEASURING)
                set_string(&reviewer->deferred.detail, NULL);
        else if (!reviewer->deferred.detail)
                reviewer->deferred = (ReviewCause){ cause.trigger, xstrdup(strempty(detail)) };

        if (old && old->verdict == rationale_verdict(rationale) && streq(old->outcome, outcome) &&
            !opinion_is_news(&evaluation->opinion, evaluation->by_model, &before->opinion))
                return;

        store(agent,
              reviewer,
              explain_evaluation(agent, evaluator, evaluation, cause.trigger, detail, outcome));
        forecast_mark_decided(agent);
        LIST_FOREACH(const Vm, vm, agent->vms)
                actions_announce(agent->actions, TOPIC_VM, vm->life.vm_id, NULL);
}

/* Whether the stored decision says more than the last review: its moves are under way, or have just ended.
 */
static bool stored_is_newest(const Agent *agent, const Reviewer *reviewer) {
        return reviewer->n_open > 0 || !streq(reviewer->stored->outcome, outcome_of(agent, reviewer));
}

Decision *review_describe(const Agent *agent, const Reviewer *reviewer, const Evaluator *evaluator) {
        const Decision *stored = reviewer->stored;

        if (!stored || stored_is_newest(agent, reviewer))
                return record_copy(stored);

        Decision *decision = explain_evaluation(agent,
                                                evaluator,
                                                &reviewer->evaluation,
                                                stored->trigger,
                                                stored->trigger_detail,
                                                stored->outcome);
        decision->id = stored->id;
        decision->time_usec = stored->time_usec;
        return decision;
}

uint64_t review_revision(const Reviewer *reviewer) {
        return reviewer->revision;
}

bool review_vm_verdict(const Reviewer *reviewer,
                       const Vm *vm,
                       Verdict *ret_verdict,
                       const char **ret_target) {
        if (!reviewer->stored)
                return false;

        *ret_verdict = reviewer->stored->verdict;
        *ret_target = evaluation_target_name(reviewer->evaluation.targets, vm);
        return true;
}

/* --- Moves --- */

static int compare_remaining(const void *left, const void *right) {
        double a = ((const PlannedMove *) left)->vm->forecast->median_seconds;
        double b = ((const PlannedMove *) right)->vm->forecast->median_seconds;

        return (a < b) - (a > b);
}

static void set_open_moves(Agent *agent, Reviewer *reviewer, size_t count) {
        reviewer->n_open = count;
        agent->status.emptying = count > 0;
}

/* The longest-lived go first, since the others may end meanwhile. */
static void propose(Agent *agent, Reviewer *reviewer) {
        g_autoptr(GArray) moves = g_array_new(false, false, sizeof(PlannedMove));

        LIST_FOREACH(Vm, vm, agent->vms) {
                PlannedMove move = { vm, { g_hash_table_lookup(reviewer->evaluation.targets, vm) } };

                g_array_append_val(moves, move);
        }
        g_array_sort(moves, compare_remaining);

        set_open_moves(agent, reviewer, moves->len);
        reviewer->any_started = false;
        mover_propose(agent,
                      REASON_CONSOLIDATE,
                      reviewer->stored->id,
                      &g_array_index(moves, PlannedMove, 0),
                      moves->len);
}

/* Each of the moves may cost its share of what emptying this host would gain after its own. */
static void ask_to_join_room(Agent *agent, const JoiningPlan *plan, const Evaluation *evaluation) {
        double gain_seconds = evaluation->payoff.benefit - forecast_host_survival(agent)->cost[0];

        for (size_t i = 0; i < plan->count; i++) {
                DefragmentRequest values = { plan->moves[i].size,
                                             plan->moves[i].to->name,
                                             gain_seconds / (double) plan->count };
                _cleanup_record_ DefragmentRequest *request =
                        record_from(&defragment_request_schema, &values);

                actions_send(agent->actions, plan->moves[i].from->name, request);
        }
}

static void note_move_ended(Agent *agent, Reviewer *reviewer, Evaluator *evaluator, const Move *move) {
        if (reviewer->n_open == 0 || move->decision_id != reviewer->stored->id)
                return;

        set_open_moves(agent, reviewer, reviewer->n_open - 1);
        if (move->started_usec != 0 && !reviewer->any_started) {
                reviewer->any_started = true;
                promises_count(
                        agent, reviewer->evaluation.payoff.benefit, reviewer->evaluation.promise_seconds);
        }
        if (move->started_usec != 0 && reviewer->evaluation.by_model)
                account_charge_move(&evaluator->learned.account);

        /* One failure cancels the rest, so it is the one to tell of. */
        if (move->outcome != OUTCOME_MOVED && agent_vm(agent, move->vm_id) &&
            (!reviewer->setback ||
             (reviewer->setback->outcome == OUTCOME_CANCELLED && move->outcome != OUTCOME_CANCELLED))) {
                record_unref(reviewer->setback);
                reviewer->setback = record_new(&move_schema);
                reviewer->setback->outcome = move->outcome;
                reviewer->setback->vm_name = xstrdup(move->vm_name);
                reviewer->setback->detail = xstrdup(move->detail);
        }
        if (reviewer->n_open > 0)
                return;

        _cleanup_record_ Move *setback = TAKE_PTR(reviewer->setback);
        Decision *decision = record_copy(reviewer->stored);
        set_string(&decision->outcome, setback ? name_of(&outcome_names, (int) setback->outcome) : "moved");
        if (setback) {
                free(decision->explanation);
                decision->explanation = xasprintf("%s But %s stayed: %s",
                                                  reviewer->stored->explanation,
                                                  strempty(setback->vm_name),
                                                  strempty(setback->detail));
                free(decision->summary);
                decision->summary = xasprintf("larsd began to empty %s, but %s stayed. %s",
                                              agent->name,
                                              strempty(setback->vm_name),
                                              strempty(setback->detail));
        }
        store(agent, reviewer, decision);

        reviewer->n_setbacks = setback ? MIN(reviewer->n_setbacks + 1, RETRY_DOUBLINGS_MAX) : 0;
        evaluator->retry_usec = setback ? agent->now_usec + (agent->pace_usec << reviewer->n_setbacks) : 0;
}

void review_on_notice(Agent *agent, Reviewer *reviewer, Evaluator *evaluator, const Notice *notice) {
        if (notice->kind == NOTICE_VM_ADDED)
                reviewer->was_busy = true;
        else if (notice->kind == NOTICE_VM_REMOVED)
                evaluation_forget_vm(&reviewer->evaluation, notice->vm);
        else if (notice->kind == NOTICE_MOVE_ENDED)
                note_move_ended(agent, reviewer, evaluator, notice->move);
}

/* --- The review --- */

static ModelVerdict model_verdict_of(const Evaluation *evaluation) {
        if (!evaluation->by_model)
                return (ModelVerdict){ 0 };
        return (ModelVerdict){ evaluation->rationale == RATIONALE_HELD_BACK,
                               evaluation->rationale == RATIONALE_PAYS,
                               evaluation->payoff.cost,
                               evaluation->rank.n_busy };
}

void review(Agent *agent, Reviewer *reviewer, Evaluator *evaluator) {
        Evaluation *evaluation = &reviewer->evaluation, before = *evaluation;

        reviewer->revision++;
        account_update(agent, &evaluator->learned.account);
        if (reviewer->n_open > 0) {
                evaluation->rationale = RATIONALE_MOVING;
                evaluation->time_usec = agent->now_usec;
        } else {
                evaluation_done(&before);
                *evaluation = evaluate(agent, evaluator, before.rationale);
        }

        ModelVerdict verdict = model_verdict_of(evaluation);
        account_note_verdict(agent, &evaluator->learned.account, &verdict);
        record_if_new(agent, reviewer, evaluator, &before);
        if (evaluation->rationale != before.rationale)
                actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);

        reviewer->cause.trigger = TRIGGER_TIME;
        set_string(&reviewer->cause.detail, NULL);

        if (evaluation->rationale == RATIONALE_PAYS && agent->settings->mode == MODE_ACT) {
                promises_begin(agent, &evaluator->promises);
                propose(agent, reviewer);
        } else if (evaluation->asks_to_join)
                ask_to_join_room(agent, &evaluator->asked, evaluation);
}
