/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* libvirt, QEMU and the network, as a simulated fleet's agents meet them. Nothing fails here but for want of
 * room, and no guest dirties its memory, since traces don't say. */

#include "sim/fleet/fleet.h"

/* Each host has 10 Gbit/s in each direction, which its transfers share equally. */
#define LINK_BYTES_PER_SEC UINT64_C(1250000000)

/* Set up and free the fleet's list of transfers. */
void hypervisor_init(Fleet *fleet);
void hypervisor_done(Fleet *fleet);

/* Puts a new VM on the host, and tells the host's agent. */
void hypervisor_start(Fleet *fleet, SimVm *guest, SimHost *host);
/* Tells the agent of the VM's host about it again. */
void hypervisor_report(Fleet *fleet, const SimVm *guest);
/* Ends the VM and any transfer of it, and tells the agents concerned. */
void hypervisor_end(Fleet *fleet, SimVm *guest);

/* Does the task, and gives the host's agent the result. A transfer's result comes when it ends. */
void hypervisor_run_task(Fleet *fleet, SimHost *host, const Task *task);
/* Completes the transfer that is due at fleet->next_transfer_usec. Its VM is then paused on the target. */
void hypervisor_finish_transfer(Fleet *fleet);
