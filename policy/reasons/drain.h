/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The reason "drain": empties this host for maintenance, at once or by a deadline, and keeps it so. */

#include "policy/core/context.h"
#include "policy/reasons/drain-record.h"

/* Begins a drain in place of any other, and sets answer->job_id. Returns -EPERM if the store is broken. */
int drain_begin(Agent *agent, const RequestOptions *options, Answer *answer);
/* Cancels the drain, leaves maintenance, and with options->recall asks the peers to send its VMs back. */
int drain_end(Agent *agent, const RequestOptions *options, Answer *answer);

/* Drains at once, and stops moving VMs once the drain is blocked or options->for_usec has passed. A
 * maintenance that the operator began stays the operator's. A host that goes to sleep is empty, and is left
 * as it is. */
int drain_begin_for_shutdown(Agent *agent, const RequestOptions *options, Answer *answer);
/* Calls drain_end() if a shutdown began the maintenance. The operator's drain goes on. */
int drain_end_after_boot(Agent *agent, const RequestOptions *options, Answer *answer);

/* Returns the last drain without its future, which costs nothing. Its id is 0 if there has been none. */
const Drain *drain_stored(const Agent *agent);

/* Returns a new record of a drain with these options that begins now, without any steps. */
Drain *drain_draft(usec_t now_usec, const RequestOptions *options);

/* Return new records, and change nothing: the last drain as it stands, and what one would do that began now,
 * as far as that is known without asking anybody. */
Drain *drain_describe(const Agent *agent, usec_t now_usec);
Drain *drain_preview(const Agent *agent, usec_t now_usec, const RequestOptions *options);
