/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Calls the code of each reason to move VMs, in the order of the table of reasons. */

#include "policy/reason-runner.h"

#include "policy/reasons/ops.h"

static const ReasonOps *const table[] = {
#define REASON(enumerator, ops, ...) [enumerator] = &(ops),
#include "policy/records/reason-table.h"
#undef REASON
};

void reasons_init(Agent *agent) {
        for (Reason reason = 0; reason < REASON_COUNT; reason++)
                if (table[reason]->state_new)
                        agent->reason_states[reason] = table[reason]->state_new(agent);
}

void reasons_done(Agent *agent) {
        for (Reason reason = 0; reason < REASON_COUNT; reason++)
                if (table[reason]->state_free)
                        table[reason]->state_free(TAKE_PTR(agent->reason_states[reason]));
}

void reasons_on_event(Agent *agent, const Event *event) {
        for (Reason reason = 0; reason < REASON_COUNT; reason++)
                if (table[reason]->on_event)
                        table[reason]->on_event(agent, event);
}

void reasons_on_notice(Agent *agent, const Notice *notice) {
        for (Reason reason = 0; reason < REASON_COUNT; reason++)
                if (table[reason]->on_notice)
                        table[reason]->on_notice(agent, notice);
}

usec_t reasons_poll(Agent *agent) {
        usec_t wake_usec = USEC_INFINITY;

        for (Reason reason = 0; reason < REASON_COUNT; reason++)
                if (table[reason]->poll)
                        wake_usec = usec_min(wake_usec, table[reason]->poll(agent));
        return wake_usec;
}

void reasons_run(Agent *agent) {
        for (Reason reason = 0; reason < REASON_COUNT; reason++)
                if (table[reason]->run &&
                    (!agent->status.maintenance || reason_info(reason)->runs_in_maintenance))
                        table[reason]->run(agent);
}

bool reasons_confirm(Agent *agent, const Move *move, Error *why) {
        return !table[move->reason]->confirm || table[move->reason]->confirm(agent, move, why);
}
