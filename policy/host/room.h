/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* This host's own room: how much it has for VMs, and how much of that is booked. */

#include "policy/core/context.h"

/* Room that is held for VMs that are yet to be started. Whoever adds one to agent->held_room owns it, and
 * calls room_count_bookings() after each change. */
typedef struct HeldRoom {
        Resources size;       /* what no VM has taken yet */
        const VmSettings *vm; /* of the one VM that was placed here, or NULL if any may take it */
        const char *vm_name;  /* of that VM, or NULL */
} HeldRoom;

/* Returns what agent->room should be, on a host with that hardware. */
Resources room_net(const Agent *agent, const HostInfo *host);

/* Returns how much memory VMs without huge pages can have together. It is UINT64_MAX if the host has no huge
 * pages, or if Memory= says what it has. */
uint64_t room_ordinary_memory_bytes(const Agent *agent);

/* Returns the sum of agent->held_room. */
Resources room_held(const Agent *agent);

/* Returns the room that is neither used nor booked. */
static inline Resources room_free(const Agent *agent) {
        return resources_sub(agent->room, resources_add(agent->used, agent->booked));
}

/* Returns whether room is booked for a VM that this move has yet to hand over. */
bool move_is_booking(const Agent *agent, const Move *move);

/* Renews agent->booked and agent->n_bookings. If they have changed, the reasons and the peers hear of it. */
void room_count_bookings(Agent *agent);

/* Returns what room_net() has set aside for this VM, because it is dormant and has autostart. */
Resources room_kept_for(const Agent *agent, const char *vm_id);
