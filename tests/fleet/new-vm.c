/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps each host's findings in a table. A carried medium is the source's finding under the same name. */

#include "tests/fleet/new-vm.h"

#include "base/alloc.h"
#include "tests/fleet/tasks.h"

void test_host_set_finding(TestHost *host, const char *name, const char *found) {
        if (!host->findings)
                host->findings = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        g_hash_table_insert(host->findings, xstrdup(strempty(name)), xstrdup(found));
}

const char *test_host_finding(const TestHost *host, const char *name) {
        return host->findings ? g_hash_table_lookup(host->findings, strempty(name)) : NULL;
}

static void find_needs(const TestHost *host, const Task *task, TaskResult *result) {
        LIST_FOREACH(const Need, need, task->manifest->needs) {
                Need *answer = record_copy(need);

                set_string(&answer->found, test_host_finding(host, need->name));
                list_append(&result->needs, answer);
        }
}

static void carry_media(TestHost *host, const Task *task, TaskResult *result) {
        if (host->disk_full) {
                result->error = xstrdup("No space left on device.");
                return;
        }
        LIST_FOREACH(const Need, need, task->manifest->needs) {
                if (isempty(need->name) || isempty(need->value))
                        continue;

                Leftover copy = {
                        need->name,           need->name, LEFTOVER_MEDIUM,        task->vm_id,
                        task->manifest->name, task->peer, .version = need->value, .state = LEFTOVER_IN_USE,
                        .carried = true
                };
                test_host_set_finding(host, need->name, need->value);
                list_append(&result->leftovers, record_from(&leftover_schema, &copy));
        }
}

static void check_copies(TestHost *host, const Task *task, TaskResult *result) {
        LIST_FOREACH(const Leftover, leftover, task->leftovers) {
                const char *found = test_host_finding(host, leftover->name);
                bool used = agent_vm_by_name(host->agent, strempty(leftover->vm_name));
                LeftoverFacts facts = { NULL, leftover->name, found,
                                        true, found,          .user = used ? "its VM" : NULL };
                Leftover *now = leftover_judge(leftover, &facts);

                if (leftover->remove && now->state == LEFTOVER_UNUSED) {
                        test_host_set_finding(host, leftover->name, NULL);
                        now->state = LEFTOVER_GONE;
                }
                list_append(&result->leftovers, now);
        }
}

bool test_new_vm_task(TestHost *host, const Task *task) {
        bool checks = task->kind == TASK_CHECK_LEFTOVERS && host->agent &&
                      ((const Leftover *) task->leftovers->pdata[0])->carried;

        if (!checks && task->kind != TASK_FIND_NEEDS && task->kind != TASK_CARRY_MEDIA)
                return false;

        TaskResult *result = record_new(&task_result_schema);
        *result = (TaskResult){ task->kind, task->move_id, xstrdup(task->vm_id) };
        host->tasks |= 1U << task->kind;
        if (checks)
                check_copies(host, task, result);
        else if (task->kind == TASK_FIND_NEEDS)
                find_needs(host, task, result);
        else
                carry_media(host, task, result);
        test_task_answer(host, host->agent_run, result);
        return true;
}
