/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Shares a target's migration slots among drains, as Hopper (Ren et al., SIGCOMM 2015) shares a cluster
 * among jobs. A drain's virtual size is its remaining work, inflated for stragglers. */

#include "policy/core/context.h"

/* Notes in `record` how far a completed move overran its estimate. */
void slots_learn(MoverRecord *record, const Move *move);

/* Returns the index β of the Pareto tail that fits those overruns. The smaller it is, the more moves
 * straggle. */
double slots_tail_index(const MoverRecord *record);
/* Returns the factor by which a drain's work is inflated: 2/β, and never below 1. */
double slots_margin(const MoverRecord *record);

/* Returns whether a transfer has overrun so far that its slot is better used by another. If not, the
 * mover will run when it has. */
bool slots_is_straggler(Agent *agent, const Move *move);

/* On the target: returns whether this booking's transfer may start now. If so, the bookings that it
 * overtakes are noted, and the caller must start or end it. */
bool slots_grant(Agent *agent, const Move *move);

/* Returns a waiting move's place in the queue; the lowest goes first. `ample` says whether the slots would
 * hold every job at its virtual size. */
typedef double (*SlotPriority)(const Agent *agent, const Move *move, bool ample);

/* slots_grant() with any order of the queue. */
bool slots_grant_by(Agent *agent, const Move *move, SlotPriority place_in_queue);
/* Returns how many slots that peer's moves hold. */
double slots_held_by(const Agent *agent, const char *peer);
