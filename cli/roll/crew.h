/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The hosts that a roll deals with, which are all of the fleet: those without a turn take VMs, and keep the
 * record too. Any of them may go down at any moment, this one's bus included, so no connection is kept. */

#include "cli/client/fleet.h"
#include "policy/roll/course.h"

typedef struct Crew {
        char *own_host;
        GPtrArray *members;   /* CrewMember, sorted by name */
        Roll *stored;         /* as it was last handed out, or NULL */
        usec_t searched_usec; /* when the members' routes were last looked for */
} Crew;

typedef struct CrewMember {
        char *name;
        char *aliases; /* as in QueriedHost */
        char *route;   /* NULL if it isn't known */
        char *error;   /* why it didn't answer when the fleet was last asked, or NULL */
        bool asleep;
        bool has_roll; /* it has taken the record that was last handed out */
        void *answer;  /* to the last question, or NULL */
} CrewMember;

#define _cleanup_bus_ _cleanup_(sd_bus_flush_close_unrefp)

void crew_done(Crew *crew);

/* Finds the fleet's hosts anew, and asks each for a record. Returns -errno only if this host's agent doesn't
 * answer. */
int crew_ask(Crew *crew, const char *method, Error *error);
/* Returns NULL if the fleet has no such host. */
CrewMember *crew_member(const Crew *crew, const char *name);

/* Makes a new connection that leads to the host. */
int crew_connect(const Crew *crew, const char *name, sd_bus **ret, Error *error);
/* Returns a new record, or NULL if the host doesn't answer. */
RollStatus *crew_status(const Crew *crew, const char *name);

/* Gives the fleet's latest record, or NULL if there has been no roll. With `await_runner` it first waits
 * until the lease of a larsctl that was killed has run out, and returns -EBUSY if that one is alive. */
int crew_read_roll(Crew *crew, bool await_runner, Roll **ret, Error *error);
/* Hands the record to every host that answers, with a new serial if it has changed. Returns -errno if this
 * host or one with a turn refuses it. */
int crew_write_roll(Crew *crew, Roll *roll, Error *error);
/* Returns whether the record has changed since then. */
bool crew_is_behind(const Crew *crew, const Roll *roll);

/* Returns whether a call failed because the agent said no, and not because it was out of reach. */
bool is_refusal(int r);
