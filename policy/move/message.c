/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The fields of the orders and reports that a move's source and target exchange. */

#include "policy/move/message.h"

DEFINE_NAMES(step_names,
             [STEP_UNKNOWN] = "unknown",
             [STEP_OFFER] = "offer",
             [STEP_BEGIN] = "begin",
             [STEP_LOAD] = "load",
             [STEP_COMMIT] = "commit",
             [STEP_ABORT] = "abort",
             [STEP_FORGET] = "forget");

DEFINE_NAMES(target_state_names,
             [TARGET_UNKNOWN] = "unknown",
             [TARGET_BOOKED] = "booked",
             [TARGET_READY] = "ready",
             [TARGET_LOADED] = "loaded",
             [TARGET_ARRIVED] = "arrived",
             [TARGET_DROPPED] = "dropped",
             [TARGET_IN_DOUBT] = "in-doubt",
             [TARGET_POSSIBLE] = "possible");

DEFINE_SCHEMA(order_schema,
              Order,
              U64_FIELD("MoveId", Order, move_id),
              ENUM_FIELD("Step", Order, step, step_names),
              RECORD_FIELD("Offer", Order, offer, offer_schema),
              BOOL_FIELD("Fresh", Order, fresh),
              BOOL_FIELD("Paused", Order, paused),
              U64_FIELD("OutageUSec", Order, outage_usec),
              RECORD_FIELD("Dossier", Order, annotations, annotations_schema),
              STRUCT_FIELD("Backlog", Order, backlog, backlog_schema),
              RECORD_FIELD("Edited", Order, edited, manifest_schema));

DEFINE_SCHEMA(report_schema,
              Report,
              U64_FIELD("MoveId", Report, move_id),
              ENUM_FIELD("Standing", Report, target_state, target_state_names),
              ENUM_FIELD("Refusal", Report, refusal, refusal_names),
              STRING_FIELD("Detail", Report, detail),
              BOOL_FIELD("Begun", Report, begun),
              BOOL_FIELD("Stopped", Report, stopped),
              U64_FIELD("Edits", Report, edits),
              BOOL_FIELD("Taken", Report, taken),
              U64_FIELD("Bytes", Report, bytes),
              U64_FIELD("DowntimeUSec", Report, switchover_usec),
              U64_FIELD("OutageUSec", Report, outage_usec),
              STRUCT_FIELD("Findings", Report, findings, target_findings_schema));
