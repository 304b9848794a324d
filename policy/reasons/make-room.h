/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The reason "make-room": this host's side of a request for room. It names its price and, if it is chosen,
 * clears the room and reserves it until VMs have been started in it or the time is up. A reservation is
 * short, and doesn't outlast a restart. */

#include "policy/core/context.h"
#include "policy/reasons/room-protocol.h"

/* Takes the request of a peer, or of this host if `peer` is NULL, and answers it. */
void make_room_requested(Agent *agent, const char *peer, const RoomRequest *request);
