/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps the agent's idea of this host's VMs true. libvirt's events and the hook's spool say that something
 * happened, and a worker then looks at the domain. A look that an event has overtaken is taken again. */

#include "agent/daemon.h"

DomainTracker *domain_tracker_new(Daemon *daemon);
void domain_tracker_free(DomainTracker *tracker);

/* A QEMU has started at that time: afresh if `born`, else to receive a VM whose age only metadata can tell.
 */
void domain_tracker_started(DomainTracker *tracker, const char *vm_id, bool born, usec_t at_usec);
/* Likewise, for one that started while nobody watched, and may be gone by now. */
void domain_tracker_had_started(DomainTracker *tracker, VmInfo *info, bool born, usec_t at_usec);
/* Ignored unless the VM was known to be active at that time. */
void domain_tracker_stopped(DomainTracker *tracker, const char *vm_id, Ending ending, usec_t at_usec);
void domain_tracker_changed(DomainTracker *tracker, const char *vm_id);
/* Likewise, and finishes that call on the bus once the agent knows of the change. */
void domain_tracker_changed_for(DomainTracker *tracker, const char *vm_id, uint64_t token);
/* A migration to another host has paused the VM. */
void domain_tracker_leaving(DomainTracker *tracker, const char *vm_id);
/* The agent has heard of a peer's copy of the VM, and may now need to know more of this host's. */
void domain_tracker_peer_holds(DomainTracker *tracker, const char *vm_id);

/* After a time without events: looks at these domains and all that were known, and believes what it sees. */
void domain_tracker_resync(DomainTracker *tracker, GHashTable *vm_ids);
bool domain_tracker_is_synced(const DomainTracker *tracker);
/* Whether a look that the resync needs is under way. */
bool domain_tracker_awaits_libvirt(const DomainTracker *tracker);
/* From a resync until it is suspended. */
bool domain_tracker_is_following(const DomainTracker *tracker);
/* libvirt is gone. Looks under way are void, and none is taken until the next resync. */
void domain_tracker_suspend(DomainTracker *tracker);

/* As last reported to the agent; NULL unless it is active. */
const VmInfo *domain_tracker_info(const DomainTracker *tracker, const char *vm_id);
