/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "base/record.h"

/* Peers keep a copy of each host's inventory, for the day that the host is dead. Only the guards depend on
 * it, so the daemon sends and stores these itself. */
typedef struct Holding {
        char *vm_id;
        char *name;
        bool running;
        char *definition; /* without secrets; empty within a Roster */
        char *disks;      /* on shared storage, that it runs on and writes to alone; one a line */
} Holding;

typedef struct Roster {
        GPtrArray *holdings; /* Holding: all that the sender has */
} Roster;

extern const Schema holding_schema, roster_schema;
