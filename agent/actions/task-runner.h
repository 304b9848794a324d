/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Runs the agent's tasks (agent/tasks/), each on a thread and a libvirt connection of its own. It also
 * watches each live migration for its end, and clears away the marks of moves that are over. */

#include "agent/host/guard-server.h"
#include "agent/network/peers.h"

typedef struct TaskRunner TaskRunner;

TaskRunner *task_runner_new(const AgentHandle *handle,
                            Connections *connections,
                            const Peers *peers,
                            DomainTracker *tracker,
                            const GuardServer *guard,
                            const char *state_directory);
/* Waits for the tasks until that time. Returns as workers_stop(). */
bool task_runner_stop(TaskRunner *runner, usec_t deadline_usec);
void task_runner_free(TaskRunner *runner);

/* Starts the task, and feeds the agent one EVENT_TASK_DONE, later. */
void task_runner_run(TaskRunner *runner, const Task *task);
/* Writes the VM's birth time into its metadata, in the background. A failure is only logged. */
void task_runner_record_birth(TaskRunner *runner, const Life *life);
/* Expires the marks of the moves that the agent doesn't remember; see move_marks_expire(). It blocks. Call
 * it once the agent is restored, and before any task runs. */
void task_runner_expire_marks(TaskRunner *runner);
/* Removes the move's mark, in the background, if it is no longer needed. `archived` says that the agent has
 * dropped the move. */
void task_runner_move_changed(TaskRunner *runner, const Move *move, bool archived);
