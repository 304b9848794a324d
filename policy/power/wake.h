/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps agent->sleepers, acks the peers' attempts to sleep, and wakes peers when room runs short. Every
 * host that knows of a sleeper may wake it. All try the sleepers in the same order and tell each other,
 * so two seldom call the same one, and a second call does no harm. */

#include "policy/power/message.h"

typedef struct Waker Waker;

Waker *waker_new(void);
void waker_free(Waker *waker);

/* Adds a stored Sleeper to agent->sleepers, unless it is damaged. */
void wake_restore(Agent *agent, const Sleeper *stored);
/* Puts the sleepers in the order of their own names, so that all hosts choose the same one to wake. */
void wake_sort_sleepers(Agent *agent);
/* Removes a host that is no longer a peer from agent->sleepers and from the store. */
void wake_forget(Agent *agent, const char *peer);
/* Takes a peer that went down while it asked to be asleep, and a sleeper that connects to be waking.
 * Tells a peer that has connected which hosts sleep. */
void wake_peer_changed(Agent *agent, const char *peer, bool up);

/* Stores a peer's POWER_STEP_STATE. If it asks to sleep, the ack follows once that write is durable. */
void wake_receive_state(Agent *agent, const char *peer, const PowerMessage *message);
/* Takes over what a POWER_STEP_SLEEPERS says of hosts that aren't connected. */
void wake_receive_sleepers(Agent *agent, const PowerMessage *message);
/* Sends any ack that was waiting for the write with that token, unless the write failed. */
void wake_stored(Agent *agent, uint64_t token, const char *failure);
/* The call to wake `peer` couldn't be made. Marks it POWER_FAILED. */
void wake_failed(Agent *agent, const char *peer, const char *failure);

/* Checks on the hosts that are waking, and wakes those whose turn in a roll has come, and more for as
 * long as the reserve is too small. */
void wake_run(Agent *agent);
/* Wakes a host that has the room that a NOTICE_ROOM_WANTED asks for, unless one that is awake or waking
 * has. */
void wake_for_room(Agent *agent, const Notice *wanted);
/* Wakes that peer if it is asleep. */
void wake_by_name(Agent *agent, const char *peer, const char *why);
