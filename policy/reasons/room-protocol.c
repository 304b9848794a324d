/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How requests for room and their answers are sent. */

#include "policy/reasons/room-protocol.h"

DEFINE_OPEN_NAMES(search_state_names,
                  [SEARCH_ASKING] = "asking",
                  [SEARCH_CLEARING] = "clearing",
                  [SEARCH_HELD] = "held",
                  [SEARCH_QUOTED] = "quoted",
                  [SEARCH_FAILED] = "failed");

DEFINE_NAMES(room_step_names,
             [ROOM_STEP_UNKNOWN] = "unknown",
             [ROOM_STEP_QUOTE] = "quote",
             [ROOM_STEP_CLAIM] = "claim",
             [ROOM_STEP_RELEASE] = "release");

DEFINE_SCHEMA(room_request_schema,
              RoomRequest,
              U64_FIELD("Id", RoomRequest, id),
              ENUM_FIELD("Step", RoomRequest, step, room_step_names),
              STRUCT_FIELD("Size", RoomRequest, size, resources_schema),
              U32_FIELD("Priority", RoomRequest, priority),
              U64_FIELD("HoldUSec", RoomRequest, hold_usec),
              RECORD_FIELD("VM", RoomRequest, vm, vm_settings_schema),
              STRING_FIELD("VMName", RoomRequest, vm_name));

DEFINE_SCHEMA(room_answer_schema,
              RoomAnswer,
              U64_FIELD("Id", RoomAnswer, id),
              ENUM_FIELD("State", RoomAnswer, state, search_state_names),
              DOUBLE_FIELD("CostSeconds", RoomAnswer, cost_seconds),
              U32_FIELD("Moves", RoomAnswer, moves),
              U32_FIELD("Suspensions", RoomAnswer, suspensions),
              DOUBLE_FIELD("Gap", RoomAnswer, gap),
              STRING_FIELD("Detail", RoomAnswer, detail));
