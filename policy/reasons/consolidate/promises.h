/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A decision to empty a host promises for how long the host will then stay empty while a VM that it gave up
 * still runs, which anyone can check afterwards. Each host counts how its own promises turn out, and the
 * fleet's record turns the next decision's benefit into its promise. The sums are kept in agent->status,
 * since peers share them.
 *
 * The rule decides by the benefit. The promise leaves out what the fleet still gains after the host is
 * refilled. */

#include "policy/core/context.h"

/* The last emptying of this host, while it is saving host time. It is stored, and all zero for none. */
typedef struct OpenPromise {
        char *vm_ids;        /* of the VMs that have left and still run, with spaces between; owned */
        usec_t counted_usec; /* up to when its saving is counted, or 0 until the host is empty */
        /* The most that it is taken to save while nobody watches, as when the host sleeps. */
        double unwatched_seconds;
} OpenPromise;

/* A message to the host that a VM was moved away from. */
typedef struct MovedVmEnded {
        char *vm_id;
} MovedVmEnded;

extern const Schema open_promise_schema, moved_vm_ended_schema;

typedef struct Promises {
        OpenPromise open;
        GHashTable *sources; /* from the id of a VM here to the Peer that was emptied of it */
} Promises;

void promises_init(Promises *promises);
void promises_done(Promises *promises);
/* Takes over what was stored, unless it is damaged. */
void promises_restore(Agent *agent, Promises *promises, PastSavings savings, const OpenPromise *open);

/* Notes that moves are proposed to empty this host. */
void promises_begin(const Agent *agent, Promises *promises);
/* Notes that the first of them has been started, for a decision with this benefit and this promise. */
void promises_count(Agent *agent, double benefit_seconds, double promise_seconds);
/* Follows the VMs that such moves take away or bring, and tells a peer when one of its VMs has ended here.
 */
void promises_on_notice(Agent *agent, Promises *promises, const Notice *notice);
/* Returns whether the open promise had that VM, and so has changed. */
bool promises_receive(Agent *agent, Promises *promises, const MovedVmEnded *message);
/* Counts the saving up to now, and ends it once the host has been refilled. Call it before each review. */
void promises_update(Agent *agent, Promises *promises);

/* Returns the factor that turns a benefit into a promise. It is 1 in a fleet with no record. */
double promises_kept_share(const Agent *agent);
