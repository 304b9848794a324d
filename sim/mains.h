/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Hosts that are switched off and on. One that is off hears nothing, and every boot takes BootTime=. A VM
 * that is put on it has its room at once, and starts when the boot ends. */

#include "sim/fleet.h"

/* These two step no agent. */
void mains_switch_off(Fleet *fleet, Host *host);
/* Does nothing unless the host is off. */
void mains_switch_on(Fleet *fleet, Host *host);

/* For ITEM_OFF and ITEM_BOOTED. */
void mains_went_off(Fleet *fleet, Host *host);
void mains_booted(Fleet *fleet, Host *host);

/* For a guest that has been placed on a host that is off or booting. */
void mains_keep_waiting(Fleet *fleet, Guest *guest);
/* Brings the host's time off into the score and the chronicle. */
void mains_count(Fleet *fleet, Host *host);
