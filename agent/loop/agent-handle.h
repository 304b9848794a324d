/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What every part of the daemon is given when it is made: the event loop, the agent to read, and a way to
 * feed it an event. It is only for the event loop's thread, and outlives the parts. */

#include <systemd/sd-event.h>

#include "policy/agent.h"

typedef struct AgentHandle {
        sd_event *loop;
        const Agent *agent;
        void (*feed)(void *userdata, const Event *event);
        void *userdata;
} AgentHandle;

/* Steps the agent, and carries out its actions before it returns. Never call it from within an action. */
static inline void feed_agent(const AgentHandle *handle, const Event *event) {
        handle->feed(handle->userdata, event);
}
