/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Tells a host's agent what has changed in libvirt, as the daemon does from libvirt's events. */

#include "tests/fleet/fleet.h"

/* Tells the agent, if it is up, of all that has changed since it was last told. */
void test_report_now(TestHost *host);
/* The same, after a latency. */
void test_report_soon(TestHost *host);
/* Like test_report_now(), and describes this domain again even if its state is the same. */
void test_report_domain(TestDomain *domain);

/* Turns on fleet->full_reports, and from now on tells the agents of each VM's CPU use every half minute. */
void test_report_in_full(TestFleet *fleet);
