/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The hook's part in a start, and the marks by which it holds VMs back that may have been recovered on
 * another host. hooks/guard.h describes the real ones. The guards that need the peers' rosters are left out.
 */

#include "tests/fleet/domain.h"

/* Returns whether the hook lets libvirt start the domain. It notes a start that it holds, and tells the
 * agent after a latency. */
bool test_hook_allows(TestDomain *domain);

/* Writes the marks as the host's agent wants them, after a latency. */
void test_hook_update_marks(TestHost *host);
/* Tells an agent that has just started what the marks of this boot say. */
void test_hook_report_marks(TestHost *host);
/* Removes the marks that last only for a boot. */
void test_hook_forget_boot(TestHost *host);

/* The operator's ways out: clears the host, or removes the mark of one VM. */
void test_hook_clear(TestHost *host);
void test_hook_lift(TestDomain *domain);

/* Carry out TASK_PUT_ASIDE and TASK_AUTOSTART. */
TaskResult test_hook_put_aside(TestDomain *domain, const Task *task);
TaskResult test_hook_autostart(TestDomain *domain);
