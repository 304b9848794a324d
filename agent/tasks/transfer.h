/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Takes the VM away from the source: migrates it, saves it or shuts it down. */

#include "agent/tasks/work.h"

/* TASK_TRANSFER returns once the transfer has ended. */
int task_transfer(const Work *work);
/* TASK_CANCEL aborts the move's transfer, if it is under way. */
int task_cancel(const Work *work);
int task_allow_downtime(const Work *work);
