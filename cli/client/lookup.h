/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Improves the error of a call that named a VM or host which the local agent does not know. */

#include "cli/client/client.h"

/* Returns `r`, the result of a call about `vm` and `host`. If that is -ENOENT, it first rewrites `error`
 * to say which name is wrong, and where the VM runs or what may have been meant. `host` may be NULL. */
int explain_vm_error(sd_bus *bus, int r, const char *vm, const char *host, Error *error);

/* Makes a new connection that leads to the named host, which may be this one. `bus` leads to the local
 * agent. Returns -ENOENT if no host has that name, and -EHOSTDOWN if it doesn't answer. The connection
 * outlasts a restart of either agent and of the other host. Close it with sd_bus_flush_close_unref(). */
int connect_to_host(sd_bus *bus, const char *host, sd_bus **ret, Error *error);
