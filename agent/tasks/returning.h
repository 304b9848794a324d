/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The tasks of a host that returns after its VMs may have been recovered on others. */

#include "agent/tasks/work.h"

int task_put_aside(const Work *work);
int task_autostart(const Work *work);
