/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Which hosts of a fleet talk to each other. Hosts that hold the same list reach the same answer without
 * asking anyone, and a host's connections stay bounded however large the fleet grows. */

#include "base/macro.h"

#define NEIGHBOURS_MAX 64

/* Stores the indices into `fleet` of the neighbours of `self`, rising, and returns how many there are. The
 * names in `fleet` are distinct, in any order, and may include `self`, which is never its own neighbour.
 *
 * In a fleet of up to NEIGHBOURS_MAX + 1, all are neighbours. In any fleet, b is a neighbour of a exactly if
 * a is one of b, and a host that joins or leaves changes at most two of another host's neighbours. */
size_t
neighbours_of(const char *const *fleet, size_t count, const char *self, size_t ret[static NEIGHBOURS_MAX]);
