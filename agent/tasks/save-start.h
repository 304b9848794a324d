/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The tasks that stop and start a VM on its own host. Each succeeds if there is nothing to do. */

#include "agent/tasks/work.h"

/* TASK_SAVE saves a running VM, whose image libvirt keeps, and TASK_START resumes it from that. */
int task_save(const Work *work);
int task_start(const Work *work);
/* TASK_START_PAUSED starts an inactive VM paused, so that it can be moved. TASK_STOP shuts it off again,
 * and returns -EBUSY if it has run meanwhile. */
int task_start_paused(const Work *work);
int task_stop(const Work *work);
/* TASK_PUT_AWAY saves or shuts down a VM that a drain can't move, and TASK_BRING_BACK undoes that. */
int task_put_away(const Work *work);
int task_bring_back(const Work *work);
/* TASK_SET_CLOCK sets the guest's clock, if it has a guest agent. */
int task_set_clock(const Work *work);
