/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The fields of the messages by which hosts agree on sleeping and waking. */

#include "policy/power/message.h"

extern const Names power_step_names;
DEFINE_NAMES(power_step_names,
             [POWER_STEP_UNKNOWN] = "unknown",
             [POWER_STEP_STATE] = "state",
             [POWER_STEP_ACK] = "assent",
             [POWER_STEP_SLEEPERS] = "news");

DEFINE_SCHEMA(power_message_schema,
              PowerMessage,
              ENUM_FIELD("Step", PowerMessage, step, power_step_names),
              U64_FIELD("Id", PowerMessage, id),
              RECORD_FIELD("Own", PowerMessage, own, sleeper_schema),
              LIST_FIELD("Others", PowerMessage, others, sleeper_schema));

void power_send(Agent *agent, const char *peer, PowerMessage message) {
        _cleanup_record_ PowerMessage *record = record_new(&power_message_schema);

        *record = (PowerMessage){
                message.step, message.id, record_ref(message.own), list_copy(message.others)
        };
        actions_send(agent->actions, peer, record);
}
