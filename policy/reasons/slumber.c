/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Puts VMs to sleep and wakes them. A preempted VM is saved by libvirt on its own host, and resumed when
 * there is room. A dormant VM that a drain moves is started paused, so that it goes through the same
 * pre-flight and handover as any other, and is put back as it was. Each step is in the VM's dossier before
 * it is taken. */

#include "base/alloc.h"
#include "policy/dossier.h"
#include "policy/handover.h"
#include "policy/integration/duplicates.h"
#include "policy/reasons/state.h"
#include "policy/rules/rules.h"

#define RETRY_USEC (2 * USEC_PER_SEC)
#define FAILURES_MAX 3
/* A VM that libvirt won't resume is tried again this seldom. */
#define RESUME_RETRY_USEC (5 * USEC_PER_MINUTE)
/* How long libvirt's report of a VM may lag behind the task that started it. */
#define REPORT_USEC (30 * USEC_PER_SEC)

static void enter(Agent *agent, Folder *folder, Slumber slumber) {
        Dossier *dossier = dossier_edit(agent, folder->dossier->vm_id);

        if (slumber == SLUMBER_AWAKE && dossier->slumber == SLUMBER_WAKING)
                dossier->disturbed_usec = agent->now_usec;
        dossier->slumber = slumber;
        dossier->preempted &= slumber != SLUMBER_AWAKE;
        folder->failures = 0;
        agent->mover_wake_usec = 0;
        dossier_put(agent, dossier);
        booking_count(agent);
        actions_notice(agent->actions, TOPIC_HOST, NULL, NULL);
}

bool slumber_is_preemptible(const Agent *agent, const Vm *vm, uint32_t priority) {
        double rank =
                dossier_charge_seconds(agent, vm) / usec_to_seconds(agent->settings->migration_cost_usec);

        /* The rest keeps a controller that changes costs wildly from making a VM flap. libvirt keeps an
         * image only for a VM that is defined. */
        return vm->settings->preemptible && rank < priority && vm->info->persistent && !vm->move &&
               duplicates_check(agent, vm->life.vm_id, NULL) == REFUSAL_NONE && !vm_manager(vm) &&
               !dossier_hold(agent, vm->life.vm_id) && rules_rested_usec(agent, vm) <= agent->now_usec &&
               dossier_of(agent, vm->life.vm_id)->slumber == SLUMBER_AWAKE;
}

void slumber_preempt(Agent *agent, const Vm *vm) {
        Dossier *dossier = dossier_edit(agent, vm->life.vm_id);

        dossier->slumber = SLUMBER_FALLING;
        dossier->saved = dossier->preempted = true;
        dossier->paused = vm->info->paused;
        dossier->priority = vm->settings->priority;
        dossier->disturbances++;
        dossier_put(agent, dossier);

        /* An error has a claim suspend another VM instead, so an old one mustn't count. */
        set_string(&dossier_folder(agent, vm->life.vm_id)->error, NULL);
}

/* A VM that is shut off touches hardly any memory while it is paused, and one with autostart has its room
 * set aside. */
bool slumber_fits(const Agent *agent, const Dormant *dormant, Resources taken) {
        return !dormant->saved || (dormant->autostart && !dossier_of(agent, dormant->vm_id)->preempted) ||
               resources_add(taken, dormant->size).memory_bytes <= agent->room.memory_bytes;
}

static Resources taken_or_roused(const Agent *agent) {
        Resources taken = resources_add(agent->used, agent->booked);

        LIST_FOREACH(const Folder, folder, agent->folders)
                if (folder->dossier->slumber == SLUMBER_ROUSED && !agent_vm(agent, folder->dossier->vm_id))
                        taken = resources_add(taken, folder->dossier->size);
        return taken;
}

void slumber_rouse(Agent *agent, const Dormant *dormant) {
        Slumber slumber = dossier_of(agent, dormant->vm_id)->slumber;

        if ((slumber != SLUMBER_AWAKE && slumber != SLUMBER_ASLEEP) ||
            !slumber_fits(agent, dormant, taken_or_roused(agent)))
                return;

        Dossier *dossier = dossier_edit(agent, dormant->vm_id);
        set_string(&dossier->name, dormant->name);
        dossier->size = dormant->size;
        dossier->slumber = SLUMBER_ROUSED;
        dossier->saved = dormant->saved;
        dossier_put(agent, dossier);
}

void slumber_give_up(Agent *agent, const char *vm_id, const char *why) {
        Folder *folder = dossier_folder(agent, vm_id);

        if (folder && folder->dossier->slumber == SLUMBER_ROUSED) {
                set_string(&folder->error, why);
                enter(agent, folder, SLUMBER_FALLING);
        }
}

static void run_task(Agent *agent, Folder *folder, TaskKind kind) {
        if (!folder->durable || !reasons_due(agent, folder->retry_usec))
                return;

        _cleanup_record_ Task *task = record_new(&task_schema);
        *task = (Task){ .kind = kind,
                        .vm_id = xstrdup(folder->dossier->vm_id),
                        .keep_paused = folder->dossier->preempted && folder->dossier->paused };
        actions_task(agent->actions, task);
        folder->busy = true;
}

