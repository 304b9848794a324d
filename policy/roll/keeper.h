/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps this host's copy of the roll in agent->roll, and lets only one larsctl at a time change it. */

#include "policy/core/context.h"

/* A running roll belongs to its runner for this long after each write. That outlasts a call to a
 * host that has just gone down. */
#define ROLL_LEASE_USEC (30 * USEC_PER_SEC)

/* Stores the record, or only renews the lease if it is the same. Returns -EINVAL if it makes no sense, and
 * -EPERM if another runner has the lease or has written a later one. */
int roll_put(Agent *agent, const Roll *roll, Error *error);

/* Sends the record to a peer that has connected. */
void roll_tell(Agent *agent, const Peer *peer);
/* Takes a peer's record if it is later than this host's. */
void roll_receive(Agent *agent, const RollNews *news);

/* Returns a new record, without what only the daemon knows: the two ids, and `shutting_down`. */
RollStatus *roll_status(const Agent *agent, usec_t now_usec);
