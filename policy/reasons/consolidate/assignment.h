/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Where this host's VMs would go if it were emptied. */

#include "policy/reasons/consolidate/closing.h"
#include "policy/reasons/consolidate/learned/inference.h"

/* For a surplus host: assigns every VM a target in closing->plan, in place of any earlier ones. Returns
 * false if some VM has none. */
bool closing_assign_targets(Closing *closing);
/* The same by the model, after it has given its opinion. */
bool closing_assign_learned_targets(Closing *closing, LearnedPolicy *learned);
