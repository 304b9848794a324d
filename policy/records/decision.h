/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A verdict on this host, with the figures behind it. One is stored whenever the verdict changes. */

#include "policy/records/move.h"

/* What made the agent review its host. */
typedef enum Trigger {
        TRIGGER_TIME,
        TRIGGER_START,
        TRIGGER_VM_CAME,
        TRIGGER_VM_WENT,
        TRIGGER_VM_CHANGED,
        TRIGGER_PREDICTION,
        TRIGGER_FLEET,
        TRIGGER_SETTINGS,
        TRIGGER_MOVE_STARTING,
        TRIGGER_MOVE_ENDED,
} Trigger;

typedef enum Verdict {
        VERDICT_STAY, /* the host is needed, or moving never pays */
        VERDICT_WAIT, /* moving later, or letting the VMs end, beats moving now */
        VERDICT_MOVE,
} Verdict;

/* What a decision means for one VM. */
typedef struct Choice {
        char *vm_id;
        char *vm_name;
        char *target; /* empty if it stays */
        double cost_seconds;
        char *blocker;       /* why it can't move, if so */
        char *shadow_target; /* where the model would have sent it, under Policy=shadow */
} Choice;

typedef struct Decision {
        uint64_t id; /* rises, across restarts too */
        usec_t time_usec;
        Reason reason;
        Trigger trigger;
        char *trigger_detail; /* which VM or peer */
        Verdict verdict;
        char *summary;     /* for a newcomer, without figures; empty from an earlier release */
        char *explanation; /* with the figures */
        char *remedy;      /* what would change the verdict; may be empty */

        /* In seconds of host time. A move needs benefit > cost + risk. */
        double benefit_seconds;
        double promise_seconds; /* for how long a host that is emptied is expected to stay so; else 0 */
        double cost_seconds;
        double risk_seconds;
        double probability; /* that the placement is still optimal */

        GPtrArray *choices; /* Choice */
        char *outcome;      /* one word: "stayed", "advised", "moving", "moved", "emptied", "refused"... */

        DecisionPolicy policy; /* that made it: the rule, or the learned one */
        char *model_verdict;   /* a Verdict's name, if the model was asked */
        char *model_detail;    /* that in words, or why the rule decides in its place */
} Decision;

extern const Names trigger_names, verdict_names;
extern const Schema choice_schema, decision_schema;

/* Returns what the decision means for that VM, or NULL. The decision may be NULL. */
const Choice *decision_choice_of(const Decision *decision, const char *vm_id);

/* Returns whether it wants a move that hasn't been begun, since it is only advised or has to wait. */
bool decision_move_is_pending(const Decision *decision);

/* Returns the choice of a VM that can't move, if the decision's cost counts one, and otherwise NULL. Such a
 * VM counts as keeping its host on for the whole of Horizon=, so that cost isn't what any moves would take.
 */
const Choice *decision_unmovable_choice(const Decision *decision);
