/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Puts a VM away on its own host for the length of maintenance, and brings it back. */

#include "policy/reasons/put-away.h"

#include "base/alloc.h"
#include "policy/host/duplicates.h"
#include "policy/move/mover.h"
#include "policy/reasons/suspend.h"

#define FAILURES_MAX 3
/* A VM that libvirt won't start is tried again this often. */
#define START_RETRY_USEC USEC_PER_MINUTE

void put_away_begin(Agent *agent, const Vm *vm, DrainFallback how) {
        VmAnnotations *annotations = annotations_edit(agent, vm->life.vm_id);

        annotations->transient =
                !vm->info->persistent || (annotations_put_away(annotations) && annotations->transient);
        annotations->autostart = false;
        annotations->saved = how == DRAIN_FALLBACK_SAVE;
        annotations->disturbed_usec = agent->now_usec;
        annotations->disturbances += !annotations_put_away(annotations);
        annotations->suspend_state = SUSPEND_PUTTING_AWAY;
        annotations_put(agent, annotations);

        AnnotationsEntry *entry = annotations_entry(agent, vm->life.vm_id);
        set_string(&entry->error, NULL);
        entry->answered = false;
        entry->failures = 0;
        entry->retry_usec = 0;
        actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
}

const char *put_away_failure(const Agent *agent, const char *vm_id) {
        const AnnotationsEntry *entry = annotations_entry(agent, vm_id);

        return entry && entry->annotations->suspend_state == SUSPEND_PUTTING_AWAY ? entry->error : NULL;
}

static bool would_autostart(const Agent *agent, const AnnotationsEntry *entry) {
        const DormantVm *dormant = agent_dormant(agent, entry->annotations->vm_id);

        return dormant && dormant->autostart && !entry->answered && entry->failures < FAILURES_MAX;
}

bool put_away_is_unfinished(const Agent *agent, const AnnotationsEntry *entry) {
        SuspendState state = entry->annotations->suspend_state;

        if (agent_vm(agent, entry->annotations->vm_id))
                return false;
        return state == SUSPEND_PUTTING_AWAY || (state == SUSPEND_PUT_AWAY && would_autostart(agent, entry));
}

static void enter(Agent *agent, AnnotationsEntry *entry, SuspendState state) {
        set_string(&entry->error, NULL);
        suspend_enter(agent, entry, state);
}

void put_away_forget(Agent *agent, const char *vm_id) {
        if (annotations_put_away(annotations_of(agent, vm_id)))
                enter(agent, annotations_entry(agent, vm_id), SUSPEND_NONE);
}

void put_away_retry(Agent *agent) {
        LIST_FOREACH(AnnotationsEntry, entry, agent->annotations)
                if (annotations_put_away(entry->annotations) &&
                    entry->annotations->suspend_state != SUSPEND_PUTTING_AWAY) {
                        set_string(&entry->error, NULL);
                        entry->retry_usec = 0;
                }
}

static void run_task(Agent *agent, AnnotationsEntry *entry, TaskKind kind, bool active) {
        const VmAnnotations *annotations = entry->annotations;

        suspend_run_task(agent,
                         entry,
                         (Task){ kind,
                                 .mechanism = annotations->saved ? MECHANISM_SUSPEND : MECHANISM_RESTART,
                                 .active = active,
                                 .define = annotations->transient,
                                 .autostart = annotations->autostart });
}

/* A guest that is still booting misses the power button, so the button is pressed again, but only in the
 * first half of the wait. A shutdown can't be taken back, so it is waited for even if maintenance ends. */
static void await_shutdown(Agent *agent, AnnotationsEntry *entry, const Vm *vm) {
        usec_t asked_usec = MIN(entry->annotations->disturbed_usec, agent->now_usec);
        usec_t timeout_usec = vm->settings->shutdown_timeout_usec;

        if (agent_reasons_due(agent, usec_add(asked_usec, timeout_usec))) {
                entry->error = xasprintf("Its guest didn't shut down within %s, and larsd never forces it. "
                                         "Shut it down yourself, or raise ShutdownTimeout= and drain again.",
                                         FORMAT_DURATION(timeout_usec));
                agent_wake_reasons(agent);
        } else if (agent->status.maintenance && agent->now_usec <= usec_add(asked_usec, timeout_usec / 2))
                run_task(agent, entry, TASK_PUT_AWAY, true);
}

/* After a failure the state stays, so that a guest which shuts down late is still brought back. */
static void advance_putting_away(Agent *agent, AnnotationsEntry *entry, const Vm *vm) {
        if (!vm)
                enter(agent, entry, SUSPEND_PUT_AWAY);
        else if (!entry->annotations->saved && !entry->error)
                await_shutdown(agent, entry, vm);
        else if (!agent->status.maintenance)
                enter(agent, entry, SUSPEND_BRINGING_BACK);
        else if (!entry->error)
                run_task(agent, entry, TASK_PUT_AWAY, true);
}

static void turn_autostart_off(Agent *agent, AnnotationsEntry *entry) {
        if (!entry->annotations->autostart) {
                VmAnnotations *annotations = annotations_edit(agent, entry->annotations->vm_id);

                annotations->autostart = true;
                annotations_put(agent, annotations);
        }
        run_task(agent, entry, TASK_PUT_AWAY, false);
}

static void advance_put_away(Agent *agent, AnnotationsEntry *entry, const Vm *vm) {
        /* Somebody has started it elsewhere, so what is kept here is out of date. */
        if (!vm && duplicates_active_peer(agent, entry->annotations->vm_id, NULL))
                enter(agent, entry, SUSPEND_NONE);
        else if (vm || (!agent->status.maintenance &&
                        (!entry->error || agent_reasons_due(agent, entry->retry_usec))))
                enter(agent, entry, SUSPEND_BRINGING_BACK);
        else if (agent->status.maintenance && would_autostart(agent, entry))
                turn_autostart_off(agent, entry);
}

static void advance_bringing_back(Agent *agent, AnnotationsEntry *entry, const Vm *vm) {
        if (entry->failures >= FAILURES_MAX && !vm) {
                suspend_enter(agent, entry, SUSPEND_PUT_AWAY);
                entry->retry_usec = agent->now_usec + START_RETRY_USEC;
        } else if (entry->failures < FAILURES_MAX && !entry->answered)
                run_task(agent, entry, TASK_BRING_BACK, vm);
        /* Its room stays booked until libvirt reports the VM that the task has started. */
        else if (vm || !entry->acted || agent_reasons_due(agent, entry->retry_usec)) {
                if (vm && !vm->info->paused && entry->annotations->saved)
                        mover_set_guest_clock(agent, vm->life.vm_id);
                enter(agent, entry, SUSPEND_NONE);
        }
}

void put_away_run(Agent *agent) {
        LIST_FOREACH(AnnotationsEntry, entry, agent->annotations) {
                const VmAnnotations *annotations = entry->annotations;

                if (!annotations_put_away(annotations) || entry->busy ||
                    agent_open_move(agent, annotations->vm_id))
                        continue;

                const Vm *vm = agent_vm(agent, annotations->vm_id);
                if (annotations->suspend_state == SUSPEND_PUTTING_AWAY)
                        advance_putting_away(agent, entry, vm);
                else if (annotations->suspend_state == SUSPEND_PUT_AWAY)
                        advance_put_away(agent, entry, vm);
                else
                        advance_bringing_back(agent, entry, vm);
        }
}
