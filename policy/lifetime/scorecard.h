/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A running score of the agent's predictions. In each round it notes every VM's chance of ending within four
 * times MigrationCost=, and then sees which did. No decision depends on it. */

#include "policy/core/context.h"

typedef struct Scorecard Scorecard;

/* The sums count from the agent's start. */
struct Scorecard {
        uint64_t predictions;
        uint64_t exits;
        double expected_exits;
        double squared_error;

        GHashTable *pending; /* the predictions of this round, by VM id */
        usec_t deadline_usec;
        usec_t next_usec;
};

Scorecard *scorecard_new(void);
void scorecard_free(Scorecard *card);

/* Notes that a VM has exited, for the end of the round. */
void scorecard_exit(Agent *agent, const Life *life);
/* Scores the round and begins the next, if that is due. Call it at the end of every step. It asks for no
 * tick, since a round may be scored late. */
void scorecard_run(Agent *agent);
