/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The tasks of a recovery. */

#include "agent/tasks/work.h"

/* TASK_REACH_PEER and TASK_RECOVER. */
int task_reach_peer(const Work *work);
int task_recover(const Work *work);
