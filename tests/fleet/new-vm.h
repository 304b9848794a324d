/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What a host has for VMs that are yet to be created, and the tasks that look that up or add to it. */

#include "tests/fleet/fleet.h"

/* Has the host find this for a need of that name, or lack it if `found` is NULL. */
void test_host_set_finding(TestHost *host, const char *name, const char *found);
const char *test_host_finding(const TestHost *host, const char *name);

/* Runs and answers TASK_FIND_NEEDS, TASK_CARRY_MEDIA or a check of carried media. Returns false for any
 * other task. */
bool test_new_vm_task(TestHost *host, const Task *task);
