/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The stages of a turn: draining, the command, the restart, and undraining. */

#include "policy/roll/turn.h"

#include "base/alloc.h"

static void enter(TurnWatch *watch, RollTurn *turn, TurnStage stage) {
        turn->stage = stage;
        record_assign(&turn->process, NULL);
        watch->work = WORK_NONE;
}

static TurnOrder
await_health(const TurnWatch *watch, const RollStatus *status, usec_t now_usec, Error *why) {
        const char *what = status ? status->problem : "Its agent doesn't answer.";

        if (now_usec - watch->heard_usec < watch->restart.timeout_usec)
                return error_set(why, ORDER_WAIT, "%s", what);
        return error_set(why,
                         ORDER_STOP,
                         "%s That has lasted %s.",
                         what,
                         FORMAT_DURATION(watch->restart.timeout_usec));
}

static TurnOrder step_draining(TurnWatch *watch, RollTurn *turn, const RollStatus *status, Error *why) {
        bool no_room = status->emptiness == EMPTINESS_NO_ROOM, has_waited = watch->out_of_room;

        watch->out_of_room = false;
        if (watch->work == WORK_NONE || status->emptiness == EMPTINESS_REFILLED)
                return ORDER_DRAIN;

        /* Drains that run side by side may split the room worse than the plan did. A host that comes back
         * mends that. The drain is then begun afresh, since it may not have noticed yet. */
        if (no_room && watch->others_go_on) {
                watch->out_of_room = true;
                return error_set(why, ORDER_WAIT, "Its drain waits for room, until another host is back.");
        }
        if (no_room && has_waited)
                return ORDER_DRAIN;

        if (status->emptiness == EMPTINESS_IN_SERVICE)
                return error_set(why, ORDER_STOP, "Somebody has cancelled its drain.");
        if (status->emptiness == EMPTINESS_BLOCKED || no_room)
                return error_set(why, ORDER_STOP, "Its drain is blocked. %s", strempty(status->blocker));
        if (status->emptiness != EMPTINESS_EMPTY)
                return ORDER_WAIT;

        set_string(&turn->boot_id, status->boot_id);
        set_string(&turn->agent_id, status->agent_id);
        turn->peers = status->peers;
        turn->cut_off = turn->went_down = false;
        enter(watch, turn, TURN_COMMAND);
        return ORDER_COMMAND;
}

static TurnOrder
step_restarting(TurnWatch *watch, RollTurn *turn, const RollStatus *status, usec_t now_usec, Error *why) {
        Error cause;

        switch (restart_judge(&watch->restart, turn, status, now_usec, &cause)) {
        case RESTART_PENDING:
                break;
        case RESTART_BACK:
                turn->restart_usec = watch->command_usec > 0 ? now_usec - watch->command_usec : 0;
                enter(watch, turn, TURN_UNDRAINING);
                return error_set(why, ORDER_UNDRAIN, "%s", cause.message);
        case RESTART_REPEAT:
                enter(watch, turn, TURN_DRAINING);
                return error_set(why, ORDER_DRAIN, "%s", cause.message);
        case RESTART_FAILED:
                enter(watch, turn, TURN_DRAINING);
                return error_set(why, ORDER_STOP, "%s", cause.message);
        case RESTART_OVERDUE:
                /* A host that is up and won't reboot needs its command again. */
                if (watch->restart.steady)
                        enter(watch, turn, TURN_DRAINING);
                return error_set(why,
                                 ORDER_STOP,
                                 "It isn't back after %s. %s",
                                 FORMAT_DURATION(watch->restart.timeout_usec),
                                 cause.message);
        }
        return error_set(why, ORDER_WAIT, "%s", cause.message);
}

/* A second copy could do harm beside the first, as two package managers would. */
static TurnOrder await_earlier_command(TurnWatch *watch, const RollTurn *turn, usec_t now_usec, Error *why) {
        watch->restart.began_usec = now_usec;
        watch->restart.steady = false;
        if (now_usec - watch->first_usec < watch->restart.timeout_usec)
                return error_set(why,
                                 ORDER_WAIT,
                                 "Waiting for its command from an earlier run, process %u on %s.",
                                 turn->process->pid,
                                 strempty(turn->process->host));
        return error_set(why,
                         ORDER_STOP,
                         "Its command from an earlier run, process %u on %s, hasn't ended after another %s.",
                         turn->process->pid,
                         strempty(turn->process->host),
                         FORMAT_DURATION(watch->restart.timeout_usec));
}

