/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Builds, numbers and stores the Decision records of every reason, and keeps each reason's latest. */

#include "policy/core/context.h"

typedef struct Decisions Decisions;

Decisions *decisions_new(void);
void decisions_free(Decisions *decisions);

/* What a reason has decided. The members are those of a Decision, but the strings are only borrowed. */
typedef struct DecisionDraft {
        Reason reason;
        Trigger trigger;
        const char *trigger_detail;
        Verdict verdict;
        const char *outcome;
        const char *explanation;
        const char *remedy;
        double benefit_seconds;
        double cost_seconds;
        double risk_seconds;
        double probability;
        const char *summary; /* NULL if the explanation is plain enough to serve as that too */
} DecisionDraft;

/* Returns a new record, dated now, without an id. */
Decision *decision_new(const Agent *agent, const DecisionDraft *draft);
/* Adds what the decision means for one VM, and returns that. `target` and `blocker` may be NULL. */
Choice *decision_add_choice(Decision *decision,
                            const char *vm_id,
                            const char *vm_name,
                            const char *target,
                            double cost_seconds,
                            const char *blocker);

/* Return the outcome of a verdict to move, and the sentence that ends its explanation. Both depend on Mode=.
 */
const char *decision_outcome_of_moving(const Agent *agent);
const char *decision_note_on_mode(const Agent *agent);

/* Stores and announces a decision, or a change to one. A new one gets its id. */
void decision_record(Agent *agent, Decision *decision);

/* The last id that was given out, which is stored with consolidation's record. */
uint64_t decisions_last_id(const Agent *agent);
void decisions_restore_last_id(Agent *agent, uint64_t id);

/* Returns the decision in force of a reason that has something to say, or NULL. Don't keep it beyond the
 * next step. Consolidation and drains describe themselves, in consolidate_describe() and drain_describe().
 */
const Decision *decision_in_force(const Agent *agent, Reason reason);
/* Replaces it. NULL means that the reason has nothing more to say. */
void decision_put_in_force(Agent *agent, Reason reason, const Decision *decision);

/* Keeps a reason from deciding again before `usec`. */
void decision_postpone(Agent *agent, Reason reason, usec_t usec);
/* Returns whether that time has come. If not, the reasons will run then. */
bool decision_is_due(Agent *agent, Reason reason);

/* Records a move's outcome in the decision in force behind it, if there is one. */
void decision_move_ended(Agent *agent, const Move *move);
