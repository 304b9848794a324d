/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Starts the VMs that the hook has held, one after another as libvirt does. */

#include "policy/recovery/held-starts.h"

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"
#include "policy/host/ownership.h"
#include "policy/records/roster.h"

/* Soon after a boot, a VM's storage may not be there yet. */
#define TRIES_MAX 3
#define RETRY_USEC (10 * USEC_PER_SEC)

typedef struct HeldStart {
        char *vm_id;
        unsigned tries;
        usec_t retry_usec;
} HeldStart;

struct HeldStarts {
        GPtrArray *list; /* HeldStart, in the order of their refusal */
        bool busy;
};

static void held_start_free(void *start) {
        free(((HeldStart *) start)->vm_id);
        free(start);
}

HeldStarts *held_starts_new(void) {
        HeldStarts *starts = new0(HeldStarts, 1);

        starts->list = g_ptr_array_new_with_free_func(held_start_free);
        return starts;
}

void held_starts_free(HeldStarts *starts) {
        g_ptr_array_unref(starts->list);
        free(starts);
}

static HeldStart *find(const HeldStarts *starts, const char *vm_id) {
        LIST_FOREACH(HeldStart, start, starts->list)
                if (streq(start->vm_id, vm_id))
                        return start;
        return NULL;
}

static void add(HeldStarts *starts, const char *vm_id) {
        if (find(starts, vm_id) || starts->list->len >= ROSTER_ENTRIES_MAX)
                return;

        HeldStart *start = new0(HeldStart, 1);
        start->vm_id = xstrdup(vm_id);
        g_ptr_array_add(starts->list, start);
}

static void task_done(Agent *agent, const TaskResult *result) {
        HeldStarts *starts = agent->held_starts;
        HeldStart *start = find(starts, result->vm_id);

        starts->busy = false;
        if (!start)
                return;

        start->retry_usec = agent->now_usec + RETRY_USEC;
        if (isempty(result->error) || ++start->tries >= TRIES_MAX)
                g_ptr_array_remove(starts->list, start);
}

void held_starts_event(Agent *agent, const Event *event) {
        HeldStarts *starts = agent->held_starts;

        /* A VM that larsd has saved or put away comes back when its own time has come. */
        if (event->kind == EVENT_START_HELD) {
                if (annotations_of(agent, event->name)->suspend_state == SUSPEND_NONE)
                        add(starts, event->name);
        } else if (event->kind == EVENT_TASK_DONE &&
                   ((const TaskResult *) event->record)->kind == TASK_AUTOSTART)
                task_done(agent, event->record);
        /* Somebody else has started it. The spool's reports, which come earlier, may be of the last boot. */
        else if (event->kind == EVENT_VM_SEEN && agent->host_up)
                g_ptr_array_remove(starts->list, find(starts, ((const VmInfo *) event->record)->id));
}

usec_t held_starts_run(Agent *agent) {
        HeldStarts *starts = agent->held_starts;
        usec_t wake_usec = USEC_INFINITY;

        if (starts->busy || !agent->host_up)
                return USEC_INFINITY;

        /* Somebody may have started it elsewhere by hand, which leaves no record. */
        for (guint i = starts->list->len; i-- > 0;) {
                const char *vm_id = ((const HeldStart *) starts->list->pdata[i])->vm_id;

                if (duplicates_active_peer(agent, vm_id, NULL) && !agent_open_move(agent, vm_id) &&
                    ownership_is_certain(agent, vm_id))
                        g_ptr_array_remove_index(starts->list, i);
        }

        LIST_FOREACH(const HeldStart, start, starts->list) {
                if (!ownership_is_certain(agent, start->vm_id) || agent_open_move(agent, start->vm_id))
                        continue;
                if (start->retry_usec > agent->now_usec) {
                        wake_usec = MIN(wake_usec, start->retry_usec);
                        continue;
                }

                _cleanup_record_ Task *task = record_new(&task_schema);
                *task = (Task){ .kind = TASK_AUTOSTART, .vm_id = xstrdup(start->vm_id) };
                actions_task(agent->actions, task);
                starts->busy = true;
                return USEC_INFINITY;
        }
        return wake_usec;
}
