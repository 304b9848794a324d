/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps the fleet busy: asks for moves and drains, lets guests crash, and starts them again. */

#include "tests/faults/expectation.h"

/* From now until the fleet's fault rate is 0, does something about once a second. */
void workload_start(TestFleet *fleet, VmExpectation *expectations);
