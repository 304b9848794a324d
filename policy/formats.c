/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The lists of stored tables and of peer messages. */

#include "policy/formats.h"

#include "policy/fleet/demand-history.h"
#include "policy/lifetime/model.h"
#include "policy/move/message.h"
#include "policy/power/power.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "policy/reasons/defragment.h"
#include "policy/reasons/drain-record.h"
#include "policy/reasons/name-turn.h"
#include "policy/reasons/needs-protocol.h"
#include "policy/reasons/room-protocol.h"
#include "policy/records/absence.h"
#include "policy/records/profile.h"
#include "policy/records/recovery.h"
#include "policy/records/roll.h"
#include "policy/recovery/message.h"

DEFINE_NAMES(table_names,
             [TABLE_CONSOLIDATION] = "planner",
             [TABLE_EVIDENCE] = "evidence",
             [TABLE_MOVER] = "mover",
             [TABLE_DRAIN] = "drain",
             [TABLE_ANNOTATIONS] = "dossiers",
             [TABLE_LIVES] = "lives",
             [TABLE_MOVES] = "moves",
             [TABLE_SLEEPERS] = "sleepers",
             [TABLE_SLEEP_PERIODS] = "naps",
             [TABLE_LEFTOVERS] = "leftovers",
             [TABLE_RECOVERIES] = "recoveries",
             [TABLE_ROLL] = "roll",
             [TABLE_ABSENCES] = "absences",
             [TABLE_DEMAND] = "demand",
             [TABLE_DECISIONS] = "decisions");

const Schema *const table_schemas[TABLE_COUNT] = {
        [TABLE_CONSOLIDATION] = &consolidation_record_schema,
        [TABLE_EVIDENCE] = &evidence_schema,
        [TABLE_MOVER] = &mover_record_schema,
        [TABLE_DRAIN] = &drain_schema,
        [TABLE_ANNOTATIONS] = &annotations_schema,
        [TABLE_LIVES] = &life_schema,
        [TABLE_MOVES] = &move_schema,
        [TABLE_DECISIONS] = &decision_schema,
        [TABLE_LEFTOVERS] = &leftover_schema,
        [TABLE_RECOVERIES] = &recovery_schema,
        [TABLE_ROLL] = &roll_schema,
        [TABLE_ABSENCES] = &absence_schema,
        [TABLE_DEMAND] = &demand_row_schema,
        [TABLE_SLEEPERS] = &sleeper_schema,
        [TABLE_SLEEP_PERIODS] = &sleep_period_schema,
};

const MessageKind message_kinds[] = {
        { "Summary", &summary_schema },
        { "Evidence", &evidence_message_schema },
        { "Order", &order_schema },
        { "Report", &report_schema },
        { "Profile", &profile_schema },
        { "RoomRequest", &room_request_schema },
        { "RoomAnswer", &room_answer_schema },
        { "Power", &power_message_schema },
        { "Roster", &roster_schema },
        { "Holding", &roster_entry_schema },
        { "Ledger", &ledger_message_schema },
        { "Recover", &recovery_message_schema },
        { "Goodbye", &goodbye_schema },
        { "Roll", &roll_news_schema },
        { "NeedsQuery", &needs_query_schema },
        { "NeedsAnswer", &needs_answer_schema },
        { "NameTurnNote", &name_turn_note_schema },
        { "NameTurnAnswer", &name_turn_answer_schema },
        { "DefragmentRequest", &defragment_request_schema },
        { "MovedVmEnded", &moved_vm_ended_schema },
        { 0 },
};
