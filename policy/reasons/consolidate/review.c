/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One review: judge, record the decision if it is a new one, and hand any moves to the mover. */

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "policy/move/mover.h"
#include "policy/reasons/consolidate/state.h"

#define MEMO_KEY "memo"
/* After a plan that went wrong the wait starts at two paces, and doubles this many times. */
#define RETRY_DOUBLINGS_MAX 7

DEFINE_SCHEMA(consolidation_record_schema,
              ConsolidationRecord,
              U64_FIELD("DecisionId", ConsolidationRecord, decision_id),
              DOUBLE_FIELD("DemandSquares", ConsolidationRecord, demand_squares),
              DOUBLE_FIELD("DemandSeconds", ConsolidationRecord, demand_seconds),
              STRUCT_FIELD("ClosedStrays", ConsolidationRecord, closed_strays, strays_schema),
              STRUCT_FIELD("EmptyStrays", ConsolidationRecord, empty_strays, strays_schema),
              STRUCT_FIELD("Crowding", ConsolidationRecord, crowding, crowding_schema),
              STRUCT_FIELD("Account", ConsolidationRecord, account, account_schema));

void review_store_memo(Agent *agent) {
        _cleanup_record_ ConsolidationRecord *memo = record_new(&consolidation_record_schema);

        *memo = agent->planner->memo;
        actions_store(agent->actions, TABLE_PLANNER, MEMO_KEY, memo, false, 0);
        agent->planner->memo_usec = agent->now_usec;
}

void planner_record(Agent *agent, Decision *decision) {
        char key[FORMAT_MAX];

        if (decision->id == 0) {
                decision->id = ++agent->planner->memo.decision_id;
                review_store_memo(agent);
        }
        (void) snprintf(key, sizeof(key), "%020" PRIu64, decision->id);
        actions_store(agent->actions, TABLE_DECISIONS, key, decision, true, 0);
        actions_announce(agent->actions, TOPIC_DECISION, NULL, decision);
}

/* Takes over the reference. */
static void store(Agent *agent, Decision *decision) {
        Planner *planner = agent->planner;

        record_unref(planner->stored);
        planner->stored = decision;
        record_assign(&planner->latest, NULL);
        planner_record(agent, decision);
}

static bool hangs_on_lifetimes(Rationale rationale) {
        return rationale == RATIONALE_ENDING || rationale == RATIONALE_LATER ||
               rationale == RATIONALE_NOT_LASTING || rationale == RATIONALE_UNSURE;
}

/* Peers write all the time, so the last event before a review is seldom the reason for its verdict. */
static void find_trigger(const Agent *agent, Rationale before, Decision *decision) {
        const Planner *planner = agent->planner;
        const Vm *shifted = forecast_most_shifted(agent);
        Cause cause = planner->cause;
        bool outside = cause.trigger == TRIGGER_TIME || cause.trigger == TRIGGER_FLEET ||
                       cause.trigger == TRIGGER_PREDICTION;

        if (planner->deferred.detail &&
            (decision->verdict == VERDICT_MOVE || before == RATIONALE_JUST_NEEDED))
                cause = planner->deferred;
        else if (outside && shifted && hangs_on_lifetimes(before) &&
                 rationale_is_surplus(planner->judgement.rationale))
                cause = (Cause){ TRIGGER_PREDICTION, shifted->life.name };

        decision->trigger = cause.trigger;
        decision->trigger_detail = xstrdup(cause.detail);
}

static void record(Agent *agent, const Judgement *before) {
        Planner *planner = agent->planner;
        Rationale rationale = planner->judgement.rationale;
        const char *outcome = explain_outcome(agent, rationale);
        const Decision *old = planner->stored;
        Decision heading = { .verdict = rationale_verdict(rationale) };

        find_trigger(agent, before->rationale, &heading);
        /* A verdict that only waits for a formality is still owed to what brought it about. */
        if (rationale != RATIONALE_JUST_NEEDED && rationale != RATIONALE_SETTLING &&
            rationale != RATIONALE_MEASURING)
                set_string(&planner->deferred.detail, NULL);
        else if (!planner->deferred.detail)
                planner->deferred = (Cause){ heading.trigger, xstrdup(strempty(heading.trigger_detail)) };

        if (old && old->verdict == heading.verdict && streq(old->outcome, outcome) &&
            !counsel_has_news(agent, &before->opinion)) {
                free(heading.trigger_detail);
                return;
        }

        Decision *decision = record_new(&decision_schema);
        *decision = heading;
        decision->id = ++planner->memo.decision_id;
        decision->time_usec = agent->now_usec;
        decision->outcome = xstrdup(outcome);
        explain(agent, decision);
        store(agent, decision);
        review_store_memo(agent);

        LIST_FOREACH(const Vm, vm, agent->vms) {
                vm->forecast->decided_seconds = vm->forecast->median_seconds;
                actions_announce(agent->actions, TOPIC_VM, vm->life.vm_id, NULL);
        }
}

