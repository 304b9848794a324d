/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A good answer to a bin-packing problem that is too large for packing-exact.h, by ruin and recreate. */

#include "policy/fleet/packing.h"

/* Changes the packing into the cheapest that it finds within about `max_steps` looks at an item or a pair.
 * Its random numbers have a fixed seed. */
void packing_repair(Packing *packing, uint64_t max_steps);
