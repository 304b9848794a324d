/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* When the operator's Script= and MoveCommand= run, and what follows from their results. */

#include "policy/core/context.h"

typedef enum ScriptEvent {
        SCRIPT_BEFORE_MOVE,
        SCRIPT_MOVE, /* the only one of MoveCommand= */
        SCRIPT_AFTER_MOVE,
        SCRIPT_HOST_CLOSED,
        SCRIPT_HOST_OPENED,
        SCRIPT_HOST_EMPTIED,
} ScriptEvent;

/* One run of a command. The Script= of one VM, or of the host, runs in the order asked for. */
typedef struct ScriptRun {
        ScriptEvent event;
        char *command;
        usec_t timeout_usec;
        Move *move;       /* a copy; NULL if it is about the host */
        char *host_state; /* by name */
} ScriptRun;

extern const Names script_event_names;
extern const Schema script_run_schema;

typedef struct ScriptState ScriptState;

/* Returns the state for agent->script, which free() releases. */
ScriptState *script_state_new(void);

/* Takes an EVENT_SCRIPT_DONE. A failure vetoes or fails the run's move, or has the host's state reported
 * again later. */
void script_done(Agent *agent, const ScriptRun *run, const char *failure);

/* Runs Script= if the host has closed, opened or become empty since it was last told. Lowers `*wake_usec`
 * to when it would try again. */
void script_report_host(Agent *agent, usec_t *wake_usec);

/* Returns whether Script= has agreed to the move, or needn't. The first call runs it, and a veto ends the
 * move. */
bool script_consents(Agent *agent, Move *move);
/* Runs MoveCommand= for the move. */
void script_run_move_command(Agent *agent, const Move *move);
/* Runs Script= for the end of a move that it was asked about, or whose transfer had started. */
void script_move_ended(Agent *agent, const Move *move);
