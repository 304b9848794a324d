/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The reason "consolidate": schedules the reviews of whether this host should close and be emptied. News
 * only makes a review due, and reviews keep a least interval, so the work stays bounded however fast VMs
 * and peers change. */

#include "policy/reasons/consolidate/consolidate.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/demand-history.h"
#include "policy/fleet/forecast.h"
#include "policy/fleet/summaries.h"
#include "policy/reasons/consolidate/review.h"
#include "policy/reasons/consolidate/summarize.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/ops.h"
#include "policy/reasons/placement.h"

/* Peers' evidence on lifetimes renews the forecast at most this often. */
#define EVIDENCE_PACES 8
/* News from elsewhere waits this long for each host by which this one is away from closing, up to a limit.
 */
#define BACKOFF_PACES_PER_HOST 2.0
#define BACKOFF_PACES_MAX 16
/* The record is stored with each new decision, and otherwise this often. */
#define STORE_PACES 1024
#define RECORD_KEY "memo"

DEFINE_SCHEMA(consolidation_record_schema,
              ConsolidationRecord,
              U64_FIELD("DecisionId", ConsolidationRecord, decision_id),
              DOUBLE_FIELD("DemandSquares", ConsolidationRecord, demand_squares),
              DOUBLE_FIELD("DemandSeconds", ConsolidationRecord, demand_seconds),
              STRUCT_FIELD("ClosedStrays", ConsolidationRecord, closed_strays, strays_schema),
              STRUCT_FIELD("EmptyStrays", ConsolidationRecord, empty_strays, strays_schema),
              STRUCT_FIELD("Crowding", ConsolidationRecord, crowding, crowding_schema),
              STRUCT_FIELD("Account", ConsolidationRecord, account, model_balance_schema),
              STRUCT_FIELD("Savings", ConsolidationRecord, savings, savings_schema),
              STRUCT_FIELD("Promise", ConsolidationRecord, promise, open_promise_schema));

typedef struct Consolidation {
        Evaluator evaluator;
        Reviewer *reviewer;
        usec_t review_due_usec;
        usec_t stored_usec;
} Consolidation;

static Consolidation *state_of(const Agent *agent) {
        return agent->reason_states[REASON_CONSOLIDATE];
}

static const Evaluation *last_evaluation(const Agent *agent) {
        return review_evaluation(state_of(agent)->reviewer);
}

static void *state_new(Agent *agent) {
        Consolidation *state = new0(Consolidation, 1);

        state->evaluator.demand = demand_new();
        promises_init(&state->evaluator.promises);
        state->evaluator.draw_seed = random_u64(&agent->random);
        state->reviewer = reviewer_new();
        return state;
}

static void state_free(void *pointer) {
        Consolidation *state = pointer;

        free(state->evaluator.demand);
        promises_done(&state->evaluator.promises);
        learned_done(&state->evaluator.learned);
        reviewer_free(state->reviewer);
        free(state);
}

void consolidate_set_unread(Agent *agent) {
        state_of(agent)->evaluator.unread = true;
}

void consolidate_set_training_hook(Agent *agent, const TrainingHook *hook) {
        state_of(agent)->evaluator.learned.training_hook = *hook;
}

Decision *consolidate_describe(const Agent *agent) {
        return review_describe(agent, state_of(agent)->reviewer, &state_of(agent)->evaluator);
}

char *consolidate_summarize(const Agent *agent, const Vm *vm) {
        const Evaluator *evaluator = &state_of(agent)->evaluator;

        return vm ? summarize_vm(agent, evaluator, last_evaluation(agent), vm)
                  : summarize_host(agent, evaluator, last_evaluation(agent));
}

uint64_t consolidate_revision(const Agent *agent) {
        return review_revision(state_of(agent)->reviewer);
}

bool consolidate_vm_verdict(const Agent *agent,
                            const Vm *vm,
                            Verdict *ret_verdict,
                            const char **ret_target) {
        return review_vm_verdict(state_of(agent)->reviewer, vm, ret_verdict, ret_target);
}

/* --- What is stored --- */

