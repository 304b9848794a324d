/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The ledger holds the recoveries that this host knows of, across restarts, and passes them on. Two hosts
 * that connect send each other all their records. A target tells its peers how each of its claims has
 * ended, and the host that was dead tells them what it has closed. Whoever holds an open record repeats it
 * to the host that can take it further, which answers if it knows a later state.
 *
 * Each change is followed by NOTICE_RECOVERY. */

#include "policy/core/context.h"
#include "policy/records/recovery.h"

typedef struct Ledger Ledger;

/* Returns whether the record is whole and of bounded size. Check one that a peer has sent. */
bool recovery_is_valid(const Recovery *recovery);

/* Stores the record, unless the ledger has it in this state or a later one. With a `token` other than 0 it
 * is written in any case, and EVENT_STORED follows. The record must be valid. */
void ledger_note(Agent *agent, const Recovery *recovery, uint64_t token);

/* The same for a record that `peer` has sent. Returns false, and writes nothing, if it isn't valid, belies
 * the record of that id, or is one too many. */
bool ledger_note_from(Agent *agent, const Peer *peer, const Recovery *recovery, uint64_t token);

/* Returns the record with this id, or NULL. It lasts until the ledger next changes. */
const Recovery *ledger_find(const Agent *agent, uint64_t id);

/* Returns the host that has recovered the VM from `host`, or NULL, also once `host` has closed the record.
 */
const char *ledger_recovered_on(const Agent *agent, const char *host, const char *vm_id);

/* Returns the list of Recovery that still matter. It holds every one that is claimed or done. To change the
 * ledger while going through it, take a list_copy(). */
const GPtrArray *ledger_records(const Agent *agent);

/* --- For clearance.c --- */

/* Returns whether every record of this host's own VMs is on disk. TOPIC_OWNERSHIP follows each such write.
 */
bool ledger_has_saved_own(const Agent *agent);
/* Sends the peer every record. The last message has the flags of `last`. */
void ledger_send_all(Agent *agent, const char *peer, LedgerMessage last);
/* Takes in a peer's records. Returns false if an open one had to be left out. */
bool ledger_receive(Agent *agent, const Peer *peer, const LedgerMessage *message);

/* --- For agent.c --- */

Ledger *ledger_new(void);
void ledger_free(Ledger *ledger);
/* Takes the stored rows, and notes the writes that have failed. */
void ledger_event(Agent *agent, const Event *event);
/* Sends news, repeats open records and failed writes, and prunes. Returns when it has to run again. */
usec_t ledger_run(Agent *agent);
