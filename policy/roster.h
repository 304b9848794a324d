/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "base/record.h"

/* What one peer may tell of: twice the largest hosts. */
#define HOLDINGS_MAX 4096
#define HOLDING_ID_BYTES_MAX 64

/* Of a VM that is active on a host. */
typedef enum HoldingState {
        HOLDING_UNKNOWN, /* the first release doesn't say */
        HOLDING_RUNNING,
        HOLDING_PAUSED,
        HOLDING_MOVING, /* paused, as one end of a migration or a move */
} HoldingState;

/* Peers keep a copy of each host's inventory: for the guards, for the alarm on duplicates, and for the day
 * that the host is dead. The daemon sends and stores these itself. */
typedef struct Holding {
        char *vm_id;
        char *name;
        bool running;     /* active, though perhaps paused */
        char *definition; /* without secrets; empty within a Roster */
        char *disks;      /* on shared storage, that it runs on and writes to alone; one a line */
        HoldingState state;
} Holding;

typedef struct Roster {
        GPtrArray *holdings; /* Holding: all that the sender has */
} Roster;

extern const Names holding_state_names;
extern const Schema holding_schema, roster_schema;
