/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Takes one host through its turn. It is a step function: the caller says what it sees, and is told what to
 * do. Before it does that, it must have stored the changed turn on the host, so that another run can go on
 * from any point. */

#include "policy/roll/restart.h"

typedef enum TurnOrder {
        ORDER_WAIT,
        ORDER_DRAIN,
        ORDER_COMMAND,
        ORDER_UNDRAIN, /* and wait for the host's VMs */
        ORDER_STOP,    /* the turn has failed; its stage is where another run should take it up */
} TurnOrder;

/* What has become of the last order. */
typedef enum TurnWork {
        WORK_NONE, /* there was none in this run, or it has to be given again */
        WORK_UNDER_WAY,
        WORK_DONE,
        WORK_CUT_OFF, /* a command was killed, or exited as ssh does when its connection breaks */
        WORK_FAILED,
} TurnWork;

/* What has become of a command that an earlier run began, and never saw end. */
typedef enum EarlierCommand {
        EARLIER_UNKNOWN, /* as when it was run on another host */
        EARLIER_RUNNING,
        EARLIER_ENDED,
} EarlierCommand;

typedef struct TurnWatch {
        RestartWatch restart; /* the caller sets its first three members */
        TurnWork work;        /* the caller sets this when it has carried out an order */
        Error failure;        /* with WORK_FAILED, by the caller */
        bool others_go_on;    /* by the caller: another turn of the batch is open, and isn't `out_of_room` */
        EarlierCommand earlier; /* by the caller, at TURN_COMMAND with WORK_NONE */

        usec_t command_usec; /* when it began, or 0 if that was in an earlier run */
        usec_t first_usec;   /* of this run's first look */
        usec_t heard_usec;   /* when the host was last healthy */
        bool out_of_room;    /* its drain waits for the room that the batch's other turns have taken */
} TurnWatch;

/* Takes one look at a host whose turn is open, and may change the turn. `status` is NULL if the host doesn't
 * answer. With `stopping`, another turn has failed, so no command begins. `why` says what the turn waits
 * for, or why it has changed or failed, or is empty. */
TurnOrder turn_step(TurnWatch *watch,
                    RollTurn *turn,
                    const RollStatus *status,
                    bool stopping,
                    usec_t now_usec,
                    Error *why);

/* Says what a new run will do about the command of a turn that is open. */
void turn_describe_resumption(const RollTurn *turn, EarlierCommand earlier, Error *text);
