/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a roster is stored and sent. */

#include "policy/records/roster.h"

DEFINE_NAMES(roster_state_names,
             [ROSTER_UNKNOWN] = "unknown",
             [ROSTER_RUNNING] = "running",
             [ROSTER_PAUSED] = "paused",
             [ROSTER_MOVING] = "moving");

DEFINE_SCHEMA(restart_facts_schema,
              RestartFacts,
              U64_FIELD("DefinitionHash", RestartFacts, definition_hash),
              STRUCT_FIELD("Size", RestartFacts, size, resources_schema),
              BOOL_FIELD("Persistent", RestartFacts, persistent),
              BOOL_FIELD("Autostart", RestartFacts, autostart),
              BOOL_FIELD("Saved", RestartFacts, saved),
              BOOL_FIELD("HasPassword", RestartFacts, has_password),
              BOOL_FIELD("HasSnapshots", RestartFacts, has_snapshots),
              BOOL_FIELD("Strict", RestartFacts, strict),
              RECORD_FIELD("Settings", RestartFacts, settings, vm_settings_schema),
              LIST_FIELD("Needs", RestartFacts, needs, need_schema));

DEFINE_SCHEMA(roster_entry_schema,
              RosterEntry,
              STRING_FIELD("VMId", RosterEntry, vm_id),
              STRING_FIELD("Name", RosterEntry, name),
              BOOL_FIELD("Running", RosterEntry, running),
              STRING_FIELD("Definition", RosterEntry, definition),
              STRING_FIELD("Disks", RosterEntry, disks),
              ENUM_FIELD("State", RosterEntry, state, roster_state_names),
              RECORD_FIELD("Restart", RosterEntry, restart, restart_facts_schema));

DEFINE_SCHEMA(roster_schema, Roster, LIST_FIELD("Holdings", Roster, entries, roster_entry_schema));

bool roster_entry_is_described(const RosterEntry *entry) {
        return entry->restart && entry->restart->settings &&
               entry->restart->definition_hash == text_hash(strempty(entry->definition));
}
