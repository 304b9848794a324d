/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The peers' acks of this host's current attempt to sleep. A peer that acks promises to stay awake, and
 * lists the sleepers that it could wake. */

#include "policy/power/message.h"

typedef struct SleepAcks SleepAcks;

SleepAcks *acks_new(void);
void acks_free(SleepAcks *acks);

/* Keeps a reference to the peer's ack, in place of any earlier one. */
void acks_put(SleepAcks *acks, const char *peer, const PowerMessage *ack);
/* Returns the peer's ack, or NULL if it has sent none. */
const PowerMessage *acks_get(const SleepAcks *acks, const char *peer);
/* Forget one peer's ack, or everybody's. */
void acks_remove(SleepAcks *acks, const char *peer);
void acks_clear(SleepAcks *acks);
