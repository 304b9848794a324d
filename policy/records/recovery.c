/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a recovery is stored and sent. */

#include "policy/records/recovery.h"

DEFINE_NAMES(recovery_state_names,
             [RECOVERY_CLAIMED] = "claimed",
             [RECOVERY_ABANDONED] = "abandoned",
             [RECOVERY_DONE] = "done",
             [RECOVERY_CLOSED] = "closed");

DEFINE_SCHEMA(recovery_schema,
              Recovery,
              U64_FIELD("Id", Recovery, id),
              STRING_FIELD("VMId", Recovery, vm_id),
              STRING_FIELD("VMName", Recovery, vm_name),
              HOSTS_FIELD("Host", Recovery, host),
              HOSTS_FIELD("Target", Recovery, target),
              ENUM_FIELD("State", Recovery, state, recovery_state_names),
              TIME_FIELD("ClaimedUSec", Recovery, claimed_usec),
              TIME_FIELD("ClosedUSec", Recovery, closed_usec),
              STRING_FIELD("Detail", Recovery, detail),
              BOOL_FIELD("Autostart", Recovery, autostart),
              BOOL_FIELD("Transient", Recovery, transient));

DEFINE_SCHEMA(ledger_message_schema,
              LedgerMessage,
              LIST_FIELD("Recoveries", LedgerMessage, recoveries, recovery_schema),
              BOOL_FIELD("Complete", LedgerMessage, complete),
              BOOL_FIELD("Asks", LedgerMessage, asks),
              BOOL_FIELD("Vouches", LedgerMessage, vouches),
              BOOL_FIELD("Informed", LedgerMessage, informed),
              BOOL_FIELD("Cleared", LedgerMessage, cleared));
