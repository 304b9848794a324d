/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Makes the paused copy of a VM that was saved or shut down, and resumes the copy of any move. */

#include "agent/tasks/work.h"

/* TASK_LOAD and TASK_RESUME. Each succeeds and does nothing unless the copy is in the state that it needs.
 */
int task_load(const Work *work);
int task_resume(const Work *work);
