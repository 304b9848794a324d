/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* This host's side of a query about a new VM's needs: it has a task look them up or fetch them, and answers.
 */

#include "policy/core/context.h"
#include "policy/reasons/needs-protocol.h"

/* Returns a new array for agent->needs_tasks. */
GPtrArray *needs_tasks_new(void);

/* `host` is the sender, which may be this host. */
void needs_answer_query(Agent *agent, const char *host, const NeedsQuery *query);
void needs_answer_task_done(Agent *agent, const TaskResult *result);
