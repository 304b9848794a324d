/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes each open record of this host's own VMs to its close. */

#include "policy/recovery/returning.h"

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"
#include "policy/host/ownership.h"
#include "policy/move/mover.h"
#include "policy/reasons/suspend.h"
#include "policy/recovery/ledger.h"

/* Each task has a thread and a connection to libvirt. */
#define TASKS_MAX 4
#define REVIEW_USEC USEC_PER_SEC
#define RETRY_MIN_USEC (2 * USEC_PER_SEC)
#define RETRY_MAX_USEC (5 * USEC_PER_MINUTE)
/* For this long no peer must have had the VM active, before the copy here counts as the one that was kept.
 * It is well above the lag of a roster. */
#define KEPT_USEC (15 * USEC_PER_SEC)
/* For this long the operator is shown what became of an old definition. */
#define SHOWN_USEC (7 * USEC_PER_DAY)

/* An open record of a VM of this host's. */
typedef struct OldCopy {
        Recovery *recovery;
        bool busy; /* with a task */
        usec_t retry_usec;
        usec_t pause_usec;
        char *error;       /* of the last task */
        usec_t alone_usec; /* since when it has been the only active copy, or 0 */
} OldCopy;

struct Returning {
        GPtrArray *copies; /* OldCopy */
        unsigned n_tasks;
        usec_t review_usec;
};

static void old_copy_free(void *pointer) {
        OldCopy *copy = pointer;

        record_unref(copy->recovery);
        free(copy->error);
        free(copy);
}

Returning *returning_new(void) {
        Returning *returning = new0(Returning, 1);

        returning->copies = g_ptr_array_new_with_free_func(old_copy_free);
        return returning;
}

void returning_free(Returning *returning) {
        g_ptr_array_unref(returning->copies);
        free(returning);
}

static OldCopy *find(const Agent *agent, uint64_t id) {
        LIST_FOREACH(OldCopy, copy, agent->returning->copies)
                if (copy->recovery->id == id)
                        return copy;
        return NULL;
}

char *returning_describe(const Agent *agent, const Recovery *recovery) {
        const OldCopy *copy = find(agent, recovery->id);
        const char *name = recovery->vm_name, *target = recovery->target;

        if (recovery->state == RECOVERY_ABANDONED)
                return xasprintf("%s has given up recovering %s, which stays this host's.", target, name);
        if (recovery->state == RECOVERY_CLAIMED)
                return xasprintf(
                        "%s was being recovered on %s. It is held here until that host says whether "
                        "it has started it.",
                        name,
                        target);
        if (recovery->state == RECOVERY_CLOSED)
                return xstrdup(strempty(recovery->detail));
        /* Until libvirt has answered, the inventory is that from before the host died. */
        if (agent->host_up && agent_vm(agent, recovery->vm_id))
                return xasprintf("%s was recovered on %s, and is active here too. Destroy one of the two "
                                 "copies. If it is this one, its definition is then put aside.",
                                 name,
                                 target);
        return xasprintf("%s was recovered on %s. It is held here until its definition is put aside.%s%s",
                         name,
                         target,
                         copy && copy->error ? " " : "",
                         copy ? strempty(copy->error) : "");
}

static bool lists_vm(const GPtrArray *list, const char *vm_id) {
        LIST_FOREACH(const Recovery, recovery, list)
                if (streq(recovery->vm_id, vm_id))
                        return true;
        return false;
}

GPtrArray *returning_list(const Agent *agent) {
        const GPtrArray *records = ledger_records(agent);
        GPtrArray *list = NULL;

        LIST_FOREACH(const OldCopy, copy, agent->returning->copies)
                list_append(&list, record_ref(copy->recovery));
        for (size_t i = list_length(records); i-- > 0;) {
                const Recovery *recovery = records->pdata[i];

                if (recovery->state == RECOVERY_CLOSED && streq(recovery->host, agent->name) &&
                    !isempty(recovery->detail) &&
                    usec_sub(agent->now_usec, recovery->closed_usec) < SHOWN_USEC &&
                    !lists_vm(list, recovery->vm_id))
                        list_append(&list, record_ref(recovery));
        }
        return list;
}

