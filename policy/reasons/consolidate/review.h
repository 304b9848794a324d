/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One review of this host: evaluate it, record the decision if it is a new one, and hand any moves to the
 * mover. The reviewer then follows those moves until the last has ended. */

#include "policy/reasons/consolidate/evaluate.h"

typedef struct Reviewer Reviewer;

Reviewer *reviewer_new(void);
void reviewer_free(Reviewer *reviewer);

/* Notes what calls for the next review, unless something that matters more already does. */
void review_note_trigger(Reviewer *reviewer, Trigger trigger, const char *detail);
/* Follows VMs as they come and go, and the ends of the moves that it has proposed. */
void review_on_notice(Agent *agent, Reviewer *reviewer, Evaluator *evaluator, const Notice *notice);

/* Makes a review. It sets agent->status.emptying while its moves are under way. */
void review(Agent *agent, Reviewer *reviewer, Evaluator *evaluator);

/* Returns the result of the last review. */
const Evaluation *review_evaluation(const Reviewer *reviewer);

/* See the functions of the same names in consolidate.h. */
uint64_t review_revision(const Reviewer *reviewer);
Decision *review_describe(const Agent *agent, const Reviewer *reviewer, const Evaluator *evaluator);
bool review_vm_verdict(const Reviewer *reviewer,
                       const Vm *vm,
                       Verdict *ret_verdict,
                       const char **ret_target);
