/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* An operator who looks at all hosts, and answers rightly when larsd asks for `larsctl resolve`. */

#include "tests/faults/expectation.h"

/* Does what one unsettled move needs, if all agents are up. Returns whether it did anything. */
bool resolve_one_move(TestFleet *fleet, VmExpectation *expectations);
