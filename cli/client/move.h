/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Has an agent move a VM. */

#include "cli/client/client.h"

/* Is shown the move about twice a second while a call waits for its end. */
typedef struct MoveObserver {
        void (*observe)(void *userdata, const ShownMove *move);
        void *userdata;
} MoveObserver;

/* Starts a move, or with `trial` a dry run of it, and gives its record. A NULL `host` lets the agent
 * choose. With `wait` it returns once the move is done or unsettled. Returns 0 whatever the move's
 * outcome, or -errno if it couldn't be started or followed. `observer` may be NULL. */
int client_move_vm(sd_bus *bus,
                   const char *vm,
                   const char *host,
                   bool trial,
                   bool wait,
                   const MoveObserver *observer,
                   ShownMove **ret,
                   Error *error);
/* The same for cancelling the VM's move. */
int client_cancel_move(
        sd_bus *bus, const char *vm, bool wait, const MoveObserver *observer, ShownMove **ret, Error *error);