/* --- Following the ledger --- */

/* Several recoveries may name one VM. One that is done says more than a claim. */
static void index_vm(Agent *agent, const char *vm_id) {
        Recovery *furthest = NULL;

        LIST_FOREACH(const OldCopy, copy, agent->returning->copies)
                if (streq(copy->recovery->vm_id, vm_id) &&
                    (!furthest || copy->recovery->state > furthest->state))
                        furthest = copy->recovery;
        if (furthest)
                g_hash_table_replace(agent->recovered, furthest->vm_id, record_ref(furthest));
        else
                g_hash_table_remove(agent->recovered, vm_id);
}

/* Returns whether the record is or was an open one of this host's. */
static bool follow(Agent *agent, const Recovery *recovery) {
        Returning *returning = agent->returning;
        bool open = recovery->state == RECOVERY_CLAIMED || recovery->state == RECOVERY_DONE;
        OldCopy *copy = streq(recovery->host, agent->name) ? find(agent, recovery->id) : NULL;

        if (!copy && !(open && streq(recovery->host, agent->name)))
                return false;

        if (!copy) {
                copy = new0(OldCopy, 1);
                g_ptr_array_add(returning->copies, copy);
        }
        record_assign(&copy->recovery, recovery);
        copy->retry_usec = copy->pause_usec = returning->review_usec = 0;
        if (!open)
                g_ptr_array_remove(returning->copies, copy);
        index_vm(agent, recovery->vm_id);
        return true;
}

void returning_on_notice(Agent *agent, const Notice *notice) {
        if (notice->kind != NOTICE_RECOVERY || !follow(agent, notice->recovery))
                return;

        actions_announce(agent->actions, TOPIC_OWNERSHIP, NULL, notice->recovery);
        actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
        agent->mover_wake_usec = 0;
        agent_wake_reasons(agent);
}

/* Frees `copy`. Takes over `detail`, which may be NULL if there is nothing to tell. */
static void close_record(Agent *agent, const OldCopy *copy, char *detail) {
        _cleanup_record_ Recovery *closed = record_copy(copy->recovery);

        free(closed->detail);
        closed->detail = detail;
        closed->state = RECOVERY_CLOSED;
        closed->closed_usec = agent->now_usec;
        ledger_note(agent, closed, 0);
}

/* --- Putting aside --- */

static void run_task(Agent *agent, OldCopy *copy) {
        if (agent->returning->n_tasks >= TASKS_MAX || copy->retry_usec > agent->now_usec)
                return;
        LIST_FOREACH(const OldCopy, other, agent->returning->copies)
                if (other->busy && streq(other->recovery->vm_id, copy->recovery->vm_id))
                        return;

        _cleanup_record_ Task *task = record_new(&task_schema);
        *task = (Task){ .kind = TASK_PUT_ASIDE,
                        .move_id = copy->recovery->id,
                        .vm_id = xstrdup(copy->recovery->vm_id),
                        .trial = copy->recovery->state == RECOVERY_CLAIMED };
        actions_task(agent->actions, task);
        copy->busy = true;
        agent->returning->n_tasks++;
}

static void task_done(Agent *agent, const TaskResult *result) {
        Returning *returning = agent->returning;
        OldCopy *copy = find(agent, result->move_id);

        returning->n_tasks -= returning->n_tasks > 0;
        returning->review_usec = 0;
        if (!copy || !copy->busy)
                return;

        const Recovery *recovery = copy->recovery;
        copy->busy = false;
        if (isempty(result->error) && result->copy.state == COPY_ABSENT && !result->copy.defined) {
                close_record(agent,
                             copy,
                             isempty(result->remark) ? NULL
                                                     : xasprintf("%s was recovered on %s. %s",
                                                                 recovery->vm_name,
                                                                 recovery->target,
                                                                 result->remark));
                return;
        }

        copy->pause_usec = CLAMP(2 * copy->pause_usec, RETRY_MIN_USEC, RETRY_MAX_USEC);
        copy->retry_usec = agent->now_usec + copy->pause_usec;
        if (!isempty(result->error) && !streq(result->error, copy->error)) {
                set_string(&copy->error, result->error);
                actions_announce(agent->actions, TOPIC_OWNERSHIP, NULL, recovery);
        }
}

