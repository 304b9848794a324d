/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the daemon does for "larsctl recover": it calls a dead host's libvirt, fences that host, and starts
 * its VMs. */

#include "tests/fleet/domain.h"

#define TEST_FENCE_USEC (10 * USEC_PER_SEC)

/* Carries out ACTION_FENCE, which takes up to that long. By a fault it fails although the host is off. */
void test_recovery_fence(TestHost *host, const char *peer, uint64_t token);
/* Carry out TASK_REACH_PEER and TASK_RECOVER. */
void test_recovery_reach(TestHost *host, const Task *task);
void test_recovery_take(TestDomain *domain, const Task *task);
