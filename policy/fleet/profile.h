/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What a host tells its peers for the sake of rules and reasons, beside the planner's summary. A host with
 * no labels, no ties and CPUs to spare has nothing to tell, and never sends one. */

#include "policy/agent.h"

struct Profile {
        uint64_t serial; /* rises for as long as the sender runs */
        char *labels;
        GPtrArray *affinity; /* AffinityRule, of its VMs and its bookings */
        uint64_t cpus;
        Demand demand; /* likewise */
        bool overloaded;
        bool crowded; /* drains have booked more than it has slots */
        bool draining;
        bool recalling; /* it wants the VMs back that its drain sent away */
};

extern const Schema profile_schema;

/* An empty one if the peer has sent none. */
const Profile *profile_of(const Peer *peer);

/* Whether room is held for a VM that this move has yet to hand over. */
bool move_is_booking(const Agent *agent, const Move *move);

/* Of this host's VMs and bookings, but for the booking of `except`, which may be NULL. */
GPtrArray *profile_ties(const Agent *agent, const Move *except);
Demand profile_demand(const Agent *agent, const Move *except);

/* Sends this host's, if there is news. */
void profile_publish(Agent *agent);
void profile_receive(Agent *agent, Peer *peer, const Profile *profile);
void profile_peer_changed(Agent *agent, Peer *peer);

/* The tie of that group and sense, or NULL. */
const AffinityRule *affinity_find(const GPtrArray *affinity, const char *group, bool apart);
