/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* An empty host sleeps, and its peers wake it before room runs out. docs/automatic-moves.md gives the
 * rules. This is all that the rest of the agent sees of power/. Each module uses only those listed after
 * it:
 *
 *   wake.h     keeps track of the peers that sleep, and wakes them
 *   sleep.h    puts this host to sleep
 *   reserve.h  counts how much room is awake, and how much has to be
 *   acks.h     holds the peers' agreement to this host's sleep */

#include "policy/power/message.h"
#include "policy/power/sleeper.h"

/* --- For anyone. These change nothing. --- */

/* Returns the Sleeper of this host or a peer, or NULL if it has never meant to sleep. It is valid until
 * the next step. */
const Sleeper *power_sleeper(const Agent *agent, const char *name);
/* Returns the peers' Sleepers, sorted by name. The list may be NULL. */
const GPtrArray *power_sleepers(const Agent *agent);
/* Returns a sentence on what keeps this host awake, or NULL if it sleeps or has Sleep=no. */
const char *power_obstacle(const Agent *agent);

/* --- For agent.c --- */

/* Make and free the state of all the modules. */
void power_init(Agent *agent);
void power_done(Agent *agent);

/* Hands an event to the module that it concerns. Call it for every event, after the rest of the agent. */
void power_event(Agent *agent, const Event *event);
/* Takes a NOTICE_ROOM_WANTED. Wakes a host that has that room, unless one that is awake or waking has. */
void power_want(Agent *agent, const Notice *wanted);
/* Wakes peers and puts this host to sleep, if that is due, and lowers `*wake_usec` to when it wants to
 * run again. Returns whether agent->status.sleeping has changed since the last call. */
bool power_run(Agent *agent, usec_t *wake_usec);
