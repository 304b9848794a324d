/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The one timer that the modules of power/ share. */

#include "policy/core/context.h"

/* Returns whether the time `usec` has come. If not, power_run() will run the modules then. */
static inline bool power_due(Agent *agent, usec_t usec) {
        if (usec <= agent->now_usec)
                return true;

        agent->power_wake_usec = MIN(agent->power_wake_usec, usec);
        return false;
}
