/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A roster lists a host's VMs. Peers keep a copy of each host's: for the guards, for the alarm on
 * duplicates, and for the day that the host is dead. The daemon sends and stores rosters itself. */

#include "policy/records/need.h"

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

/* What only a VM's own host can tell, and what the others need in order to restart the VM without it. */
typedef struct RestartFacts {
        uint64_t definition_hash; /* the text_hash() of the definition that these are about */
        Resources size;
        bool persistent;
        bool autostart;
        bool saved;
        bool has_password; /* on a console */
        bool has_snapshots;
        bool strict;          /* its host has GuardDuplicates=strict */
        VmSettings *settings; /* from its metadata and its host's configuration */
        GPtrArray *needs;     /* Need: those of its definition, with values only for storage */
} RestartFacts;

/* One VM. As a message of its own, it updates the sender's roster. */
typedef struct RosterEntry {
        char *vm_id;
        char *name;
        bool running;     /* active, though perhaps paused */
        char *definition; /* without secrets; empty within a Roster */
        char *disks;      /* on shared storage, that it runs on and writes to alone; one a line */
        RosterState state;
        RestartFacts
                *restart; /* NULL within a Roster, from the first release, and just after a VM has come */
} RosterEntry;

typedef struct Roster {
        GPtrArray *entries; /* RosterEntry: all that the sender has */
} Roster;

/* Returns whether the entry has facts, and they are about its present definition. */
bool roster_entry_is_described(const RosterEntry *entry);

extern const Names roster_state_names;
extern const Schema restart_facts_schema, roster_entry_schema, roster_schema;
