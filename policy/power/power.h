/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* An empty host sleeps, and its peers wake it before room runs out. docs/automatic-moves.md gives the
 * rules. */

#include "policy/core/context.h"

typedef struct Power Power;

typedef enum PowerState {
        POWER_AWAKE,
        POWER_ASKING, /* it asks its peers whether it may sleep */
        POWER_ASLEEP, /* or on its way there */
        POWER_WAKING,
        POWER_FAILED, /* it didn't wake */
} PowerState;

/* A host that may sleep, with the terms on which it wants to be woken. */
typedef struct Sleeper {
        char *name;
        PowerState state;
        char *mac;
        Resources room;
        usec_t boot_usec;
        uint32_t min_hosts;
        double spare_hosts; /* in rooms of its own size */

        /* A receiver ignores these. */
        usec_t since_usec; /* when it fell asleep */
        usec_t state_usec; /* when it took this state */
        char *detail;      /* why it did */
} Sleeper;

/* One sleep of this host, until its agent was back. */
typedef struct SleepPeriod {
        usec_t from_usec;
        usec_t until_usec; /* 0 while it lasts */
} SleepPeriod;

extern const Names power_state_names;
extern const Schema sleeper_schema, sleep_period_schema, power_message_schema;

/* --- For anyone --- */

/* Of this host or a peer; NULL for one that has never meant to sleep. Don't keep it beyond the next step. */
const Sleeper *power_sleeper(const Agent *agent, const char *name);
/* The peers' Sleepers, by name. */
const GPtrArray *power_sleepers(const Agent *agent);
/* Why this host is awake, or NULL if it isn't or Sleep=no. */
const char *power_obstacle(const Agent *agent);
static inline bool sleeper_is_away(const Sleeper *sleeper) {
        return sleeper && (sleeper->state == POWER_ASLEEP || sleeper->state == POWER_WAKING);
}

/* --- For the rest of policy/ --- */

Power *power_new(void);
void power_free(Power *power);

/* Sees every event, after the rest of the agent. */
void power_event(Agent *agent, const Event *event);
/* Something of this size found no room. Wakes a host that has it, unless another is awake or on its way. */
void power_want(Agent *agent, const Notice *wanted);
/* Lowers `wake_usec` to when it wants to run again. Returns whether this host has begun or ceased to sleep.
 */
bool power_run(Agent *agent, usec_t *wake_usec);
