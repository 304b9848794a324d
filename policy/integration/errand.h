/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* When the operator's Script= and MoveCommand= run, and what follows from their results. */

#include "policy/agent.h"

typedef enum Occasion {
        OCCASION_BEFORE_MOVE,
        OCCASION_MOVE, /* the only one of MoveCommand= */
        OCCASION_AFTER_MOVE,
        OCCASION_HOST_CLOSED,
        OCCASION_HOST_OPENED,
        OCCASION_HOST_EMPTIED,
} Occasion;

/* One run of a command. The Script= of one VM, or of the host, runs in the order asked for. */
typedef struct Errand {
        Occasion occasion;
        char *command;
        usec_t timeout_usec;
        Move *move;       /* a copy; NULL if it is about the host */
        char *host_state; /* by name */
} Errand;

extern const Names occasion_names;
extern const Schema errand_schema;

void errand_done(Agent *agent, const Errand *errand, const char *failure);

/* Tells the script how the host stands, if that is news. Lowers `wake_usec` to when it would try again. */
void errands_run(Agent *agent, usec_t *wake_usec);

/* Asks the script, once. False until it has agreed; a veto gives the move up. */
bool errand_consents(Agent *agent, Move *move);
void errand_move(Agent *agent, const Move *move);
void errand_move_ended(Agent *agent, const Move *move);
