/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The daemon's session with libvirt. It connects, and again whenever libvirtd restarts. Each time it
 * subscribes to events, replays the hook's spool, has the tracker read every domain, samples the host's
 * memory, and only then tells the agent that the host is up. */

#include "agent/host/spool-reader.h"
#include "agent/network/peers.h"

typedef struct LibvirtSession LibvirtSession;

/* It connects once the loop runs, and samples usage on `workers`. A process can have only one at a time. */
LibvirtSession *libvirt_session_new(const AgentHandle *handle,
                                    Connections *connections,
                                    Workers *workers,
                                    Health *health,
                                    WatchProgress *progress,
                                    DomainTracker *tracker,
                                    SpoolReader *spool,
                                    Peers *peers);
/* Disconnects. Call it after all other workers that use libvirt have stopped. Returns as workers_stop(). */
bool libvirt_session_stop(LibvirtSession *session, usec_t deadline_usec);
void libvirt_session_free(LibvirtSession *session);

/* Returns whether the first attempt to connect has ended, in success or in failure. */
bool libvirt_session_settled(const LibvirtSession *session);
