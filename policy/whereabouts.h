/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What this agent can tell somebody who looks for a VM. fleet/vm-search.h puts such answers together. */

#include "policy/move/guard.h"
#include "policy/power/sleeper.h"
#include "policy/records/presence.h"

/* Whether a host asks for no new VMs: it is closed, drained or going to sleep. This is a Presence's
 * `host_closed`, and a client that watches the hosts' properties must come to the same answer. */
static inline bool host_asks_for_no_vms(HostState state, bool maintenance, PowerState power) {
        return state == HOST_CLOSED || state == HOST_MAINTENANCE || maintenance || power == POWER_ASKING ||
               power == POWER_ASLEEP || power == POWER_WAKING;
}

/* Returns a list of Presence, which the caller frees, for the VMs that have this name or UUID. `rosters` is
 * an array of PeerVm with what the rosters say of those, this host's own roster included. */
GPtrArray *whereabouts_of(const Agent *agent, usec_t now_usec, const char *vm, const GArray *rosters);

/* Returns such a list of this host's VMs that larsd is moving or starting. */
GPtrArray *whereabouts_of_moving(const Agent *agent);
