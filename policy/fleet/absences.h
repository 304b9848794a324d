/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Says goodbye when this agent stops, and records when and how each peer leaves. That only informs the
 * operator. A host that has said goodbye may still run its VMs, so no decision depends on it. */

#include "policy/core/context.h"
#include "policy/records/absence.h"

/* Returns the table for agent->absences. */
GHashTable *absences_new(void);

/* With `asleep`, this host or the event's peer has gone to sleep. That has a record of its own. */
void absences_event(Agent *agent, const Event *event, bool asleep);

/* Returns the peer's present absence, or NULL if it is up, sleeps, or wasn't seen to leave. */
const Absence *absence_of(const Agent *agent, const char *peer);
/* Returns a new text that says how the peer left, if that is known, and then `link_error`. That may be NULL,
 * and so is the result if there is nothing to say. */
char *absence_explain(const Agent *agent, const char *peer, const char *link_error);
