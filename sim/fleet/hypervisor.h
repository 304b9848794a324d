/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* libvirt, QEMU and the network, as a simulated fleet's agents meet them. Nothing fails here but for want of
 * room, and no guest dirties its memory, since traces don't say. */

#include "sim/fleet/fleet.h"

/* Each host has 10 Gbit/s in each direction, which its transfers share equally. */
#define LINK_BYTES_PER_SEC UINT64_C(1250000000)

void hypervisor_init(Fleet *fleet);
void hypervisor_done(Fleet *fleet);

void hypervisor_start(Fleet *fleet, SimVm *guest, SimHost *host);
/* Tells its host's agent of it again. */
void hypervisor_report(Fleet *fleet, const SimVm *guest);
void hypervisor_end(Fleet *fleet, SimVm *guest);

void hypervisor_run_task(Fleet *fleet, SimHost *host, const Task *task);
/* At fleet->next_transfer_usec. */
void hypervisor_finish_transfer(Fleet *fleet);
