/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Decides when each peer is dialled: after a delay that grows with every failure, and only a few at once.
 * The dialling itself is left to the caller. */

#include <systemd/sd-event.h>

#include "base/units.h"

typedef enum DialState {
        DIAL_NEEDED,     /* the peer has no connection, and none is being made */
        DIAL_NOT_NEEDED, /* it is connected, or is this host */
        DIAL_CONNECTING, /* its host has yet to accept the TCP connection */
        DIAL_UNDER_WAY,  /* any other step of a dial: the lookup, the handshake or the hello */
} DialState;

/* `peer` is what dial_entry_new() was given. */
typedef struct DialCallbacks {
        DialState (*state)(const void *peer);
        /* Starts a dial. `failures` counts those in a row before it. */
        void (*dial)(void *peer, unsigned failures);
} DialCallbacks;

typedef struct DialQueue DialQueue;
/* One peer's place in the queue. */
typedef struct DialEntry DialEntry;

/* Returns an empty queue. The seed varies the delays and the order between hosts. */
DialQueue *dial_queue_new(sd_event *event, const DialCallbacks *callbacks, uint64_t seed);
/* Free its entries first. */
void dial_queue_free(DialQueue *queue);

/* Adds a peer, which isn't dialled until one of the next two functions is called. */
DialEntry *dial_entry_new(DialQueue *queue, void *peer);
void dial_entry_free(DialEntry *entry);

/* Forgets the failures, and has the peer dialled as soon as a slot is free, if it still needs that then. */
void dial_entry_start(DialEntry *entry);
/* Counts a failure, and has the peer dialled again after a delay. */
void dial_entry_retry(DialEntry *entry);
/* Forgets the failures, so that the next retry has the shortest delay. */
void dial_entry_reset_backoff(DialEntry *entry);
/* Notes how long the dial took, which tells the queue when another is taking too long. */
void dial_entry_succeeded(DialEntry *entry);
/* Returns whether the peer's delay is over and it waits for a slot. */
bool dial_entry_is_waiting(const DialEntry *entry);
