/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The target's reports to the source. A state is reported only once the journal holds it. */

#include "policy/core/context.h"
#include "policy/move/message.h"

/* Returns the state that the source may be told of now, or TARGET_UNKNOWN if there is none yet. */
TargetState target_state_to_report(const Move *move);

/* Sends a report of `target_state` now. */
void target_send_report(Agent *agent, const Move *move, TargetState target_state);
/* Sends a report if the state has changed. From the start of the transfer on, it also repeats the report
 * until the source has acknowledged the outcome. */
void target_report_if_due(Agent *agent, Move *move);
