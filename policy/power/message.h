/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What hosts tell each other about sleeping and waking. */

#include "policy/power/sleeper.h"

typedef enum PowerStep {
        POWER_STEP_UNKNOWN,
        /* `own` describes the sender. In POWER_ASKING, it asks for an ack of its attempt to sleep, `id`. */
        POWER_STEP_STATE,
        /* The sender agrees to the attempt `id`. `others` are the sleepers that it knows of and could
         * wake. */
        POWER_STEP_ACK,
        /* `others` are asleep, or being woken. */
        POWER_STEP_SLEEPERS,
} PowerStep;

typedef struct PowerMessage {
        PowerStep step;
        uint64_t id; /* rises with each change of state, for as long as the sender runs */
        Sleeper *own;
        GPtrArray *others; /* Sleeper */
} PowerMessage;

extern const Schema power_message_schema;

/* Sends a copy of `message` to `peer`, or to every connected peer if that is NULL. */
void power_send(Agent *agent, const char *peer, PowerMessage message);
