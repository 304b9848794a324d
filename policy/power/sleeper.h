/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The records of hosts that sleep: the power state of each, and the terms on which it wants to be woken. */

#include "policy/core/context.h"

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
        double spare_hosts; /* free room to keep awake, in hosts of its own size */
        uint32_t n_losses;  /* its SpareHosts=, which is part of that, and is also judged VM by VM */

        /* For this host's own use. A peer that receives them ignores them. */
        usec_t since_usec; /* when it fell asleep */
        usec_t state_usec; /* when it took this state */
        char *detail;      /* why it took this state */
} Sleeper;

/* One sleep of this host, from its decision to sleep until its agent ran again. */
typedef struct SleepPeriod {
        usec_t from_usec;
        usec_t until_usec; /* 0 while it lasts */
} SleepPeriod;

extern const Names power_state_names;
extern const Schema sleeper_schema, sleep_period_schema;

/* Returns whether the host is asleep or being woken. `sleeper` may be NULL. */
static inline bool sleeper_is_away(const Sleeper *sleeper) {
        return sleeper && (sleeper->state == POWER_ASLEEP || sleeper->state == POWER_WAKING);
}

/* Returns a new copy of `sleeper` that has entered `state` just now. */
Sleeper *sleeper_in_state(const Agent *agent, const Sleeper *sleeper, PowerState state, const char *detail);

/* Returns the Sleeper of that name in the list, or NULL. */
const Sleeper *sleepers_find(const GPtrArray *sleepers, const char *name);

/* Returns whether this host has a way to wake the sleeper: its own WakeCommand=, or the sleeper's MAC. */
bool sleeper_can_be_woken(const Agent *agent, const Sleeper *sleeper);
