/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Changes the settings in a VM's own metadata: in its definition and, if it runs, in its live copy. */

#include <glib.h>

#include "agent/libvirt/connections.h"
#include "agent/loop/workers.h"

/* `failure` is NULL on success. */
typedef void (*SettingsChangedHandler)(void *userdata,
                                       uint64_t token,
                                       const char *vm_id,
                                       const char *failure);

/* Applies a list of Settings on `workers`, and then calls `done` from the loop. A Setting without a value is
 * removed. */
void vm_settings_change(Connections *connections,
                        Workers *workers,
                        const char *vm_id,
                        const GPtrArray *changes,
                        SettingsChangedHandler done,
                        void *userdata,
                        uint64_t token);
