/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Collects what the planner of a roll needs to know. */

#include "cli/roll/crew.h"

/* Has each host that is waiting try its drain, and returns a list of RollFinding. `between` is called after
 * each host, and ends the survey by returning false; it may be NULL. */
GPtrArray *survey_findings(
        const Crew *crew, const Roll *roll, DrainFallback fallback, bool (*between)(void *), void *userdata);

/* Asks the fleet how it stands now, and gives the plan for the hosts that are waiting. */
int survey_plan(Crew *crew, const Roll *roll, RollOptions options, RollPlan **ret, Error *error);
