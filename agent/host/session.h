/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The daemon's session with libvirt. It connects, and again whenever libvirtd restarts. Each time it
 * subscribes to events, replays the hook's spool, has the inventory look at every domain, and only then
 * tells the agent that the host is up. */

#include "agent/daemon.h"

LibvirtSession *libvirt_session_new(Daemon *daemon);
/* After all other workers that use libvirt have stopped. Returns as workers_stop(). */
bool libvirt_session_stop(LibvirtSession *session, usec_t deadline_usec);
void libvirt_session_free(LibvirtSession *session);

/* Whether the first attempt has ended, either way. */
bool libvirt_session_settled(const LibvirtSession *session);

/* The inventory has come further with its resync. */
void watcher_progress(LibvirtSession *session);
/* The memory that the host uses for all but VMs. */
void watcher_set_other_memory(LibvirtSession *session, uint64_t bytes, uint64_t huge_page_bytes);
