/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Surveys a drain's blocked VMs again and again, and all of them ahead of a deadline. */

#include "policy/reasons/drain-watch.h"

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/host/backoff.h"
#include "policy/reasons/survey.h"

/* The pause between two surveys doubles from the first of these to the second. */
#define PAUSE_MIN_USEC (3 * USEC_PER_SEC)
#define PAUSE_MAX_USEC (20 * USEC_PER_SEC)

/* How long a dormant VM rests that passes its trial, but failed when it was started paused. A saved one has
 * no image while it is loaded, so it is spared. */
#define SHUT_OFF_REST_USEC (30 * USEC_PER_SEC)
#define SAVED_REST_USEC (10 * USEC_PER_MINUTE)

struct DrainWatch {
        GHashTable *refused; /* Refused, by the VM's id */
        GHashTable *findings;
        Survey *survey; /* under way, or NULL */
        bool looked_ahead;
        usec_t due_usec; /* of the next survey, or 0 while nothing is refused */
        usec_t pause_usec;
};

static void refused_free(void *pointer) {
        free(((Refused *) pointer)->detail);
        free(pointer);
}

DrainWatch *drain_watch_new(void) {
        DrainWatch *watch = new0(DrainWatch, 1);

        *watch = (DrainWatch){ g_hash_table_new_full(g_str_hash, g_str_equal, free, refused_free),
                               findings_new(),
                               .pause_usec = PAUSE_MIN_USEC };
        return watch;
}

void drain_watch_free(DrainWatch *watch) {
        survey_free(watch->survey);
        g_hash_table_unref(watch->findings);
        g_hash_table_unref(watch->refused);
        free(watch);
}

const Refused *drain_watch_refused(const DrainWatch *watch, const char *vm_id) {
        return g_hash_table_lookup(watch->refused, vm_id);
}

GHashTable *drain_watch_findings(const DrainWatch *watch) {
        return watch->findings;
}

static void note_refusal(const Agent *agent, DrainWatch *watch, const DrainStep *step) {
        Refused *refused = g_hash_table_lookup(watch->refused, step->vm_id);

        if (!refused) {
                refused = new0(Refused, 1);
                refused->since_usec = agent->now_usec;
                g_hash_table_insert(watch->refused, xstrdup(step->vm_id), refused);
        }

        const Vm *vm = agent_vm(agent, step->vm_id);
        refused->failed = vm && step->fate == FATE_BLOCKED && backoff_failure(agent, vm);
        refused->refusal = step->refusal;
        set_string(&refused->detail, strempty(step->detail) + step->cause_offset);
}

void drain_watch_note(Agent *agent, DrainWatch *watch, const Drain *plan) {
        bool any = false;

        LIST_FOREACH(const DrainStep, step, plan->steps) {
                any |= step->refusal != REFUSAL_NONE;
                if (step->refusal != REFUSAL_NONE)
                        note_refusal(agent, watch, step);
                else if (step->start_usec > agent->now_usec)
                        g_hash_table_remove(watch->refused, step->vm_id);
        }

        if (!any)
                watch->due_usec = 0;
        else if (watch->due_usec == 0)
                watch->due_usec = agent->now_usec + watch->pause_usec;
        if (any && !watch->survey)
                (void) agent_reasons_due(agent, watch->due_usec);
}

void drain_watch_task_done(Agent *agent, DrainWatch *watch, const TaskResult *result) {
        survey_task_done(agent, watch->survey, result);
}

/* A VM that some target has refused may be taking the room of one that is blocked, so it is tried too. */
static void begin_survey(Agent *agent, DrainWatch *watch, const Drain *drain) {
        watch->survey = survey_new(agent, drain);

        LIST_FOREACH(const Vm, vm, agent->vms) {
                const Refused *refused = drain_watch_refused(watch, vm->life.vm_id);

                if (backoff_has_triable(agent, vm) || (refused && refused->refusal == REFUSAL_TOO_BUSY))
                        survey_add(agent, watch->survey, vm->life.vm_id, true);
        }
        LIST_FOREACH(const DormantVm, dormant, agent->dormant)
                if (drain->dormant_too && drain_watch_refused(watch, dormant->vm_id) &&
                    !annotations_put_away(annotations_of(agent, dormant->vm_id)))
                        survey_add(agent, watch->survey, dormant->vm_id, true);
}

static void allow_another_start(Agent *agent, DrainWatch *watch, const VmFindings *found) {
        AnnotationsEntry *entry = annotations_entry(agent, found->vm_id);
        const Refused *refused = drain_watch_refused(watch, found->vm_id);
        const DormantVm *dormant = agent_dormant(agent, found->vm_id);

        if (entry && entry->error && refused && dormant && found->passed->len > 0 &&
            agent->now_usec >=
                    refused->since_usec + (dormant->saved ? SAVED_REST_USEC : SHUT_OFF_REST_USEC)) {
                set_string(&entry->error, NULL);
                g_hash_table_remove(watch->refused, found->vm_id);
        }
}

static void end_survey(Agent *agent, DrainWatch *watch) {
        Survey *survey = TAKE_PTR(watch->survey);

        LIST_FOREACH(VmFindings, found, survey->order) {
                Vm *vm = findings_vm(agent, found);

                if (found->stand_in)
                        allow_another_start(agent, watch, found);
                else if (vm)
                        backoff_replace_triable(vm, found->refusals);
                record_assign(&found->manifest, NULL);
                (void) g_hash_table_steal(survey->findings, found->vm_id);
                g_hash_table_replace(watch->findings, found->vm_id, found);
        }
        survey_free(survey);

        watch->due_usec = 0;
        watch->pause_usec = MIN(2 * watch->pause_usec, PAUSE_MAX_USEC);
        agent_wake_reasons(agent);
}

void drain_watch_run(Agent *agent, DrainWatch *watch, const Drain *drain) {
        if (!watch->survey && !watch->looked_ahead && drain->deadline_usec > agent->now_usec) {
                watch->looked_ahead = true;
                watch->survey = survey_new(agent, drain);
                survey_add_all(agent, watch->survey, true);
        } else if (!watch->survey && watch->due_usec > 0 && agent_reasons_due(agent, watch->due_usec))
                begin_survey(agent, watch, drain);

        if (watch->survey && survey_run(agent, watch->survey))
                end_survey(agent, watch);
}
