/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Counts how much free room is awake, and how much has to be: the configured spare room, what may arrive
 * while a host boots, and what drains need. */

#include "policy/power/sleeper.h"

typedef struct Reserve Reserve;

/* Demand is sampled this often in a boot time. */
#define SURGE_SAMPLES 8

/* Whose room is counted. */
typedef enum ReserveScope {
        RESERVE_WITH_WAKING, /* this host, the peers that are awake, and those that soon will be */
        RESERVE_PEERS,       /* the peers that are awake */
        RESERVE_ACKED,       /* those of them that have acked this host's attempt to sleep */
} ReserveScope;

/* Returns the state for agent->reserve, which free() releases. */
Reserve *reserve_new(void);

/* Samples the fleet's demand if that is due, to learn how far it can rise within `boot_usec`. */
void reserve_sample(Agent *agent, usec_t boot_usec);

/* Returns whether the hosts in `scope` are enough, on the sleeper's terms, for it to be asleep. If not,
 * sets `why`. */
bool reserve_suffices(const Agent *agent, ReserveScope scope, const Sleeper *sleeper, Error *why);
/* Returns whether a peer that is awake or waking has the room that a NOTICE_ROOM_WANTED asks for. */
bool reserve_has_gap(const Agent *agent, const Notice *wanted);
/* Returns whether the peer is in service and belongs to `scope`. */
bool reserve_counts_on(const Agent *agent, const Peer *peer, ReserveScope scope);
