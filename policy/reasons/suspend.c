/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Saves and resumes preempted VMs, and starts dormant ones paused so that a drain can move them. */

#include "policy/reasons/suspend.h"

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"
#include "policy/host/ownership.h"
#include "policy/host/room.h"
#include "policy/move/mover.h"
#include "policy/rules/rules.h"

#define RETRY_USEC (2 * USEC_PER_SEC)
#define FAILURES_MAX 3
/* A VM that libvirt won't resume is tried again this seldom. */
#define RESUME_RETRY_USEC (5 * USEC_PER_MINUTE)
/* How long libvirt's report of a VM may lag behind the task that started it. */
#define REPORT_USEC (30 * USEC_PER_SEC)

void suspend_enter(Agent *agent, AnnotationsEntry *entry, SuspendState suspend_state) {
        VmAnnotations *annotations = annotations_edit(agent, entry->annotations->vm_id);

        if (suspend_state == SUSPEND_NONE && annotations->suspend_state == SUSPEND_RESUMING)
                annotations->disturbed_usec = agent->now_usec;
        annotations->suspend_state = suspend_state;
        annotations->preempted &= suspend_state != SUSPEND_NONE;
        entry->failures = 0;
        agent->mover_wake_usec = 0;
        annotations_put(agent, annotations);
        room_count_bookings(agent);
        actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
}

bool suspend_may_preempt(const Agent *agent, const Vm *vm, uint32_t priority) {
        double rank = annotations_charge_seconds(agent, vm) /
                      usec_to_seconds(agent->settings->migration_cost_usec);

        /* The rest keeps a controller that changes costs wildly from making a VM flap. libvirt keeps an
         * image only for a VM that is defined. */
        return vm->settings->preemptible && rank < priority && vm->info->persistent && !vm->move &&
               duplicates_check(agent, vm->life.vm_id, NULL) == REFUSAL_NONE && !vm_manager(vm) &&
               !annotations_hold(agent, vm->life.vm_id) && rules_rested_usec(agent, vm) <= agent->now_usec &&
               annotations_of(agent, vm->life.vm_id)->suspend_state == SUSPEND_NONE;
}

void suspend_preempt(Agent *agent, const Vm *vm) {
        VmAnnotations *annotations = annotations_edit(agent, vm->life.vm_id);

        annotations->suspend_state = SUSPEND_STOPPING;
        annotations->saved = annotations->preempted = true;
        annotations->paused = vm->info->paused;
        annotations->priority = vm->settings->priority;
        annotations->disturbances++;
        annotations_put(agent, annotations);

        /* After an error another VM is suspended instead, so an old one mustn't count. */
        set_string(&annotations_entry(agent, vm->life.vm_id)->error, NULL);
}

/* A VM that is shut off touches hardly any memory while it is paused, and one with autostart has its room
 * set aside. */
bool suspend_can_load(const Agent *agent, const DormantVm *dormant, Resources taken) {
        return !dormant->saved ||
               (dormant->autostart && !annotations_of(agent, dormant->vm_id)->preempted) ||
               resources_add(taken, dormant->size).memory_bytes <= agent->room.memory_bytes;
}

static Resources taken_or_starting(const Agent *agent) {
        Resources taken = resources_add(agent->used, agent->booked);

        LIST_FOREACH(const AnnotationsEntry, entry, agent->annotations)
                if (entry->annotations->suspend_state == SUSPEND_STARTED_PAUSED &&
                    !agent_vm(agent, entry->annotations->vm_id))
                        taken = resources_add(taken, entry->annotations->size);
        return taken;
}

void suspend_start_paused(Agent *agent, const DormantVm *dormant) {
        SuspendState suspend_state = annotations_of(agent, dormant->vm_id)->suspend_state;

        if ((suspend_state != SUSPEND_NONE && suspend_state != SUSPEND_PREEMPTED) ||
            !suspend_can_load(agent, dormant, taken_or_starting(agent)))
                return;

        VmAnnotations *annotations = annotations_edit(agent, dormant->vm_id);
        set_string(&annotations->name, dormant->name);
        annotations->size = dormant->size;
        annotations->suspend_state = SUSPEND_STARTED_PAUSED;
        annotations->saved = dormant->saved;
        annotations_put(agent, annotations);
}

void suspend_give_up(Agent *agent, const char *vm_id, const char *why) {
        AnnotationsEntry *entry = annotations_entry(agent, vm_id);

        if (entry && entry->annotations->suspend_state == SUSPEND_STARTED_PAUSED && !entry->starting) {
                set_string(&entry->error, why);
                suspend_enter(agent, entry, SUSPEND_STOPPING);
        }
}

void suspend_run_task(Agent *agent, AnnotationsEntry *entry, Task wanted) {
        bool starts = wanted.kind == TASK_START || wanted.kind == TASK_START_PAUSED ||
                      (wanted.kind == TASK_BRING_BACK && !wanted.active);

        if (!entry->durable || !agent_reasons_due(agent, entry->retry_usec) ||
            (starts && !ownership_is_certain(agent, entry->annotations->vm_id)))
                return;

        _cleanup_record_ Task *task = record_new(&task_schema);
        *task = wanted;
        task->vm_id = xstrdup(entry->annotations->vm_id);
        actions_task(agent->actions, task);
        entry->busy = true;
        entry->issued_usec = agent->now_usec;
}

static void run_task(Agent *agent, AnnotationsEntry *entry, TaskKind kind) {
        suspend_run_task(
                agent,
                entry,
                (Task){ kind, .keep_paused = entry->annotations->preempted && entry->annotations->paused });
}

