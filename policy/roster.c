/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "policy/roster.h"

DEFINE_NAMES(holding_state_names,
             [HOLDING_UNKNOWN] = "unknown",
             [HOLDING_RUNNING] = "running",
             [HOLDING_PAUSED] = "paused",
             [HOLDING_MOVING] = "moving");

DEFINE_SCHEMA(holding_schema,
              Holding,
              STRING_FIELD("VMId", Holding, vm_id),
              STRING_FIELD("Name", Holding, name),
              BOOL_FIELD("Running", Holding, running),
              STRING_FIELD("Definition", Holding, definition),
              STRING_FIELD("Disks", Holding, disks),
              ENUM_FIELD("State", Holding, state, holding_state_names));

DEFINE_SCHEMA(roster_schema, Roster, LIST_FIELD("Holdings", Roster, holdings, holding_schema));
