/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Puts this host to sleep: once it has been empty for long enough it asks its peers, stores that it
 * sleeps, and only then does.
 *
 * A host sleeps only if peers have acked this very attempt, and a host acks only while it makes no
 * attempt of its own. So a peer that is counted on began any attempt of its own later, and no two hosts,
 * nor any longer ring of them, can each sleep in the belief that the next stays awake. */

#include "policy/power/message.h"

typedef struct OwnSleep OwnSleep;

OwnSleep *sleep_new(void);
void sleep_free(OwnSleep *self);

/* --- These change nothing. --- */

/* Returns this host's Sleeper, or NULL before its first attempt to sleep. */
const Sleeper *sleep_own(const Agent *agent);
/* Returns a sentence on what keeps this host awake, or NULL. */
const char *sleep_obstacle(const Agent *agent);
/* Returns when the agent started or the host last resumed. */
usec_t sleep_awake_since(const Agent *agent);

/* --- Events --- */

/* Takes the stored record of a sleep that had begun when the agent last ran. */
void sleep_restore(Agent *agent, const SleepPeriod *period);
/* At its first call, notes that the host is awake and ends any restored sleep. Later calls do nothing. */
void sleep_start(Agent *agent);
/* Lifts the wait after an attempt that failed. */
void sleep_settings_changed(Agent *agent);
/* Starts the count of how long this host has been empty anew. */
void sleep_vm_seen(Agent *agent);
/* Returns whether the write with that token is the one that the sleep waits for. If so, the host goes to
 * sleep, unless the write failed or the host is needed again. */
bool sleep_stored(Agent *agent, uint64_t token, const char *failure);
/* The host has resumed, or `failure` says why it didn't sleep. Stores that, and tells the peers. */
void sleep_ended(Agent *agent, const char *failure);
/* Keeps a peer's ack, if it answers the current attempt. */
void sleep_receive_ack(Agent *agent, const char *peer, const PowerMessage *ack);
/* `peer` asks to sleep too. Gives up this host's attempt if the peer goes first. */
void sleep_yield(Agent *agent, const char *peer);

/* --- Acting --- */

/* Sends this host's state and terms to `peer`, or to every connected peer if that is NULL. */
void sleep_send_state(Agent *agent, const char *peer);
/* Begins, continues or gives up an attempt to sleep. */
void sleep_run(Agent *agent);
/* Returns whether agent->status.sleeping has changed since the last call. */
bool sleep_take_change(Agent *agent);
