/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Hosts that are switched off and on. One that is off hears nothing, and every boot takes BootTime=. A VM
 * that is put on it has its room at once, and starts when the boot ends. */

#include "sim/fleet/fleet.h"

/* These two step no agent. */
void host_power_switch_off(Fleet *fleet, SimHost *host);
/* Does nothing unless the host is off. */
void host_power_switch_on(Fleet *fleet, SimHost *host);

/* For QUEUED_OFF and QUEUED_BOOTED. */
void host_power_went_off(Fleet *fleet, SimHost *host);
void host_power_booted(Fleet *fleet, SimHost *host);

/* For a guest that has been placed on a host that is off or booting. */
void host_power_keep_waiting(Fleet *fleet, SimVm *guest);
/* Brings the host's time off into the score and the chronicle. */
void host_power_count(Fleet *fleet, SimHost *host);
