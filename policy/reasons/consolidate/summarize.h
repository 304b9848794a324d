/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Puts an evaluation of this host into a sentence or two for a newcomer. explain.h gives the figures. Each
 * function returns a new string, and changes nothing. */

#include "policy/reasons/consolidate/evaluate.h"

/* Says whether the host is to be emptied, and why. */
char *summarize_host(const Agent *agent, const Evaluator *evaluator, const Evaluation *evaluation);
/* Says what that means for a VM that has no move, and that nothing else keeps here. */
char *
summarize_vm(const Agent *agent, const Evaluator *evaluator, const Evaluation *evaluation, const Vm *vm);
