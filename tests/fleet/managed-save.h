/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* libvirt's side of the tasks that belong to no move, and that stop a VM or start it again on its own host:
 * for preemption, and so that a drain can move an inactive VM. */

#include "tests/fleet/domain.h"

/* Saves an active domain as `virsh managedsave` does, which ends its QEMU. */
void test_managed_save(TestDomain *domain, bool keep_paused);
/* Starts an inactive domain as `virsh start` does: from its managed save, if it has one. */
void test_managed_start(TestDomain *domain, bool paused);

/* Does TASK_SAVE, TASK_START, TASK_START_PAUSED or TASK_STOP. Returns the result's `error` and `acted`. */
TaskResult test_managed_task(TestDomain *domain, const Task *task);
