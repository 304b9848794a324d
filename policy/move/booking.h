/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The target's half of a move until its transfer starts. The target alone grants its room, so a stale
 * summary costs the source no more than a refusal. */

#include "policy/core/context.h"
#include "policy/move/message.h"

/* Takes an offer of a move that is new here. Adds the move to agent->moves, in MOVE_PROBING or as
 * refused. An offer beyond the peer's limits is refused without a record, and an incomplete one is
 * ignored. */
void booking_offered(Agent *agent, const Peer *peer, const Order *order);
/* Takes the result of TASK_PROBE. Books room for the VM, or ends the move if it is refused or a trial. */
void booking_probed(Agent *agent, Move *move, const TaskResult *result);
/* In MOVE_PROBING and MOVE_BOOKED: starts the probe, ends a booking that is withdrawn or has expired, and
 * enters MOVE_RECEIVING once the source asks and a slot is free. */
void booking_advance(Agent *agent, Move *move);
