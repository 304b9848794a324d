/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Surveys VMs one by one on request, and keeps the answers. */

#include "policy/reasons/movability.h"

#include "base/alloc.h"
#include "policy/reasons/survey.h"

/* An answer is given again for this many times as long as it took, so that a caller who polls keeps libvirt
 * busy for a fifth of the time at most. */
#define REUSE_FACTOR 4
#define REUSE_MIN_USEC (2 * USEC_PER_SEC)
#define REUSE_MAX_USEC (5 * USEC_PER_MINUTE)
/* Nobody is kept waiting for a survey that has got nowhere for this long. */
#define PATIENCE_USEC (5 * USEC_PER_SEC)

DEFINE_NAMES(movable_names,
             [MOVABLE_UNKNOWN] = "unknown",
             [MOVABLE_CHECKING] = "checking",
             [MOVABLE_YES] = "yes",
             [MOVABLE_NO] = "no");

typedef struct VmAnswer {
        VmInfo *info; /* the VM as it was asked about */
        VmSettings *settings;
        Movable movable;
        char *cause;
        usec_t until_usec;
} VmAnswer;

struct Movability {
        GHashTable *answers; /* VmAnswer, by the VM's id */
        Survey *survey;      /* under way, or NULL */
};

static void answer_free(void *pointer) {
        VmAnswer *answer = pointer;

        record_unref(answer->info);
        record_unref(answer->settings);
        free(answer->cause);
        free(answer);
}

Movability *movability_new(void) {
        Movability *movability = new0(Movability, 1);

        movability->answers = g_hash_table_new_full(g_str_hash, g_str_equal, free, answer_free);
        return movability;
}

void movability_free(Movability *movability) {
        survey_free(movability->survey);
        g_hash_table_unref(movability->answers);
        free(movability);
}

static const VmAnswer *answer_for(const Movability *movability, const Vm *vm) {
        const VmAnswer *answer = g_hash_table_lookup(movability->answers, vm->life.vm_id);

        return answer && answer->info == vm->info && answer->settings == vm->settings ? answer : NULL;
}

void movability_check(Agent *agent, Movability *movability) {
        if (movability->survey || !agent->host_up)
                return;

        LIST_FOREACH(const Vm, vm, agent->vms) {
                const VmAnswer *old = answer_for(movability, vm);

                if (vm->move || (old && old->until_usec > agent->now_usec))
                        continue;

                VmAnswer *answer = new0(VmAnswer, 1);
                *answer = (VmAnswer){ record_ref(vm->info), record_ref(vm->settings), MOVABLE_CHECKING };
                g_hash_table_insert(movability->answers, xstrdup(vm->life.vm_id), answer);
                if (!movability->survey)
                        movability->survey = survey_new(agent, NULL);
                survey_add(agent, movability->survey, vm->life.vm_id, true);
        }
}

Movable movability_of(const Movability *movability, const Vm *vm, usec_t now_usec, const char **ret_cause) {
        const VmAnswer *answer = vm->move ? NULL : answer_for(movability, vm);
        const Survey *survey = movability->survey;

        *ret_cause = answer ? answer->cause : NULL;
        if (answer && answer->movable != MOVABLE_CHECKING)
                return answer->movable;
        return !vm->move && survey && now_usec < survey->progress_usec + PATIENCE_USEC ? MOVABLE_CHECKING
                                                                                       : MOVABLE_UNKNOWN;
}

void movability_task_done(Agent *agent, Movability *movability, const TaskResult *result) {
        survey_task_done(agent, movability->survey, result);
}

static gboolean has_left(void *vm_id, _unused_ void *answer, void *agent) {
        return !agent_vm(agent, vm_id);
}

void movability_run(Agent *agent, Movability *movability) {
        const Survey *survey = movability->survey;

        if (!survey || !survey_run(agent, movability->survey))
                return;

        usec_t reuse_usec = CLAMP(
                REUSE_FACTOR * (agent->now_usec - survey->started_usec), REUSE_MIN_USEC, REUSE_MAX_USEC);
        LIST_FOREACH(const DrainStep, step, survey->result->steps) {
                VmAnswer *answer = g_hash_table_lookup(movability->answers, step->vm_id);

                answer->movable = step->fate == FATE_BLOCKED ? MOVABLE_NO : MOVABLE_YES;
                answer->cause = xstrdup(step->detail);
                /* A peer that was silent has cost time, but no work. */
                answer->until_usec = agent->now_usec +
                                     (step->refusal == REFUSAL_UNREACHABLE ? REUSE_MIN_USEC : reuse_usec);
        }
        survey_free(TAKE_PTR(movability->survey));
        (void) g_hash_table_foreach_remove(movability->answers, has_left, agent);
}
