/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* One review: judge, record the decision if it is a new one, and hand any moves to the mover. */

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "policy/mover.h"
#include "policy/plan/state.h"

#define MEMO_KEY "memo"
/* After a plan that went wrong the wait starts at two paces, and doubles this many times. */
#define RETRY_DOUBLINGS_MAX 7

DEFINE_SCHEMA(planner_memo_schema,
              PlannerMemo,
              U64_FIELD("DecisionId", PlannerMemo, decision_id),
              DOUBLE_FIELD("DemandSquares", PlannerMemo, demand_squares),
              DOUBLE_FIELD("DemandSeconds", PlannerMemo, demand_seconds),
              STRUCT_FIELD("ClosedStrays", PlannerMemo, closed_strays, strays_schema),
              STRUCT_FIELD("EmptyStrays", PlannerMemo, empty_strays, strays_schema),
              STRUCT_FIELD("Crowding", PlannerMemo, crowding, crowding_schema),
              STRUCT_FIELD("Account", PlannerMemo, account, account_schema));

void review_store_memo(Agent *agent) {
        _cleanup_record_ PlannerMemo *memo = record_new(&planner_memo_schema);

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
        actions_notice(agent->actions, TOPIC_DECISION, NULL, decision);
}

/* Takes over the reference. */
static void store(Agent *agent, Decision *decision) {
        Planner *planner = agent->planner;

        record_unref(planner->stored);
        planner->stored = decision;
        record_assign(&planner->latest, NULL);
        planner_record(agent, decision);
}

static bool hangs_on_lifetimes(Ground ground) {
        return ground == GROUND_ENDING || ground == GROUND_LATER || ground == GROUND_NOT_LASTING ||
               ground == GROUND_UNSURE;
}

/* Peers write all the time, so the last event before a review is seldom the reason for its verdict. */
static void find_trigger(const Agent *agent, Ground before, Decision *decision) {
        const Planner *planner = agent->planner;
        const Vm *shifted = forecast_most_shifted(agent);
        Cause cause = planner->cause;
        bool outside = cause.trigger == TRIGGER_TIME || cause.trigger == TRIGGER_FLEET ||
                       cause.trigger == TRIGGER_PREDICTION;

        if (planner->deferred.detail && (decision->verdict == VERDICT_MOVE || before == GROUND_JUST_NEEDED))
                cause = planner->deferred;
        else if (outside && shifted && hangs_on_lifetimes(before) &&
                 ground_is_surplus(planner->judgement.ground))
                cause = (Cause){ TRIGGER_PREDICTION, shifted->life.name };

        decision->trigger = cause.trigger;
        decision->trigger_detail = xstrdup(cause.detail);
}

static void record(Agent *agent, const Judgement *before) {
        Planner *planner = agent->planner;
        Ground ground = planner->judgement.ground;
        const char *outcome = explain_outcome(agent, ground);
        const Decision *old = planner->stored;
        Decision heading = { .verdict = ground_verdict(ground) };

        find_trigger(agent, before->ground, &heading);
        /* A verdict that only waits for a formality is still owed to what brought it about. */
        if (ground != GROUND_JUST_NEEDED && ground != GROUND_SETTLING && ground != GROUND_MEASURING)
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
                actions_notice(agent->actions, TOPIC_VM, vm->life.vm_id, NULL);
        }
}

static int compare_remaining(const void *left, const void *right) {
        double a = ((const Proposal *) left)->vm->forecast->median_seconds;
        double b = ((const Proposal *) right)->vm->forecast->median_seconds;

        return (a < b) - (a > b);
}

/* The longest-lived go first, since the others may end meanwhile. */
static void propose(Agent *agent) {
        Planner *planner = agent->planner;
        g_autoptr(GArray) proposals = g_array_new(false, false, sizeof(Proposal));

        LIST_FOREACH(Vm, vm, agent->vms) {
                Proposal proposal = { vm, vm->forecast->target };

                g_array_append_val(proposals, proposal);
        }
        g_array_sort(proposals, compare_remaining);

        planner->n_planned = proposals->len;
        planner->n_ended = 0;
        mover_propose(agent,
                      REASON_CONSOLIDATE,
                      planner->stored->id,
                      &g_array_index(proposals, Proposal, 0),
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
        if (planner->judgement.ground != before.ground)
                actions_notice(agent->actions, TOPIC_HOST, NULL, NULL);
        planner->cause.trigger = TRIGGER_TIME;
        set_string(&planner->cause.detail, NULL);

        if (planner->judgement.ground == GROUND_PAYS && agent->settings->mode == MODE_ACT)
                propose(agent);
}

const Decision *planner_decision(const Agent *agent) {
        Planner *planner = agent->planner;

        if (!planner->stored || planner->n_planned > planner->n_ended ||
            !streq(planner->stored->outcome, explain_outcome(agent, planner->judgement.ground)))
                return planner->stored;

        if (!planner->latest) {
                planner->latest = record_copy(planner->stored);
                explain(agent, planner->latest);
        }
        return planner->latest;
}
