/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The one place that builds a Decision. */

#include "policy/reasons/decision.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"

/* After a move, summaries and readings need this long to show it. */
#define SETTLE_PACES 2

struct Decisions {
        uint64_t last_id;
        Decision *in_force[REASON_COUNT];
        usec_t next_usec[REASON_COUNT];
};

Decisions *decisions_new(void) {
        return new0(Decisions, 1);
}

void decisions_free(Decisions *decisions) {
        for (Reason reason = 0; reason < REASON_COUNT; reason++)
                record_unref(decisions->in_force[reason]);
        free(decisions);
}

Decision *decision_new(const Agent *agent, const DecisionDraft *draft) {
        Decision *decision = record_new(&decision_schema);

        *decision = (Decision){
                .time_usec = agent->now_usec,
                .reason = draft->reason,
                .trigger = draft->trigger,
                .trigger_detail = xstrdup(draft->trigger_detail),
                .verdict = draft->verdict,
                .outcome = xstrdup(draft->outcome),
                .summary = xstrdup(draft->summary ?: draft->explanation),
                .explanation = xstrdup(draft->explanation),
                .remedy = xstrdup(draft->remedy),
                .benefit_seconds = draft->benefit_seconds,
                .cost_seconds = draft->cost_seconds,
                .risk_seconds = draft->risk_seconds,
                .probability = draft->probability,
        };
        return decision;
}

Choice *decision_add_choice(Decision *decision,
                            const char *vm_id,
                            const char *vm_name,
                            const char *target,
                            double cost_seconds,
                            const char *blocker) {
        Choice *choice = record_new(&choice_schema);

        *choice = (Choice){
                xstrdup(vm_id), xstrdup(vm_name), xstrdup(target), cost_seconds, xstrdup(blocker)
        };
        list_append(&decision->choices, choice);
        return choice;
}

const char *decision_outcome_of_moving(const Agent *agent) {
        return agent->settings->mode == MODE_ACT ? "moving" : "advised";
}

const char *decision_note_on_mode(const Agent *agent) {
        return agent->settings->mode == MODE_ACT ? "" : " Nothing is moved, since Mode=advise.";
}

void decision_record(Agent *agent, Decision *decision) {
        char key[FORMAT_MAX];

        if (decision->id == 0) {
                decision->id = ++agent->decisions->last_id;
                agent_notify(agent, (Notice){ NOTICE_DECISION_NUMBERED });
        }

        (void) snprintf(key, sizeof(key), "%020" PRIu64, decision->id);
        actions_store(agent->actions, TABLE_DECISIONS, key, decision, true, 0);
        actions_announce(agent->actions, TOPIC_DECISION, NULL, decision);
}

uint64_t decisions_last_id(const Agent *agent) {
        return agent->decisions->last_id;
}

void decisions_restore_last_id(Agent *agent, uint64_t id) {
        agent->decisions->last_id = id;
}

const Decision *decision_in_force(const Agent *agent, Reason reason) {
        return agent->decisions->in_force[reason];
}

void decision_put_in_force(Agent *agent, Reason reason, const Decision *decision) {
        record_assign(&agent->decisions->in_force[reason], decision);
}

void decision_postpone(Agent *agent, Reason reason, usec_t usec) {
        agent->decisions->next_usec[reason] = usec;
}

bool decision_is_due(Agent *agent, Reason reason) {
        return agent_reasons_due(agent, agent->decisions->next_usec[reason]);
}

void decision_move_ended(Agent *agent, const Move *move) {
        const Decision *in_force = decision_in_force(agent, move->reason);

        if (!in_force || in_force->id != move->decision_id)
                return;

        _cleanup_record_ Decision *decision = record_copy(in_force);
        set_string(&decision->outcome, name_of(&outcome_names, (int) move->outcome));
        decision_record(agent, decision);
        decision_put_in_force(agent, move->reason, decision);
        decision_postpone(agent, move->reason, agent->now_usec + SETTLE_PACES * agent->pace_usec);
}
