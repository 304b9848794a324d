/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Judges when a host is back after its command.
 *
 * How the command ended says little. "ssh HOST reboot" may succeed seconds before the host goes down, or
 * fail because it has; and a command need not reboot at all. So only a new boot ends the wait at once. A
 * host that is still in its old boot must stay healthy for a while, with no shutdown in sight. */

#include "base/error.h"
#include "policy/records/roll.h"

typedef enum RestartVerdict {
        RESTART_PENDING,
        RESTART_BACK,    /* it may be undrained */
        RESTART_REPEAT,  /* nobody saw the command end, and nothing shows that it did its work */
        RESTART_FAILED,  /* the command was cut off by something other than a restart */
        RESTART_OVERDUE, /* the timeout has passed */
} RestartVerdict;

typedef struct RestartWatch {
        /* By the caller */
        bool needs_reboot; /* only a new boot will do */
        usec_t settle_usec;
        usec_t timeout_usec;
        usec_t began_usec;

        bool steady;
        usec_t steady_usec; /* since when the host has been healthy */
} RestartWatch;

/* Takes one look at a host whose turn is at TURN_COMMAND or TURN_RESTARTING, and may change the turn.
 * `status` is NULL if the host doesn't answer. `why` always says what the verdict rests on. */
RestartVerdict
restart_judge(RestartWatch *watch, RollTurn *turn, const RollStatus *status, usec_t now_usec, Error *why);
