/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Runs the agent's tasks, each on a thread and a connection of its own, and watches each live
 * migration for its end. */

#include "agent/daemon.h"

TaskRunner *task_runner_new(Daemon *daemon);
/* Returns as workers_stop(). */
bool task_runner_stop(TaskRunner *runner, usec_t deadline_usec);
void task_runner_free(TaskRunner *runner);

/* Answers with one EVENT_TASK_DONE, later. */
void task_runner_run(TaskRunner *runner, const Task *task);
void task_runner_record_birth(TaskRunner *runner, const Life *life);
/* Call it once the journal is restored, and before any task runs. It blocks. */
void task_runner_expire_marks(TaskRunner *runner);
/* `archived` once its record has left the journal. */
void task_runner_move_changed(TaskRunner *runner, const Move *move, bool archived);
