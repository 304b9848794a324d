/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Which lifecycle events a client should see of a VM that moves. To libvirt a move is a stop on one host and
 * a start on another, and perhaps a save, an undefine and a define as well. This does no I/O. */

#include "proxy/agent/directory.h"
#include "proxy/rpc/message.h"

typedef struct LifecycleEvent {
        char *host; /* that it came from */
        int type;   /* a virDomainEventType */
        int detail;
        RpcMessage *message;
} LifecycleEvent;

/* Returns whether the event itself says that it is only a step of a migration. The stop at its end isn't
 * one, since the VM may have left the fleet. */
bool lifecycle_is_migration_step(int type, int detail);

/* Takes the events that came while a VM was moving, in order, and the VM as it is now, or NULL if it is
 * gone. Returns a new array that borrows those that tell what has really changed.
 *
 * Returns NULL if the last event is a stop but the VM is said to be active, since either more events or the
 * agent's news are still on their way. With `final` it believes the agent. */
GPtrArray *lifecycle_summarise(const GPtrArray *events, const DirectoryVm *vm, bool final);
