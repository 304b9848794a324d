/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A roster lists a host's VMs. Peers keep a copy of each host's: for the guards, for the alarm on
 * duplicates, and for the day that the host is dead. The daemon sends and stores rosters itself. */

#include "base/record.h"

/* The most VMs that are kept of one peer: twice what the largest hosts hold. */
#define ROSTER_ENTRIES_MAX 4096
#define ROSTER_ID_BYTES_MAX 64

/* The state of a VM that is active on a host. */
typedef enum RosterState {
        ROSTER_UNKNOWN, /* the first release doesn't say */
        ROSTER_RUNNING,
        ROSTER_PAUSED,
        ROSTER_MOVING, /* paused, as one end of a migration or a move */
} RosterState;

/* One VM. As a message of its own, it updates the sender's roster. */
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