static TurnOrder
step_command(TurnWatch *watch, RollTurn *turn, const RollStatus *status, usec_t now_usec, Error *why) {
        if (watch->work == WORK_UNDER_WAY && now_usec - watch->command_usec < watch->restart.timeout_usec)
                return ORDER_WAIT;
        if (watch->work == WORK_UNDER_WAY)
                return error_set(why,
                                 ORDER_STOP,
                                 "Its command hasn't ended after %s, and is left running.",
                                 FORMAT_DURATION(watch->restart.timeout_usec));

        /* With WORK_NONE, an earlier run began the command, and never saw it end. */
        if (watch->work == WORK_NONE && watch->earlier == EARLIER_RUNNING && turn->process)
                return await_earlier_command(watch, turn, now_usec, why);
        if (watch->work != WORK_NONE) {
                turn->cut_off = watch->work == WORK_CUT_OFF;
                watch->restart.began_usec = now_usec;
                watch->restart.steady = false;
                enter(watch, turn, TURN_RESTARTING);
        }
        return step_restarting(watch, turn, status, now_usec, why);
}

static TurnOrder step_undraining(TurnWatch *watch, RollTurn *turn) {
        if (watch->work == WORK_NONE)
                return ORDER_UNDRAIN;
        if (watch->work == WORK_DONE) {
                set_string(&turn->boot_id, NULL);
                set_string(&turn->agent_id, NULL);
                enter(watch, turn, TURN_DONE);
        }
        return ORDER_WAIT;
}

static TurnOrder step(TurnWatch *watch,
                      RollTurn *turn,
                      const RollStatus *status,
                      bool stopping,
                      usec_t now_usec,
                      Error *why) {
        bool healthy = status && isempty(status->problem);

        why->message[0] = '\0';
        if (watch->heard_usec == 0)
                watch->first_usec = watch->restart.began_usec = now_usec;
        if (healthy || watch->heard_usec == 0)
                watch->heard_usec = now_usec;

        if (watch->work == WORK_FAILED) {
                enter(watch, turn, turn->stage == TURN_COMMAND ? TURN_DRAINING : turn->stage);
                return error_set(why, ORDER_STOP, "%s", watch->failure.message);
        }
        if (turn->stage == TURN_COMMAND)
                return step_command(watch, turn, status, now_usec, why);
        if (turn->stage == TURN_RESTARTING)
                return step_restarting(watch, turn, status, now_usec, why);
        if (stopping && turn->stage == TURN_DRAINING)
                return error_set(why, ORDER_STOP, "Its command is left for the next run.");

        /* A drain that has blown the fuse won't go on by itself. */
        if (!healthy && !(status && status->emptiness == EMPTINESS_BLOCKED))
                return await_health(watch, status, now_usec, why);
        if (turn->stage == TURN_UNDRAINING)
                return step_undraining(watch, turn);

        watch->command_usec = now_usec;
        return step_draining(watch, turn, status, why);
}

TurnOrder turn_step(TurnWatch *watch,
                    RollTurn *turn,
                    const RollStatus *status,
                    bool stopping,
                    usec_t now_usec,
                    Error *why) {
        TurnOrder order = step(watch, turn, status, stopping, now_usec, why);

        set_string(&turn->detail, order == ORDER_WAIT && !isempty(why->message) ? why->message : NULL);
        return order;
}

void turn_describe_resumption(const RollTurn *turn, EarlierCommand earlier, Error *text) {
        const RollProcess *process = turn->process;

        if (turn->stage == TURN_DRAINING)
                error_format(text,
                             "Its command will run%s.",
                             turn_repeats_command(turn) ? " again" : " once it is drained");
        else if (turn->stage != TURN_COMMAND)
                error_format(text,
                             "Its command has ended, and %s.",
                             turn->stage == TURN_RESTARTING ? "the roll waits until it is back"
                                                            : "won't run again");
        else if (earlier == EARLIER_ENDED)
                error_format(
                        text,
                        "Its command has ended unseen, and will run again unless the host has rebooted.");
        else if (!process)
                error_format(text,
                             "Its command may still be running. Unless the host has rebooted, a second copy "
                             "will be started, so make sure that the first has ended.");
        else if (earlier == EARLIER_RUNNING)
                error_format(text,
                             "Its command is still running, as process %u. The roll waits for that, and "
                             "then runs it again unless the host has rebooted.",
                             process->pid);
        else
                error_format(text,
                             "Its command may still be running, as process %u on %s, which can't be seen "
                             "from here. Unless the host has rebooted, a second copy will be started, so "
                             "make sure that the first has ended.",
                             process->pid,
                             strempty(process->host));
}