static bool is_own_task(TaskKind kind) {
        return kind == TASK_SAVE || kind == TASK_START || kind == TASK_START_PAUSED || kind == TASK_STOP ||
               kind == TASK_PUT_AWAY || kind == TASK_BRING_BACK;
}

void suspend_task_done(Agent *agent, const TaskResult *result) {
        AnnotationsEntry *entry = annotations_entry(agent, result->vm_id);

        if (!is_own_task(result->kind) || !entry || !entry->busy)
                return;

        entry->busy = false;
        agent->mover_wake_usec = 0;
        entry->answered = isempty(result->error);
        entry->failures += !entry->answered;
        entry->retry_usec = agent->now_usec + (entry->answered ? REPORT_USEC : RETRY_USEC);
        entry->acted = result->acted;
        entry->saved_again = result->kind == TASK_SAVE && result->acted;
        if (!entry->answered)
                set_string(&entry->error, result->error);
        agent_wake_reasons(agent);
}

void suspend_move_ended(Agent *agent, const Move *move) {
        if (move->outcome != OUTCOME_MOVED ||
            annotations_of(agent, move->vm_id)->suspend_state == SUSPEND_NONE)
                return;

        VmAnnotations *annotations = annotations_edit(agent, move->vm_id);
        annotations->suspend_state = SUSPEND_NONE;
        annotations_put(agent, annotations);
}

static SuspendState at_rest(const VmAnnotations *annotations) {
        return annotations->preempted ? SUSPEND_PREEMPTED : SUSPEND_NONE;
}

static void advance_stopping(Agent *agent, AnnotationsEntry *entry, const Vm *vm) {
        const VmAnnotations *annotations = entry->annotations;

        if (!vm)
                suspend_enter(agent, entry, at_rest(annotations));
        else if (entry->failures >= FAILURES_MAX || (!annotations->preempted && !vm->info->paused))
                suspend_enter(agent, entry, SUSPEND_NONE); /* the latter: somebody has resumed it */
        else if (!vm->move || mover_has_handed_over(vm->move))
                run_task(agent, entry, annotations->saved ? TASK_SAVE : TASK_STOP);
}

static void advance_started_paused(Agent *agent, AnnotationsEntry *entry, const Vm *vm) {
        bool wanted = entry->starting || agent->status.draining_dormant;
        /* Even a start that has failed may have taken effect, if libvirt's answer was lost. */
        bool tried = entry->answered || entry->failures > 0;

        /* Its offer says that it never ran, so if it were paused again the target would undo that. */
        if (vm && !vm->info->paused) {
                if (vm->move)
                        mover_cancel_move(agent, vm->move, "Somebody has resumed the VM.");
                suspend_enter(agent, entry, SUSPEND_NONE);
                return;
        }
        if (agent_open_move(agent, entry->annotations->vm_id))
                return;

        if (vm && !wanted)
                suspend_enter(agent, entry, SUSPEND_STOPPING);
        else if (vm || (tried && !agent_reasons_due(agent, entry->retry_usec)))
                return;
        else if (!wanted || tried)
                suspend_enter(agent, entry, at_rest(entry->annotations));
        else
                run_task(agent, entry, TASK_START_PAUSED);
}

static void advance_resuming(Agent *agent, AnnotationsEntry *entry, const Vm *vm) {
        if (vm && !vm->info->paused)
                mover_set_guest_clock(agent, vm->life.vm_id);

        if (vm || (entry->answered && agent_reasons_due(agent, entry->retry_usec)))
                suspend_enter(agent, entry, SUSPEND_NONE);
        else if (entry->failures >= FAILURES_MAX ||
                 duplicates_active_peer(agent, entry->annotations->vm_id, NULL)) {
                suspend_enter(agent, entry, SUSPEND_PREEMPTED);
                entry->retry_usec = agent->now_usec + RESUME_RETRY_USEC;
        } else
                run_task(agent, entry, TASK_START);
}

/* The most important that fits goes first. Resuming never preempts, so there can be no cycle. */
static void resume_one(Agent *agent) {
        AnnotationsEntry *best = NULL;

        LIST_FOREACH(AnnotationsEntry, entry, agent->annotations) {
                const VmAnnotations *annotations = entry->annotations;

                if (annotations->suspend_state == SUSPEND_RESUMING)
                        return;
                if (annotations->suspend_state == SUSPEND_PREEMPTED &&
                    resources_fit(annotations->size, room_free(agent)) &&
                    agent_reasons_due(agent, entry->retry_usec) &&
                    (!best || annotations->priority > best->annotations->priority))
                        best = entry;
        }
        if (best && !agent->status.maintenance)
                suspend_enter(agent, best, SUSPEND_RESUMING);
}

void suspend_run(Agent *agent) {
        LIST_FOREACH(AnnotationsEntry, entry, agent->annotations) {
                if (entry->annotations->suspend_state == SUSPEND_NONE ||
                    annotations_put_away(entry->annotations) || entry->busy)
                        continue;

                const Vm *vm = agent_vm(agent, entry->annotations->vm_id);
                if (entry->annotations->suspend_state == SUSPEND_STOPPING)
                        advance_stopping(agent, entry, vm);
                else if (entry->annotations->suspend_state == SUSPEND_STARTED_PAUSED)
                        advance_started_paused(agent, entry, vm);
                else if (entry->annotations->suspend_state == SUSPEND_RESUMING)
                        advance_resuming(agent, entry, vm);
                else if (vm)
                        suspend_enter(agent, entry, SUSPEND_NONE);
        }
        resume_one(agent);
}
