/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A host is cleared once it has learned, since it booted, of every recovery of its VMs. Until then a strict
 * guard starts none of them.
 *
 * A recovery is noted by every peer that isn't powered off. So a host is cleared by the ledgers of all its
 * peers, or by that of one peer that can't have missed anything. Such a peer is either informed, which means
 * that its running agent has had the ledgers of all its peers or of one that was informed; or its agent has
 * been running since before this host went away. The operator can clear a host too. */

#include "policy/core/context.h"

typedef struct Clearance Clearance;

/* Returns the names of the peers whose ledgers are missing, as a new string with commas between, or NULL if
 * the peers aren't known. */
char *clearance_missing_peers(const Agent *agent);

/* Returns whether the host is cleared, and an agent that restarted now would know all that this one does of
 * its VMs. Only then may the clearance be kept for the rest of the boot. */
bool clearance_may_last(const Agent *agent);

/* --- For agent.c --- */

Clearance *clearance_new(void);
void clearance_free(Clearance *clearance);
/* Sends the ledger to peers that connect, and takes in theirs. */
void clearance_event(Agent *agent, const Event *event);
/* Asks the peers again while a strict guard waits for them. Returns when it has to run again. */
usec_t clearance_run(Agent *agent);
