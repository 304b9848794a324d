/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The operator's dry runs of a drain. Each is a survey of all VMs, whose plan is kept for a while. */

#include "policy/reasons/survey.h"

typedef struct DryRun {
        uint64_t id;
        Survey *survey; /* while it is under way */
        Drain *plan;    /* once it has ended */
} DryRun;

/* Returns a new, empty list of DryRun. */
GPtrArray *dry_runs_new(void);
/* Sets answer->job_id. Returns -EPERM if too many are under way. */
int dry_run_begin(Agent *agent, GPtrArray *runs, const RequestOptions *options, Answer *answer);
/* Returns NULL if there is none of that id. */
const DryRun *dry_run_find(const GPtrArray *runs, uint64_t id);

void dry_runs_task_done(Agent *agent, GPtrArray *runs, const TaskResult *result);
void dry_runs_run(Agent *agent, GPtrArray *runs);