/* The operator may have ended the recovered copy, and kept this one. Only the target's own word shows that.
 */
static void watch_active_copy(Agent *agent, OldCopy *copy) {
        const Recovery *recovery = copy->recovery;

        copy->retry_usec = copy->pause_usec = 0;
        if (recovery->state != RECOVERY_DONE || !duplicates_roster_is_current(agent, recovery->target) ||
            duplicates_active_peer(agent, recovery->vm_id, NULL))
                copy->alone_usec = 0;
        else if (copy->alone_usec == 0)
                copy->alone_usec = agent->now_usec;
        else if (agent->now_usec >= copy->alone_usec + KEPT_USEC)
                close_record(agent,
                             copy,
                             xasprintf("%s was recovered on %s, but only the copy here is still active, so "
                                       "this host keeps it. If %s still has it defined, undefine it there.",
                                       recovery->vm_name,
                                       recovery->target,
                                       recovery->target));
}

/* Returns true once no move or suspension has charge of the VM. */
static bool release_vm(Agent *agent, const Recovery *recovery) {
        AnnotationsEntry *entry = annotations_entry(agent, recovery->vm_id);

        if (entry && entry->busy)
                return false;
        if (!mover_end_recovered(agent, recovery))
                return false;
        if (entry && entry->annotations->suspend_state != SUSPEND_NONE)
                suspend_enter(agent, entry, SUSPEND_NONE);
        return true;
}

static void advance(Agent *agent, OldCopy *copy) {
        const Recovery *recovery = copy->recovery;

        if (copy->busy || ownership_is_being_taken(agent, recovery->vm_id))
                return;
        if (agent_vm(agent, recovery->vm_id)) {
                watch_active_copy(agent, copy);
                return;
        }

        /* A peer may know that the record was closed, and the VM have come back since. */
        copy->alone_usec = 0;
        if (agent->status.listening || ownership_awaits_peers(agent))
                return;

        /* A claim of a VM that isn't here is closed too, lest its outcome meet the VM when it comes back. */
        if (recovery->state == RECOVERY_DONE
                    ? release_vm(agent, recovery)
                    : !agent_dormant(agent, recovery->vm_id) && !agent_open_move(agent, recovery->vm_id))
                run_task(agent, copy);
}

/* Closing a record changes the list. */
static void lift_hold(Agent *agent, const char *vm_id) {
        const GPtrArray *copies = agent->returning->copies;

        for (guint i = copies->len; i-- > 0;) {
                const OldCopy *copy = copies->pdata[i];

                if (streq(copy->recovery->vm_id, vm_id))
                        close_record(agent,
                                     copy,
                                     xasprintf("The operator has kept %s on this host, although %s may have "
                                               "recovered it.",
                                               copy->recovery->vm_name,
                                               copy->recovery->target));
        }
}

void returning_event(Agent *agent, const Event *event) {
        if (event->kind == EVENT_RESTORE && event->table == TABLE_RECOVERIES) {
                if (recovery_is_valid(event->record))
                        (void) follow(agent, event->record);
        } else if (event->kind == EVENT_TASK_DONE) {
                if (((const TaskResult *) event->record)->kind == TASK_PUT_ASIDE)
                        task_done(agent, event->record);
        } else if (event->kind == EVENT_HOLD_LIFTED)
                lift_hold(agent, event->name);
        else if (event->kind == EVENT_VM_GONE || event->kind == EVENT_HOST_UP)
                agent->returning->review_usec = 0;
}

usec_t returning_run(Agent *agent) {
        Returning *returning = agent->returning;

        if (returning->copies->len == 0 || !agent->host_up)
                return USEC_INFINITY;

        if (returning->review_usec <= agent->now_usec) {
                for (guint i = returning->copies->len; i-- > 0;)
                        advance(agent, returning->copies->pdata[i]);
                returning->review_usec = agent->now_usec + REVIEW_USEC;
        }
        return returning->review_usec;
}
