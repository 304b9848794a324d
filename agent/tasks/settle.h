/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What follows a transfer: one host keeps the VM, and the other removes what it has of it. */

#include "agent/tasks/work.h"

/* TASK_ADOPT gives the VM here its definition and autostart, and removes the move's stamp, mark and image.
 */
int task_adopt(const Work *work);
/* TASK_DISCARD removes this host's paused copy and definition, and on the target the disks made for it. */
int task_discard(const Work *work);
