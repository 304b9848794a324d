/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The best answer to a small bin-packing problem, by branch and bound. */

#include "policy/fleet/packing.h"

/* Changes the packing into the cheapest that it finds within `max_steps` looks at a pair, unless it finds
 * none that is cheaper. Returns whether it has ruled out that there is a cheaper one still. */
bool packing_solve_exactly(Packing *packing, uint64_t max_steps);
