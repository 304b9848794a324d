/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The reason "consolidate": closes this host when the fleet can do without it, and empties it when the host
 * time that this saves beats the cost and the risk. docs/design/decisions.md gives the reasoning.
 *
 * Its reviews go on under every Goal=, since they also renew the forecast and set the host's state. */

#include "policy/reasons/consolidate/learned/account.h"
#include "policy/reasons/consolidate/learned/training-hook.h"
#include "policy/reasons/consolidate/promises.h"

/* What it remembers across restarts: the one row of TABLE_CONSOLIDATION. */
typedef struct ConsolidationRecord {
        uint64_t decision_id;  /* the last, of any reason */
        double demand_squares; /* see DemandSwings */
        double demand_seconds;
        StrayArrivals closed_strays;
        StrayArrivals empty_strays;
        ForcedOpenings crowding;
        ModelBalance account;
        PastSavings savings;
        OpenPromise promise;
} ConsolidationRecord;

extern const Schema consolidation_record_schema;

/* Returns a new record of that as it stands. */
ConsolidationRecord *consolidate_record(const Agent *agent);

/* Returns a new record of the decision in force, with the latest figures; NULL before the first review. It
 * changes nothing, but may have to draw from the lifetime model, so don't call it for each VM. */
Decision *consolidate_describe(const Agent *agent);

/* Returns the last review's verdict in plain words, as a new string: for that VM, or with NULL for the host.
 * It is cheap enough to call for each VM. */
char *consolidate_summarize(const Agent *agent, const Vm *vm);

/* Returns a number that rises whenever consolidate_describe() is worth calling again. It is 0 before the
 * first review. */
uint64_t consolidate_revision(const Agent *agent);

/* Gives that decision's verdict, and the name of the VM's target or NULL. Returns false before the first
 * review. */
bool consolidate_vm_verdict(const Agent *agent, const Vm *vm, Verdict *ret_verdict, const char **ret_target);

/* Call these before the agent's first step. The first is for an agent whose decisions nobody reads, and
 * leaves out their summaries, and the probability and the risk of those that needed neither. */
void consolidate_set_unread(Agent *agent);
void consolidate_set_training_hook(Agent *agent, const TrainingHook *hook);
