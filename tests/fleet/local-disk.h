/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A VM's local disk, of which each host may have a file, and the tasks that make, copy and remove those. It
 * is a violation if larsd removes the only file with the guest's latest data, or one that somebody uses or
 * has changed. Each function does nothing for a VM without such a disk. */

#include "tests/fleet/domain.h"

/* Gives the VM a new local disk on this host, in place of any file that is there. */
void test_disk_create(TestDomain *domain);
/* Returns whether the file here holds the guest's latest data. True for a VM without a local disk. */
bool test_disk_is_current(const TestDomain *domain);

/* The guest runs here, and writes to the file. */
void test_disk_write(TestDomain *domain);
/* A migration has finished mirroring it. */
void test_disk_mirror(const TestDomain *source, TestDomain *target);
/* The operator writes to a file that no VM has. */
void test_disk_edit(TestDomain *domain);

/* TASK_PROBE, TASK_CREATE_DISKS and TASK_CHECK_LEFTOVERS */
TaskResult test_disk_probe(TestDomain *domain, const Task *task);
TaskResult test_disk_prepare(TestDomain *domain, const Task *task);
TaskResult test_disk_check_leftovers(TestHost *host, const Task *task);

/* The ends of TASK_ADOPT and TASK_DISCARD: the file that the task's move has made stays, or goes. */
void test_disk_keep(TestDomain *domain, const Task *task);
void test_disk_drop(TestDomain *domain, const Task *task);
