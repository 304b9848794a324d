/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "base/record.h"

/* What one peer may tell of: twice the largest hosts. */
#define ROSTER_ENTRIES_MAX 4096
#define ROSTER_ID_BYTES_MAX 64

/* Of a VM that is active on a host. */
typedef enum RosterState {
        ROSTER_UNKNOWN, /* the first release doesn't say */
        ROSTER_RUNNING,
        ROSTER_PAUSED,
        ROSTER_MOVING, /* paused, as one end of a migration or a move */
} RosterState;

/* Peers keep a copy of each host's inventory: for the guards, for the alarm on duplicates, and for the day
 * that the host is dead. The daemon sends and stores these itself. */
typedef struct RosterEntry {
        char *vm_id;
        char *name;
        bool running;     /* active, though perhaps paused */
        char *definition; /* without secrets; empty within a Roster */
        char *disks;      /* on shared storage, that it runs on and writes to alone; one a line */
        RosterState state;
} RosterEntry;

typedef struct Roster {
        GPtrArray *entries; /* RosterEntry: all that the sender has */
} Roster;

extern const Names roster_state_names;
extern const Schema roster_entry_schema, roster_schema;