ConsolidationRecord *consolidate_record(const Agent *agent) {
        const Evaluator *evaluator = &state_of(agent)->evaluator;
        ConsolidationRecord *record = record_new(&consolidation_record_schema);
        DemandSwings swings = demand_swings(evaluator->demand);

        *record = (ConsolidationRecord){
                .decision_id = decisions_last_id(agent),
                .demand_squares = swings.squares,
                .demand_seconds = swings.seconds,
                .closed_strays = agent->status.closed_strays,
                .empty_strays = agent->status.empty_strays,
                .crowding = agent->status.crowding,
                .account = evaluator->learned.account.balance,
                .savings = agent->status.savings,
                .promise = evaluator->promises.open,
        };
        record->promise.vm_ids = xstrdup(record->promise.vm_ids);
        return record;
}

static void store(Agent *agent) {
        _cleanup_record_ ConsolidationRecord *record = consolidate_record(agent);

        actions_store(agent->actions, TABLE_CONSOLIDATION, RECORD_KEY, record, false, 0);
        state_of(agent)->stored_usec = agent->now_usec;
}

static void restore(Agent *agent, const ConsolidationRecord *record) {
        Evaluator *evaluator = &state_of(agent)->evaluator;

        decisions_restore_last_id(agent, record->decision_id);
        if (!figure_is_sane(record->demand_squares) || !figure_is_sane(record->demand_seconds) ||
            !crowding_is_sane(record->crowding) || !strays_are_sane(record->closed_strays) ||
            !strays_are_sane(record->empty_strays) || !figure_is_sane(fabs(record->account.balance_seconds)))
                return;

        demand_restore_swings(evaluator->demand,
                              (DemandSwings){ record->demand_squares, record->demand_seconds });
        agent->status.closed_strays = record->closed_strays;
        agent->status.empty_strays = record->empty_strays;
        agent->status.crowding = record->crowding;
        evaluator->learned.account.balance = record->account;
        promises_restore(agent, &evaluator->promises, record->savings, &record->promise);
}

static void on_event(Agent *agent, const Event *event) {
        if (event->kind == EVENT_RESTORE && event->table == TABLE_CONSOLIDATION)
                restore(agent, event->record);
        else if (event->kind == EVENT_MESSAGE && record_schema(event->record) == &moved_vm_ended_schema &&
                 promises_receive(agent, &state_of(agent)->evaluator.promises, event->record)) {
                store(agent);
                summaries_send_soon(agent);
        }
}

/* --- News --- */

/* A host that is far from closing, or whose advice waits for the operator, can take its time over news from
 * elsewhere. */
static unsigned backoff_paces(const Agent *agent) {
        const Evaluation *evaluation = last_evaluation(agent);

        if (evaluation->rationale == RATIONALE_PAYS && !agent->status.emptying)
                return BACKOFF_PACES_MAX;
        if (rationale_is_surplus(evaluation->rationale))
                return 1;
        return (unsigned) CLAMP(evaluation->rank.distance * BACKOFF_PACES_PER_HOST, 1, BACKOFF_PACES_MAX);
}

static void schedule_review(Agent *agent, Trigger trigger, const char *detail) {
        Consolidation *state = state_of(agent);

        review_note_trigger(state->reviewer, trigger, detail);
        agent_schedule(agent,
                       &state->review_due_usec,
                       last_evaluation(agent)->time_usec,
                       trigger == TRIGGER_FLEET ? backoff_paces(agent) : 1);
        if (trigger == TRIGGER_SETTINGS) {
                state->review_due_usec = 0;
                summaries_send_now(agent);
        }
}

static void on_notice(Agent *agent, const Notice *notice) {
        Consolidation *state = state_of(agent);
        Resources from, to;

        if (demand_change_in(agent, notice, &from, &to)) {
                trends_note_change(agent, &state->evaluator.learned.trends, from, to);
                demand_note_change(state->evaluator.demand, from, to);
        }
        promises_on_notice(agent, &state->evaluator.promises, notice);
        review_on_notice(agent, state->reviewer, &state->evaluator, notice);
        switch (notice->kind) {
        case NOTICE_REVIEW_WANTED:
                schedule_review(agent, notice->trigger, notice->detail);
                break;
        case NOTICE_VM_ADDED:
                demand_note_arrival(agent, state->evaluator.demand, notice->vm);
                agent_request_review(agent, TRIGGER_VM_CAME, notice->vm->life.name);
                break;
        case NOTICE_VM_REMOVED:
                agent_request_review(agent, TRIGGER_VM_WENT, notice->vm->life.name);
                break;
        case NOTICE_VM_EXITED:
                agent_request_review(agent, TRIGGER_PREDICTION, notice->life->name);
                break;
        case NOTICE_MOVE_ENDED:
                agent_request_review(agent, TRIGGER_MOVE_ENDED, notice->move->vm_name);
                break;
        case NOTICE_PEER_SUMMARY:
                if (agent->vms->len > 0)
                        schedule_review(agent, TRIGGER_FLEET, notice->detail);
                break;
        case NOTICE_NEW_EVIDENCE:
                forecast_schedule(agent, MAX(EVIDENCE_PACES, backoff_paces(agent)));
                break;
        case NOTICE_DECISION_NUMBERED:
                store(agent);
                break;
        default:
                break;
        }
}

