/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Hosts that are switched off and on. One that is off hears nothing, and every boot takes BootTime=. A VM
 * that is put on it has its room at once, and starts when the boot ends. */

#include "sim/fleet/fleet.h"

/* Marks the host as off, and queues QUEUED_OFF. It steps no agent, so it is safe while an agent's actions
 * are carried out. */
void host_power_switch_off(Fleet *fleet, SimHost *host);
/* Starts the boot of a host that is off, and queues QUEUED_BOOTED. It steps no agent either. */
void host_power_switch_on(Fleet *fleet, SimHost *host);

/* Handles QUEUED_OFF: tells the host's neighbours that it is down. */
void host_power_went_off(Fleet *fleet, SimHost *host);
/* Handles QUEUED_BOOTED: wakes the agent, starts the VMs that waited, and reconnects the neighbours. */
void host_power_booted(Fleet *fleet, SimHost *host);

/* Boots the host on which the VM was placed, if need be, and makes the VM wait for it. */
void host_power_keep_waiting(Fleet *fleet, SimVm *guest);
/* If the host is off, adds the time since it went off to the score and the history. */
void host_power_count(Fleet *fleet, SimHost *host);
