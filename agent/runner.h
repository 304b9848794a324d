/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Runs the agent's tasks, each on a thread and a connection of its own, and watches each live
 * migration for its end. */

#include "agent/daemon.h"

Runner *runner_new(Daemon *daemon);
/* Returns as workers_stop(). */
bool runner_stop(Runner *runner, usec_t deadline_usec);
void runner_free(Runner *runner);

/* Answers with one EVENT_TASK_DONE, later. */
void runner_run(Runner *runner, const Task *task);
void runner_record_birth(Runner *runner, const Life *life);
/* Call it once the journal is restored, and before any task runs. It blocks. */
void runner_expire_marks(Runner *runner);
/* `archived` once its record has left the journal. */
void runner_move_changed(Runner *runner, const Move *move, bool archived);