/* --- Running --- */

static HostState current_state(const Agent *agent) {
        if (!agent->host_up || agent->status.sleeping)
                return HOST_UNKNOWN;
        if (agent->status.maintenance)
                return HOST_MAINTENANCE;
        if (agent->n_bookings > 0)
                return HOST_OPEN;
        if (agent->vms->len == 0)
                return HOST_EMPTY;
        return rationale_is_closed(last_evaluation(agent)->rationale) ? HOST_CLOSED : HOST_OPEN;
}

/* Peers hear of a new state at once. */
static void update_status(Agent *agent) {
        LocalStatus *status = &agent->status;
        HostState state = current_state(agent);
        bool surplus = state == HOST_CLOSED && rationale_is_surplus(last_evaluation(agent)->rationale);
        bool joining = surplus && last_evaluation(agent)->rationale == RATIONALE_JOINING;

        if (joining != status->joining) {
                status->joining = joining;
                summaries_send_now(agent);
        }
        if (surplus != status->surplus) {
                status->surplus = surplus;
                status->surplus_usec = agent->now_usec;
                summaries_send_now(agent);
        }
        if (state != status->state) {
                if (status->state == HOST_CLOSED && state == HOST_OPEN)
                        demand_note_opened(agent, state_of(agent)->evaluator.demand);
                status->state = state;
                status->state_usec = agent->now_usec;
                summaries_send_now(agent);
        }
        summaries_send_soon(agent);
}

static bool passes_with_time(Rationale rationale) {
        return rationale == RATIONALE_SETTLING || rationale == RATIONALE_MEASURING ||
               rationale == RATIONALE_RETRYING || rationale == RATIONALE_JUST_NEEDED ||
               rationale == RATIONALE_RATIONED || rationale == RATIONALE_JOINING;
}

static void run_review(Agent *agent) {
        Consolidation *state = state_of(agent);

        demand_history_update(agent);
        demand_update(agent, state->evaluator.demand);
        promises_update(agent, &state->evaluator.promises);
        review(agent, state->reviewer, &state->evaluator);

        /* The model's wish to wait may pass with time too. */
        const Evaluation *evaluation = last_evaluation(agent);
        state->review_due_usec = USEC_INFINITY;
        if (passes_with_time(evaluation->rationale) || demand_has_open_question(state->evaluator.demand))
                schedule_review(agent, TRIGGER_TIME, NULL);
        else if (evaluation->by_model && rationale_verdict(evaluation->rationale) != VERDICT_MOVE)
                state->review_due_usec = agent->now_usec + BACKOFF_PACES_MAX * agent->pace_usec;

        update_status(agent);
        if (agent->now_usec >= state->stored_usec + STORE_PACES * agent->pace_usec)
                store(agent);
}

static usec_t review_if_due(Agent *agent) {
        Consolidation *state = state_of(agent);
        bool due = agent->now_usec >= state->review_due_usec || current_state(agent) != agent->status.state;

        if (forecast_is_due(agent) || (due && forecast_is_stale(agent))) {
                const Vm *shifted = forecast_renew(agent, backoff_paces(agent));

                if (shifted)
                        review_note_trigger(state->reviewer, TRIGGER_PREDICTION, shifted->life.name);
                placement_update_class(agent);
                due = true;
        }
        if (due)
                run_review(agent);
        return MIN(forecast_due_usec(agent), state->review_due_usec);
}

static bool confirm(Agent *agent, _unused_ const Move *move, Error *why) {
        return evaluation_still_holds(agent, &state_of(agent)->evaluator, last_evaluation(agent), why);
}

const ReasonOps consolidate_ops = {
        .state_new = state_new,
        .state_free = state_free,
        .on_event = on_event,
        .on_notice = on_notice,
        .poll = review_if_due,
        .confirm = confirm,
};
