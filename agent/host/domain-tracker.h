/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps the agent's view of this host's VMs true. libvirt's events and the hook's spool only say that
 * something happened to a domain. A worker then reads its state, and the agent and the roster are told what
 * has changed. If another event comes meanwhile, the state is read again. */

#include "agent/libvirt/connections.h"
#include "agent/loop/workers.h"
#include "agent/network/rosters.h"
#include "agent/store/watch-progress.h"

typedef struct DomainTracker DomainTracker;

/* See domain_tracker_changed_for(). */
typedef void (*ChangeSeenHandler)(void *userdata, uint64_t token);

/* It calls libvirt on `workers`, and is suspended until the first resync. */
DomainTracker *domain_tracker_new(const AgentHandle *handle,
                                  Connections *connections,
                                  Workers *workers,
                                  Rosters *rosters,
                                  const WatchProgress *progress,
                                  ChangeSeenHandler change_seen,
                                  void *userdata);
void domain_tracker_free(DomainTracker *tracker);

/* --- What happened to a domain. Each of these has its state read soon. --- */

/* A QEMU started at that time: to boot the VM if `born`, else to receive a VM whose age only its metadata
 * can tell. */
void domain_tracker_started(DomainTracker *tracker, const char *vm_id, bool born, usec_t at_usec);
/* The same for a start that the daemon missed. The VM may be gone by now, so the agent is fed `info`. */
void domain_tracker_had_started(DomainTracker *tracker, VmInfo *info, bool born, usec_t at_usec);
/* Tells the agent that the VM is gone, if it was known to be active at that time. */
void domain_tracker_stopped(DomainTracker *tracker, const char *vm_id, Ending ending, usec_t at_usec);
/* Anything else may have changed. */
void domain_tracker_changed(DomainTracker *tracker, const char *vm_id);
/* The same, and calls `change_seen` with the token once the agent knows the new state. */
void domain_tracker_changed_for(DomainTracker *tracker, const char *vm_id, uint64_t token);
/* A migration to another host has paused the VM. The roster says so at once. */
void domain_tracker_leaving(DomainTracker *tracker, const char *vm_id);
/* A peer has a copy of the VM. The state is read only if the agent needs it to rule out a duplicate. */
void domain_tracker_peer_holds(DomainTracker *tracker, const char *vm_id);

/* --- Times without libvirt's events --- */

/* Ends a suspension. Reads the state of these domains and of all that were known, and believes it without
 * waiting for events. Calls `synced` once all are read, perhaps before it returns. */
void domain_tracker_resync(DomainTracker *tracker,
                           GHashTable *vm_ids,
                           void (*synced)(void *userdata),
                           void *userdata);
/* Discards the reads under way, and starts none until the next resync. */
void domain_tracker_suspend(DomainTracker *tracker);
/* Returns true from a resync's start until the next suspension. */
bool domain_tracker_is_following(const DomainTracker *tracker);
/* Returns true from a resync's end until the next suspension. */
bool domain_tracker_is_synced(const DomainTracker *tracker);
/* Returns whether the resync waits for a call to libvirt that is under way. */
bool domain_tracker_awaits_libvirt(const DomainTracker *tracker);

/* Returns the VM as the agent was last told of it, or NULL unless it is active. */
const VmInfo *domain_tracker_info(const DomainTracker *tracker, const char *vm_id);
