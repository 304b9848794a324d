/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Who leaves a draining host, when, and where to. Every VM is moved at the latest safe moment, so those that
 * end before theirs need no move; and the longest-lived go first, which gives the others the most time to
 * end. */

#include "policy/reasons/drain-record.h"
#include "policy/reasons/findings.h"

/* Appends what is to come to drain->steps, in order, and sets drain->done_usec. It changes nothing else. If
 * the drain is the `current` one, a dormant VM that failed to start in it counts as blocked, and so does a
 * VM whose move the operator has cancelled. `findings` may be NULL. */
void drain_plan(const Agent *agent, usec_t now_usec, Drain *drain, bool current, GHashTable *findings);

/* Appends a step for each running VM in a list of VmFindings, as if no other moved. They have no times. */
void drain_plan_each_alone(const Agent *agent, Drain *drain, const GPtrArray *surveyed);