static int compare_remaining(const void *left, const void *right) {
        double a = ((const PlannedMove *) left)->vm->forecast->median_seconds;
        double b = ((const PlannedMove *) right)->vm->forecast->median_seconds;

        return (a < b) - (a > b);
}

/* The longest-lived go first, since the others may end meanwhile. */
static void propose(Agent *agent) {
        Planner *planner = agent->planner;
        g_autoptr(GArray) proposals = g_array_new(false, false, sizeof(PlannedMove));

        LIST_FOREACH(Vm, vm, agent->vms) {
                PlannedMove proposal = { vm, vm->forecast->target };

                g_array_append_val(proposals, proposal);
        }
        g_array_sort(proposals, compare_remaining);

        planner->n_planned = proposals->len;
        planner->n_ended = 0;
        mover_propose(agent,
                      REASON_CONSOLIDATE,
                      planner->stored->id,
                      &g_array_index(proposals, PlannedMove, 0),
                      proposals->len);
}

void review_move_ended(Agent *agent, const Move *move) {
        Planner *planner = agent->planner;

        if (planner->n_ended == planner->n_planned || move->decision_id != planner->stored->id)
                return;

        /* One failure cancels the rest, so it is the one to tell of. */
        planner->n_ended++;
        if (move->started_usec != 0)
                account_move_started(agent);
        if (move->outcome != OUTCOME_MOVED && agent_vm(agent, move->vm_id) &&
            (!planner->setback ||
             (planner->setback->outcome == OUTCOME_CANCELLED && move->outcome != OUTCOME_CANCELLED))) {
                record_unref(planner->setback);
                planner->setback = record_new(&move_schema);
                planner->setback->outcome = move->outcome;
                planner->setback->vm_name = xstrdup(move->vm_name);
                planner->setback->detail = xstrdup(move->detail);
        }
        if (planner->n_ended < planner->n_planned)
                return;

        _cleanup_record_ Move *setback = TAKE_PTR(planner->setback);
        Decision *decision = record_copy(planner->stored);
        set_string(&decision->outcome, setback ? name_of(&outcome_names, (int) setback->outcome) : "moved");
        if (setback) {
                free(decision->explanation);
                decision->explanation = xasprintf("%s But %s stayed: %s",
                                                  planner->stored->explanation,
                                                  strempty(setback->vm_name),
                                                  strempty(setback->detail));
        }
        store(agent, decision);

        planner->n_setbacks = setback ? MIN(planner->n_setbacks + 1, RETRY_DOUBLINGS_MAX) : 0;
        planner->retry_usec = setback ? agent->now_usec + (planner->pace_usec << planner->n_setbacks) : 0;
}

void review(Agent *agent) {
        Planner *planner = agent->planner;
        Judgement before = planner->judgement;

        account_update(agent);
        planner->judgement = judge(agent);
        account_review(agent);
        record_assign(&planner->latest, NULL);
        record(agent, &before);
        if (planner->judgement.rationale != before.rationale)
                actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
        planner->cause.trigger = TRIGGER_TIME;
        set_string(&planner->cause.detail, NULL);

        if (planner->judgement.rationale == RATIONALE_PAYS && agent->settings->mode == MODE_ACT)
                propose(agent);
}

const Decision *planner_decision(const Agent *agent) {
        Planner *planner = agent->planner;

        if (!planner->stored || planner->n_planned > planner->n_ended ||
            !streq(planner->stored->outcome, explain_outcome(agent, planner->judgement.rationale)))
                return planner->stored;

        if (!planner->latest) {
                planner->latest = record_copy(planner->stored);
                explain(agent, planner->latest);
        }
        return planner->latest;
}
