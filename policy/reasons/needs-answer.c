/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Runs a task for each query about a new VM's needs, and sends back what it has found. */

#include "policy/reasons/needs-answer.h"

#include "base/alloc.h"
#include "policy/move/leftovers.h"
#include "policy/reasons/needs-query.h"

/* Each takes a thread and a connection to libvirt. Further queries get their turn as they are repeated. */
#define TASKS_PER_HOST_MAX 8

typedef struct NeedsTask {
        char *host;
        uint64_t query_id;
        uint64_t task_id;
} NeedsTask;

static void needs_task_free(void *pointer) {
        NeedsTask *task = pointer;

        free(task->host);
        free(task);
}

GPtrArray *needs_tasks_new(void) {
        return g_ptr_array_new_with_free_func(needs_task_free);
}

static void send_answer(Agent *agent, const char *host, NeedsAnswer values) {
        _cleanup_record_ NeedsAnswer *answer = record_from(&needs_answer_schema, &values);

        if (streq(host, agent->name))
                needs_inquiries_answered(agent, host, answer);
        else
                actions_send(agent->actions, host, answer);
}

static bool may_start(const Agent *agent, const char *host, const NeedsQuery *query) {
        size_t count = 0;

        LIST_FOREACH(const NeedsTask, task, agent->needs_tasks) {
                if (streq(task->host, host) && task->query_id == query->id)
                        return false;
                count += streq(task->host, host);
        }
        return count < TASKS_PER_HOST_MAX;
}

static void start_task(Agent *agent, const char *host, const NeedsQuery *query) {
        _cleanup_record_ Task *task = record_new(&task_schema);
        NeedsTask *running = new0(NeedsTask, 1);

        *running = (NeedsTask){ xstrdup(host), query->id, random_u64(&agent->random) | 1 };
        g_ptr_array_add(agent->needs_tasks, running);

        *task = (Task){ .kind = query->fetch ? TASK_CARRY_MEDIA : TASK_FIND_NEEDS,
                        .move_id = running->task_id,
                        .vm_id = xstrdup(strempty(query->vm_id)),
                        .peer = query->fetch ? xstrdup(host) : NULL,
                        .manifest = record_from(
                                &manifest_schema,
                                &(VmManifest){ .name = query->vm_name, .needs = query->needs }) };
        LIST_FOREACH(const Leftover, leftover, leftovers_list(agent))
                if (needs_find(query->needs,
                               leftover_was_fetched(leftover) ? NEED_MEDIUM : NEED_DISK,
                               leftover->name) &&
                    leftover->kind != LEFTOVER_BASE)
                        list_append(&task->leftovers, record_ref(leftover));
        actions_task(agent->actions, task);
}

void needs_answer_query(Agent *agent, const char *host, const NeedsQuery *query) {
        const char *error = NULL;

        if (list_length(query->needs) > QUERIED_NEEDS_MAX || record_bytes(query) > QUERIED_NEEDS_BYTES_MAX)
                error = "The VM needs more than it checks.";
        else if (query->fetch && !agent->settings->remote_changes)
                error = "It has RemoteChanges=no, so it takes no copy of a file.";
        else if (!agent->host_up)
                error = "Its libvirt doesn't answer.";
        else if (query->fetch && agent->store_error)
                error = "Its database can't be used, so it takes no copy of a file.";
        else if (may_start(agent, host, query))
                start_task(agent, host, query);
        send_answer(agent, host, (NeedsAnswer){ query->id, !error, (char *) error });
}

void needs_answer_task_done(Agent *agent, const TaskResult *result) {
        LIST_FOREACH(NeedsTask, task, agent->needs_tasks)
                if (task->task_id == result->move_id) {
                        send_answer(agent,
                                    task->host,
                                    (NeedsAnswer){ task->query_id, false, result->error, result->needs });
                        g_ptr_array_remove(agent->needs_tasks, task);
                        agent_wake_reasons(agent);
                        return;
                }
}
