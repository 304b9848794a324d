/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The ledger holds the recoveries that this host knows of, across restarts, and passes them on. A target
 * tells its peers how each of its claims has ended. Whoever holds a record tells the dead host when that
 * connects, and learns the outcome of a claim from its target. */

#include "policy/core/context.h"
#include "policy/records/recovery.h"

/* Stores the record, unless the ledger has it in this state or a later one. With a `token` other than 0 it
 * is written in any case, and EVENT_STORED follows. */
void ledger_note(Agent *agent, const Recovery *recovery, uint64_t token);

/* Returns the record with this id, or NULL. */
const Recovery *ledger_find(const Agent *agent, uint64_t id);

/* Returns the list of Recovery that still matter. It holds every one that is claimed or done. */
const GPtrArray *ledger_records(const Agent *agent);
