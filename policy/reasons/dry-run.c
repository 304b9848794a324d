/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Begins, advances and forgets dry runs. */

#include "policy/reasons/dry-run.h"

#include <errno.h>

#include "base/alloc.h"
#include "policy/host/backoff.h"
#include "policy/reasons/drain.h"

/* Any user may ask for one, and each keeps libvirt busy on several hosts. */
#define UNDER_WAY_MAX 3
#define KEPT_MAX 16
#define KEEP_USEC USEC_PER_MINUTE

static void dry_run_free(void *pointer) {
        DryRun *run = pointer;

        survey_free(run->survey);
        record_unref(run->plan);
        free(run);
}

GPtrArray *dry_runs_new(void) {
        return g_ptr_array_new_with_free_func(dry_run_free);
}

int dry_run_begin(Agent *agent, GPtrArray *runs, const RequestOptions *options, Answer *answer) {
        size_t under_way = 0;

        LIST_FOREACH(const DryRun, run, runs)
                under_way += run->survey != NULL;
        if (under_way >= UNDER_WAY_MAX)
                return error_set(&answer->error,
                                 -EPERM,
                                 "%d dry runs are under way; try again when one has ended.",
                                 UNDER_WAY_MAX);

        _cleanup_record_ Drain *drain = drain_draft(agent->now_usec, options);
        DryRun *run = new0(DryRun, 1);
        *run = (DryRun){ random_u64(&agent->random) | 1, survey_new(agent, drain) };
        survey_add_all(agent, run->survey, false);
        g_ptr_array_add(runs, run);
        answer->job_id = run->id;
        return 0;
}

const DryRun *dry_run_find(const GPtrArray *runs, uint64_t id) {
        LIST_FOREACH(const DryRun, run, runs)
                if (run->id == id)
                        return run;
        return NULL;
}

void dry_runs_task_done(Agent *agent, GPtrArray *runs, const TaskResult *result) {
        LIST_FOREACH(const DryRun, run, runs)
                survey_task_done(agent, run->survey, result);
}

/* No trial shows whether such a cause has gone. */
static void warn_of_failures(const Agent *agent, Drain *plan) {
        LIST_FOREACH(DrainStep, step, plan->steps) {
                const Vm *vm = agent_vm(agent, step->vm_id);
                const char *failure = vm && !step->detail ? backoff_failure(agent, vm) : NULL;

                if (failure)
                        step->detail = xasprintf(
                                "It passes the checks, but its last move did not succeed. %s", failure);
        }
}

void dry_runs_run(Agent *agent, GPtrArray *runs) {
        for (guint i = 0; i < runs->len;) {
                DryRun *run = runs->pdata[i];

                if (run->survey && survey_run(agent, run->survey)) {
                        run->plan = record_ref(run->survey->result);
                        warn_of_failures(agent, run->plan);
                        survey_free(TAKE_PTR(run->survey));
                }
                if (run->plan &&
                    (runs->len > KEPT_MAX || agent_reasons_due(agent, run->plan->started_usec + KEEP_USEC)))
                        g_ptr_array_remove_index(runs, i);
                else
                        i++;
        }
}
