/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "policy/integration/errand.h"

#include "base/alloc.h"
#include "policy/handover.h"
#include "policy/planner.h"

/* A manager that missed the news would go on filling a closed host, or leave an open one unused. */
#define RETRY_USEC USEC_PER_MINUTE

DEFINE_NAMES(occasion_names,
             [OCCASION_BEFORE_MOVE] = "before-move",
             [OCCASION_MOVE] = "move",
             [OCCASION_AFTER_MOVE] = "after-move",
             [OCCASION_HOST_CLOSED] = "host-closed",
             [OCCASION_HOST_OPENED] = "host-opened",
             [OCCASION_HOST_EMPTIED] = "host-emptied");

DEFINE_SCHEMA(errand_schema,
              Errand,
              ENUM_FIELD("Occasion", Errand, occasion, occasion_names),
              STRING_FIELD("Command", Errand, command),
              U64_FIELD("TimeoutUSec", Errand, timeout_usec),
              RECORD_FIELD("Move", Errand, move, move_schema),
              STRING_FIELD("HostState", Errand, host_state));

static bool has_script(const Agent *agent) {
        return agent->settings->mode == MODE_ACT && !isempty(agent->settings->script);
}

static void send_errand(Agent *agent, Occasion occasion, const Move *move) {
        const Settings *settings = agent->settings;
        _cleanup_record_ Errand *errand = record_new(&errand_schema);
        bool moves = occasion == OCCASION_MOVE;

        *errand = (Errand){
                .occasion = occasion,
                .command = xstrdup(moves ? settings->move_command : settings->script),
                .timeout_usec = moves ? settings->move_timeout_usec : settings->script_timeout_usec,
                .move = record_copy(move),
                .host_state =
                        xstrdup(name_of(&host_state_names, (int) planner_host_status(agent, NULL).state)),
        };
        if (errand->move)
                errand->move->progress = NULL;
        actions_errand(agent->actions, errand);
}

/* --- Moves --- */

bool errand_consents(Agent *agent, Move *move) {
        Progress *progress = move->progress;

        if (progress->consent == CONSENT_UNASKED && has_script(agent)) {
                progress->consent = CONSENT_ASKED;
                send_errand(agent, OCCASION_BEFORE_MOVE, move);
        } else if (progress->consent == CONSENT_UNASKED)
                progress->consent = CONSENT_NEEDLESS;
        return progress->consent != CONSENT_ASKED;
}

void errand_move(Agent *agent, const Move *move) {
        send_errand(agent, OCCASION_MOVE, move);
}

/* The script may have prepared something even for a move that it then vetoed. */
void errand_move_ended(Agent *agent, const Move *move) {
        Consent consent = move->progress->consent;

        if (has_script(agent) &&
            (move->started_usec > 0 || consent == CONSENT_ASKED || consent == CONSENT_GIVEN))
                send_errand(agent, OCCASION_AFTER_MOVE, move);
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

void errands_run(Agent *agent, usec_t *wake_usec) {
        Tidings *told = &agent->tidings;

        if (!has_script(agent)) {
                *told = (Tidings){ .busy = told->busy };
                return;
        }

        HostState state = planner_host_status(agent, NULL).state;
        bool empty = agent->vms->len == 0, changed = state != told->state;
        if (told->busy || !agent->host_up || state == HOST_UNKNOWN)
                return;
        if (told->retry_usec > agent->now_usec) {
                *wake_usec = MIN(*wake_usec, told->retry_usec);
                return;
        }

        told->empty = told->empty && empty;
        if (changed && (state == HOST_CLOSED || state == HOST_MAINTENANCE))
                send_errand(agent, OCCASION_HOST_CLOSED, NULL);
        else if (empty && !told->empty && state != HOST_OPEN) {
                told->empty = true;
                send_errand(agent, OCCASION_HOST_EMPTIED, NULL);
        } else if (changed)
                send_errand(agent, OCCASION_HOST_OPENED, NULL);
        else
                return;
        told->state = state;
        told->busy = true;
}

void errand_done(Agent *agent, const Errand *errand, const char *failure) {
        if (!errand->move) {
                agent->tidings.busy = false;
                if (failure)
                        agent->tidings = (Tidings){ .retry_usec = agent->now_usec + RETRY_USEC };
                return;
        }

        Move *move = agent_move(agent, errand->move->id);
        if (move && errand->occasion == OCCASION_BEFORE_MOVE)
                answered(agent, move, failure);
        else if (move && errand->occasion == OCCASION_MOVE)
                delegate_commanded(move, failure);
        agent->mover_wake_usec = 0;
}
