/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* An operator who runs virsh while larsd moves VMs: on any host, at any moment, and unaware of moves. The
 * one thing that this operator avoids is starting a VM that runs elsewhere, which larsd couldn't prevent. */

#include "tests/faults/expectation.h"

/* Runs or queues a random command on a random domain, and notes what it asks for in the VM's expectation.
 * Returns whether that VM was being moved, as it mostly is. */
bool operator_interfere(TestFleet *fleet, VmExpectation *expectations);
/* Runs the command that has been waiting for the domain's job to end, if there is one. */
void operator_run_queued(TestDomain *domain, VmExpectation *expected);
