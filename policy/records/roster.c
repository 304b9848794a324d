/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a roster is stored and sent. */

#include "policy/records/roster.h"

DEFINE_NAMES(roster_state_names,
             [ROSTER_UNKNOWN] = "unknown",
             [ROSTER_RUNNING] = "running",
             [ROSTER_PAUSED] = "paused",
             [ROSTER_MOVING] = "moving");

DEFINE_SCHEMA(roster_entry_schema,
              RosterEntry,
              STRING_FIELD("VMId", RosterEntry, vm_id),
              STRING_FIELD("Name", RosterEntry, name),
              BOOL_FIELD("Running", RosterEntry, running),
              STRING_FIELD("Definition", RosterEntry, definition),
              STRING_FIELD("Disks", RosterEntry, disks),
              ENUM_FIELD("State", RosterEntry, state, roster_state_names));

DEFINE_SCHEMA(roster_schema, Roster, LIST_FIELD("Holdings", Roster, entries, roster_entry_schema));
