/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* libvirt's side of an agent's tasks, as the comments on TaskKind describe them. By a fault a call is late,
 * fails without effect, or reports a failure although it had one. */

#include "tests/fleet/domain.h"

/* Runs the task after a latency. */
void test_task_submit(TestHost *host, const Task *task);
/* Ends a task: observes the domain, and after a latency answers the agent of that run, if it is still up.
 * Of `partial` only `error`, `outdated` and `acted` count, and `needs` and `leftovers`, which it takes over.
 */
void test_task_finish(TestDomain *domain, uint64_t agent_run, const Task *task, TaskResult partial);
/* The last step of that, for a task that has made its own result. It takes over the reference. */
void test_task_answer(TestHost *host, uint64_t agent_run, TaskResult *result);

/* Returns the host's domain of the VM that an agent names. Adds the VM to the fleet if a peer invented it.
 */
TestDomain *test_task_domain(TestHost *host, const char *vm_id);

/* Returns a partial result: a failure, or success if `error` is NULL. */
static inline TaskResult test_task_result(const char *error) {
        return (TaskResult){ .error = (char *) error };
}
