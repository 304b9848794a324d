/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The tasks for a VM that is yet to be created. policy/rules/preflight-new-vm.h judges what they find. */

#include "agent/tasks/work.h"

int task_find_needs(const Work *work);
int task_carry_media(const Work *work);
