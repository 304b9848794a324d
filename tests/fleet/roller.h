/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Plays "larsctl roll" on simulated agents, for the scenarios and the bench. The plan, the turns and the
 * agents are the real ones; this stands for the bus, and for a command that reboots its host. */

#include "policy/roll/course.h"
#include "policy/roll/turn.h"

typedef struct Roller {
        /* By the caller. `agent` returns NULL past the last host. */
        const Agent *(*agent)(void *fleet, size_t index);
        void (*request)(void *fleet, const char *host, const Event *event);
        void (*reboot)(void *fleet, const char *host); /* may be NULL */
        void *fleet;
        RollOptions options;
        usec_t deadline_usec; /* or 0 */
        usec_t reboot_usec;
        bool by_hand; /* the hosts go in the order of their names, and the agents know of no roll */

        Roll *roll;
        GHashTable *lanes; /* by the host's name */
        Error failure;     /* why it has stopped */
        size_t most_open;  /* turns at once */
        size_t not_home;   /* VMs that a recall didn't bring back */
} Roller;

/* Gives every host a turn. */
void roller_begin(Roller *roller);
void roller_done(Roller *roller);

/* Returns a new record of the plan. */
RollPlan *roller_plan(const Roller *roller, usec_t now_usec);

/* Does what is due, and returns the roll's state. Call it more often than the lease runs out. Called again
 * after it has stopped, it goes on as a new run does. */
RollState roller_step(Roller *roller, usec_t now_usec);
