/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The score of a target for any reason that has no better idea. It avoids, from the worst down: a host
 * whose turn in a roll has begun, a paused host, an older QEMU, breaking a soft rule, a host whose turn is
 * to come, waking an empty host, opening a closed one, and a queue for slots. Among equals it prefers a
 * tight fit under Goal=consolidate, and otherwise the roomiest host. */

#include "policy/fleet/targets.h"

/* A TargetScorer, which takes no data. */
TargetScore score_default(Plan *plan, const Target *target, const GPtrArray *vms, const void *data);

/* The same with another preference among equals: `fit` is from 0 to FIT_MAX, and lower is better. */
#define FIT_MAX 0.99
TargetScore score_with_fit(Plan *plan, const Target *target, const GPtrArray *vms, double fit);
