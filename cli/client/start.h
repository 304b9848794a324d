/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Has a host start one of its VMs that is shut off or saved. */

#include "cli/client/client.h"

/* `bus` leads to the VM's host. `target` is the host to run it on, or NULL for the best. With `retry` it
 * waits out a restart of the agent or a break in the link to it, and says so on stderr. Gives the job once
 * it has ended, whether it has succeeded or not. Returns 0, -EPERM if the host has not begun, or another
 * -errno if the VM may yet run. */
int start_dormant_vm(sd_bus *bus,
                     const char *vm,
                     const char *target,
                     bool dry_run,
                     bool retry,
                     ShownJob **ret,
                     Error *error);
