/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Finds the host that a command is for, and explains a name that an agent doesn't know. */

#include "cli/client/fleet.h"

/* Makes a new connection that leads to the named host, which may be this one. `bus` leads to the local
 * agent. Returns -ENOENT if no host has that name, and -EHOSTDOWN if it doesn't answer. The connection
 * outlasts a restart of either agent and of the other host. Close it with sd_bus_flush_close_unref(). */
int connect_to_host(sd_bus *bus, const char *host, sd_bus **ret, Error *error);

/* These replace `*bus`, which leads to the local agent, if the command is for another host. This host comes
 * first, and the others are then not asked. They return 0, or -errno if it isn't clear which host is meant.
 */

/* To the host that runs the VM, which is given by name or UUID. */
int reconnect_for_running_vm(sd_bus **bus, const char *vm, Error *error);
/* Likewise, or else to the one that has it shut off or saved. */
int reconnect_for_vm(sd_bus **bus, const char *vm, Error *error);
/* Likewise, but the host that it is leaving comes before this one. */
int reconnect_for_moving_vm(sd_bus **bus, const char *vm, Error *error);
/* To the host on which the move is unsettled. */
int reconnect_for_move(sd_bus **bus, const char *id, Error *error);

/* Returns what this host's copy of a peer's roster says of a VM, by name or UUID, or NULL. A VM
 * that has been recovered on another host no longer counts. */
ShownHolding *last_holding(sd_bus *bus, const char *peer, const char *vm);

/* For a VM that runs on no host that answers: rewrites `error` if it is known where the VM is all the same.
 */
void explain_absent_vm(FleetQuery *fleet, const char *vm, Error *error);

/* Returns `r`, the result of a call about `vm` and `host`. If that is -ENOENT, it first rewrites `error`
 * to say which name is wrong, and where the VM runs or what may have been meant. `host` may be NULL. */
int explain_vm_error(sd_bus *bus, int r, const char *vm, const char *host, Error *error);
