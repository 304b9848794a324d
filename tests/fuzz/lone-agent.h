/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* An agent "a" with one VM and a peer "b", whose actions nobody carries out. */

#include "base/alloc.h"
#include "policy/agent.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/lifetime/model.h"

#define START_USEC (50 * USEC_PER_YEAR)

/* Returns when it wants to be woken. */
static inline usec_t lone_agent_step(Agent *agent, usec_t delay_usec, const Event *event) {
        _cleanup_(actions_done) Actions actions = { 0 };

        (void) agent_step(agent, MAX(agent->now_usec, START_USEC) + delay_usec, event, &actions, NULL);
        return actions.wake_usec;
}

static inline Agent *lone_agent_new(const Settings *settings) {
        _cleanup_record_ VmInfo *vm = record_new(&vm_info_schema);
        Agent *agent = agent_new("a", settings, 1);

        *vm = (VmInfo){ .id = xstrdup("1"),
                        .name = xstrdup("web"),
                        .size = { 1, GIB },
                        .age_known = true,
                        .born_usec = START_USEC };
        lone_agent_step(agent, 0, &(Event){ .kind = EVENT_VM_SEEN, .record = vm });
        lone_agent_step(agent, 0, &(Event){ .kind = EVENT_HOST_UP, .host = { 4, 16 * GIB } });
        lone_agent_step(agent, 0, &(Event){ .kind = EVENT_PEER_UP, .peer = "b" });
        return agent;
}

/* An hour later it still has its wits, and doesn't spin. */
static inline void lone_agent_check(Agent *agent) {
        usec_t wake_usec = lone_agent_step(agent, USEC_PER_HOUR, &(Event){ .kind = EVENT_TICK });

        for (int ticks = 0; wake_usec <= agent->now_usec; ticks++) {
                g_assert_true(ticks < 100);
                wake_usec = lone_agent_step(agent, 0, &(Event){ .kind = EVENT_TICK });
        }

        double survival = lifetime_survival(agent, agent_vm(agent, "1"), agent->now_usec, USEC_PER_HOUR);
        g_assert_true(survival >= 0 && survival <= 1);
        g_assert_true(host_status(agent, NULL).price_seconds >= 0);
}
