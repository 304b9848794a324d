/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Runs Script= and MoveCommand=, and takes their results. */

#include "policy/move/script.h"

#include "base/alloc.h"
#include "policy/move/delegate.h"
#include "policy/move/handover.h"
#include "policy/move/offer.h"

/* A failed report of the host's state is repeated: a manager that missed it would go on filling a closed
 * host, or leave an open one unused. */
#define RETRY_USEC USEC_PER_MINUTE

DEFINE_NAMES(script_event_names,
             [SCRIPT_BEFORE_MOVE] = "before-move",
             [SCRIPT_MOVE] = "move",
             [SCRIPT_AFTER_MOVE] = "after-move",
             [SCRIPT_HOST_CLOSED] = "host-closed",
             [SCRIPT_HOST_OPENED] = "host-opened",
             [SCRIPT_HOST_EMPTIED] = "host-emptied");

DEFINE_SCHEMA(script_run_schema,
              ScriptRun,
              ENUM_FIELD("Occasion", ScriptRun, event, script_event_names),
              STRING_FIELD("Command", ScriptRun, command),
              U64_FIELD("TimeoutUSec", ScriptRun, timeout_usec),
              RECORD_FIELD("Move", ScriptRun, move, move_schema),
              STRING_FIELD("HostState", ScriptRun, host_state));

/* What the operator's script has been told of this host. */
struct ScriptState {
        HostState state;
        bool empty;
        bool busy; /* the script runs */
        usec_t retry_usec;
};

ScriptState *script_state_new(void) {
        return new0(ScriptState, 1);
}

static bool has_script(const Agent *agent) {
        return agent->settings->mode == MODE_ACT && !isempty(agent->settings->script);
}

static void run_script(Agent *agent, ScriptEvent event, const Move *move) {
        const Settings *settings = agent->settings;
        _cleanup_record_ ScriptRun *run = record_new(&script_run_schema);
        bool moves = event == SCRIPT_MOVE;

        *run = (ScriptRun){
                .event = event,
                .command = xstrdup(moves ? settings->move_command : settings->script),
                .timeout_usec = moves ? settings->move_timeout_usec : settings->script_timeout_usec,
                .move = record_copy(move),
                .host_state = xstrdup(name_of(&host_state_names, (int) host_status(agent, NULL).state)),
        };
        if (run->move)
                run->move->progress = NULL;
        actions_run_script(agent->actions, run);
}

/* --- Moves --- */

bool script_consents(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;

        if (progress->consent == CONSENT_UNASKED && has_script(agent)) {
                progress->consent = CONSENT_ASKED;
                run_script(agent, SCRIPT_BEFORE_MOVE, move);
        } else if (progress->consent == CONSENT_UNASKED)
                progress->consent = CONSENT_NEEDLESS;
        return progress->consent != CONSENT_ASKED;
}

void script_run_move_command(Agent *agent, const Move *move) {
        run_script(agent, SCRIPT_MOVE, move);
}

/* The script may have prepared something even for a move that it then vetoed. */
void script_move_ended(Agent *agent, const Move *move) {
        ScriptConsent consent = move->progress->consent;

        if (has_script(agent) &&
            (move->started_usec > 0 || consent == CONSENT_ASKED || consent == CONSENT_GIVEN))
                run_script(agent, SCRIPT_AFTER_MOVE, move);
}

static void answered(Agent *agent, Move *move, const char *failure) {
        Error why;

        if (move->state != MOVE_STARTING || move->progress->consent != CONSENT_ASKED)
                return;
        if (failure) {
                error_format(&why, "Script= vetoed the move. %s", failure);
                offer_refuse(agent, move, REFUSAL_RULE, why.message);
                return;
        }
        move->progress->consent = CONSENT_GIVEN;
        move->progress->send_usec = 0;
}

/* --- The host --- */

void script_report_host(Agent *agent, usec_t *wake_usec) {
        ScriptState *reported = agent->script;

        if (!has_script(agent)) {
                *reported = (ScriptState){ .busy = reported->busy };
                return;
        }

        HostState state = host_status(agent, NULL).state;
        bool empty = agent->vms->len == 0, changed = state != reported->state;
        if (reported->busy || !agent->host_up || state == HOST_UNKNOWN)
                return;
        if (reported->retry_usec > agent->now_usec) {
                *wake_usec = MIN(*wake_usec, reported->retry_usec);
                return;
        }

        reported->empty = reported->empty && empty;
        if (changed && (state == HOST_CLOSED || state == HOST_MAINTENANCE))
                run_script(agent, SCRIPT_HOST_CLOSED, NULL);
        else if (empty && !reported->empty && state != HOST_OPEN) {
                reported->empty = true;
                run_script(agent, SCRIPT_HOST_EMPTIED, NULL);
        } else if (changed)
                run_script(agent, SCRIPT_HOST_OPENED, NULL);
        else
                return;
        reported->state = state;
        reported->busy = true;
}

void script_done(Agent *agent, const ScriptRun *run, const char *failure) {
        if (!run->move) {
                agent->script->busy = false;
                if (failure)
                        *agent->script = (ScriptState){ .retry_usec = agent->now_usec + RETRY_USEC };
                return;
        }

        Move *move = agent_move(agent, run->move->id);
        if (move && run->event == SCRIPT_BEFORE_MOVE)
                answered(agent, move, failure);
        else if (move && run->event == SCRIPT_MOVE)
                delegate_commanded(move, failure);
        agent->mover_wake_usec = 0;
}
