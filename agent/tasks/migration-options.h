/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How a live migration sends a VM: its route, its speed, its connections and its disks. */

#include "agent/tasks/work.h"

/* Returns how many connections this host's libvirt and QEMU can use for a migration's memory. */
uint32_t migration_connections(virConnectPtr connection);

/* Adds the parameters for the task, and returns the flags that go with them. `xml` is that of the copy which
 * the migration makes. */
unsigned migration_add_options(const Work *work, const char *xml, Parameters *parameters);
