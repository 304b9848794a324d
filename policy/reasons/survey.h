/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A survey finds out where VMs could go now, by the checks of a real move on both hosts. It inspects each
 * VM, makes a plan, asks the targets by trials, and plans again with what they refused, until all of the
 * plan has passed. It books nothing, and it neither reads nor changes the refusals that real moves have met.
 */

#include "policy/reasons/drain-record.h"
#include "policy/reasons/findings.h"

typedef struct Survey {
        Drain *drain;         /* whose options it plans by; NULL to plan each VM as if it alone moved */
        GHashTable *findings; /* of the VMs that it covers */
        GPtrArray *order;     /* the same VmFindings, as they were added */
        GArray *trials;       /* uint64_t: the ids of those under way */
        usec_t started_usec;
        usec_t progress_usec; /* when an inspection or a trial last ended */
        Drain *result;        /* the plan, once it has ended */
} Survey;

/* Returns a new survey of no VM yet. A VM that it doesn't cover is planned by what is known of it. */
Survey *survey_new(Agent *agent, const Drain *drain);
/* Accepts NULL. */
void survey_free(Survey *survey);
/* Adds a VM that runs here or is dormant. With `heed_failures`, its failed and vetoed moves still count. */
void survey_add(const Agent *agent, Survey *survey, const char *vm_id, bool heed_failures);
/* Adds all that its drain would move. */
void survey_add_all(const Agent *agent, Survey *survey, bool heed_failures);

/* Takes any task's result. `survey` may be NULL. */
void survey_task_done(Agent *agent, Survey *survey, const TaskResult *result);
/* Takes the next step, and returns whether it has ended. Call it whenever the reasons run. */
bool survey_run(Agent *agent, Survey *survey);
