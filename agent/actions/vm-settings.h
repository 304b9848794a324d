/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Changes the settings in a VM's own metadata: in its definition and, if it runs, in its live copy. */

#include "agent/daemon.h"

/* A Setting without a value is removed. Finishes that call on the bus, later. */
void vm_settings_change(Daemon *daemon, const char *vm_id, const GPtrArray *changes, uint64_t token);
