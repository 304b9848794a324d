/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps the agent's idea of this host's VMs true. libvirt's events and the hook's spool say that something
 * happened, and a worker then looks at the domain. A look that an event has overtaken is taken again. */

#include "agent/daemon.h"

Inventory *inventory_new(Daemon *daemon);
void inventory_free(Inventory *inventory);

/* A QEMU has started at that time: afresh if `born`, else to receive a VM whose age only metadata can tell.
 */
void inventory_started(Inventory *inventory, const char *vm_id, bool born, usec_t at_usec);
/* Likewise, for one that started while nobody watched, and may be gone by now. */
void inventory_had_started(Inventory *inventory, VmInfo *info, bool born, usec_t at_usec);
/* Ignored unless the VM was known to be active at that time. */
void inventory_stopped(Inventory *inventory, const char *vm_id, Ending ending, usec_t at_usec);
void inventory_changed(Inventory *inventory, const char *vm_id);
/* Likewise, and finishes that call on the bus once the agent knows of the change. */
void inventory_changed_for(Inventory *inventory, const char *vm_id, uint64_t token);
/* A migration to another host has paused the VM. */
void inventory_leaving(Inventory *inventory, const char *vm_id);
/* The agent has heard of a peer's copy of the VM, and may now need to know more of this host's. */
void inventory_peer_holds(Inventory *inventory, const char *vm_id);

/* After a time without events: looks at these domains and all that were known, and believes what it sees. */
void inventory_resync(Inventory *inventory, GHashTable *vm_ids);
bool inventory_is_synced(const Inventory *inventory);
/* Whether a look that the resync needs is under way. */
bool inventory_awaits_libvirt(const Inventory *inventory);
/* From a resync until it is suspended. */
bool inventory_is_following(const Inventory *inventory);
/* libvirt is gone. Looks under way are void, and none is taken until the next resync. */
void inventory_suspend(Inventory *inventory);

/* As last reported to the agent; NULL unless it is active. */
const VmInfo *inventory_info(const Inventory *inventory, const char *vm_id);
