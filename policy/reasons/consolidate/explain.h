/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Puts an evaluation of this host into words that an operator can act on. */

#include "policy/reasons/consolidate/evaluate.h"

/* Returns a new Decision without an id, with that trigger and outcome. It changes nothing. */
Decision *explain_evaluation(const Agent *agent,
                             const Evaluator *evaluator,
                             const Evaluation *evaluation,
                             Trigger trigger,
                             const char *trigger_detail,
                             const char *outcome);
