/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Calls the code of every row in the table of reasons, in the table's order. See reasons/ops.h for the
 * calls. */

#include "policy/core/context.h"

/* Make and free agent->reason_states. */
void reasons_init(Agent *agent);
void reasons_done(Agent *agent);

void reasons_on_event(Agent *agent, const Event *event);
void reasons_on_notice(Agent *agent, const Notice *notice);

/* Returns when the first of them next has work. */
usec_t reasons_poll(Agent *agent);
/* Leaves out those that don't run in maintenance, if the host is in it. */
void reasons_run(Agent *agent);
/* Returns true for a reason that has no such check. */
bool reasons_confirm(Agent *agent, const Move *move, Error *why);
