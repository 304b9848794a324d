/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Hosts that power off when their agent asks, and boot when a peer wakes them. */

#include "policy/power/power.h"
#include "tests/fleet/fleet.h"

/* Powers the host off after a latency, or tells its agent that this failed. It is a violation if a VM is
 * active there. */
void test_power_sleep(TestHost *host);
/* Has the sleeper's host boot, which takes as long as its settings say. */
void test_power_wake(TestFleet *fleet, const Sleeper *sleeper);
/* Boots a host that is off, at once: its libvirtd, the VMs that have autostart, and its agent. */
void test_power_on(TestHost *host);
/* The same, but its agent waits for test_daemon_start(). */
void test_power_on_without_agent(TestHost *host);
/* Ends the host's agent, its libvirtd and all its VMs at once, as a power failure does. */
void test_power_cut(TestHost *host);