void reasons_task_done(Agent *agent, const TaskResult *result) {
        Folder *folder = dossier_folder(agent, result->vm_id);

        if (!folder || !folder->busy || result->kind == TASK_SET_CLOCK)
                return;

        folder->busy = false;
        agent->mover_wake_usec = 0;
        folder->answered = isempty(result->error);
        folder->failures += !folder->answered;
        folder->retry_usec = agent->now_usec + (folder->answered ? REPORT_USEC : RETRY_USEC);
        folder->saved_again = result->kind == TASK_SAVE && result->acted;
        if (!folder->answered)
                set_string(&folder->error, result->error);
        reasons_changed(agent);
}

static Slumber at_rest(const Dossier *dossier) {
        return dossier->preempted ? SLUMBER_ASLEEP : SLUMBER_AWAKE;
}

static void fall(Agent *agent, Folder *folder, const Vm *vm) {
        const Dossier *dossier = folder->dossier;

        if (!vm)
                enter(agent, folder, at_rest(dossier));
        else if (folder->failures >= FAILURES_MAX || (!dossier->preempted && !vm->info->paused))
                enter(agent, folder, SLUMBER_AWAKE); /* the latter: somebody has resumed it */
        else if (!vm->move || vm->move->progress->handed_over)
                run_task(agent, folder, dossier->saved ? TASK_SAVE : TASK_STOP);
}

Outcome slumber_arrival(Agent *agent, const char *vm_id, Error *why) {
        const Folder *folder = dossier_folder(agent, vm_id);
        const Dormant *dormant = agent_dormant(agent, vm_id);
        const Vm *vm = agent_vm(agent, vm_id);

        why->message[0] = 0;
        if (!folder || !folder->dossier->saved || (dormant && dormant->saved) || folder->saved_again ||
            (vm && !vm->info->paused))
                return OUTCOME_MOVED;
        if (folder->dossier->slumber == SLUMBER_FALLING)
                return OUTCOME_PENDING;
        if (vm)
                return error_set(why,
                                 OUTCOME_MOVED,
                                 "It could not be saved again, and is paused on %s with all its memory. %s",
                                 agent->name,
                                 strempty(folder->error));
        return error_set(why,
                         OUTCOME_STOPPED,
                         "It stopped on %s before it was saved again, and its memory is lost. %s",
                         agent->name,
                         strempty(folder->error));
}

static void stay_roused(Agent *agent, Folder *folder, const Vm *vm) {
        bool wanted = drain_is_running(agent) && agent->reasons->drain->dormant_too;

        /* Its offer says that it never ran, so the target would stop it if it were paused again. */
        if (vm && !vm->info->paused) {
                if (vm->move)
                        source_cancel(agent, vm->move, "Somebody has resumed the VM.");
                enter(agent, folder, SLUMBER_AWAKE);
                return;
        }
        if (mover_has(agent, folder->dossier->vm_id))
                return;

        if (vm && !wanted)
                enter(agent, folder, SLUMBER_FALLING);
        else if (vm || (folder->answered && !reasons_due(agent, folder->retry_usec)))
                return;
        else if (!wanted || folder->failures > 0 || folder->answered)
                enter(agent, folder, at_rest(folder->dossier));
        else
                run_task(agent, folder, TASK_ROUSE);
}

static void wake(Agent *agent, Folder *folder, const Vm *vm) {
        if (vm && !vm->info->paused)
                handover_set_clock(agent, vm->life.vm_id);

        if (vm || (folder->answered && reasons_due(agent, folder->retry_usec)))
                enter(agent, folder, SLUMBER_AWAKE);
        else if (folder->failures >= FAILURES_MAX ||
                 duplicates_active_peer(agent, folder->dossier->vm_id, NULL)) {
                enter(agent, folder, SLUMBER_ASLEEP);
                folder->retry_usec = agent->now_usec + RESUME_RETRY_USEC;
        } else
                run_task(agent, folder, TASK_START);
}

/* The most important that fits goes first. Waking never preempts, so there can be no cycle. */
static void choose_sleeper(Agent *agent) {
        Folder *best = NULL;

        LIST_FOREACH(Folder, folder, agent->folders) {
                const Dossier *dossier = folder->dossier;

                if (dossier->slumber == SLUMBER_WAKING)
                        return;
                if (dossier->slumber == SLUMBER_ASLEEP &&
                    resources_fit(dossier->size, agent_free_room(agent)) &&
                    reasons_due(agent, folder->retry_usec) &&
                    (!best || dossier->priority > best->dossier->priority))
                        best = folder;
        }
        if (best && !drain_in_maintenance(agent))
                enter(agent, best, SLUMBER_WAKING);
}

void slumber_run(Agent *agent) {
        LIST_FOREACH(Folder, folder, agent->folders) {
                if (folder->dossier->slumber == SLUMBER_AWAKE || folder->busy)
                        continue;

                const Vm *vm = agent_vm(agent, folder->dossier->vm_id);
                if (folder->dossier->slumber == SLUMBER_FALLING)
                        fall(agent, folder, vm);
                else if (folder->dossier->slumber == SLUMBER_ROUSED)
                        stay_roused(agent, folder, vm);
                else if (folder->dossier->slumber == SLUMBER_WAKING)
                        wake(agent, folder, vm);
                else if (vm)
                        enter(agent, folder, SLUMBER_AWAKE);
        }
        choose_sleeper(agent);
}
