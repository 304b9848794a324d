/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The daemon's session with libvirt. It connects, and again whenever libvirtd restarts. Each time it
 * subscribes to events, replays the hook's spool, has the inventory look at every domain, and only then
 * tells the agent that the host is up. */

#include "agent/daemon.h"

Watcher *watcher_new(Daemon *daemon);
/* After all other workers that use libvirt have stopped. Returns as workers_stop(). */
bool watcher_stop(Watcher *watcher, usec_t deadline_usec);
void watcher_free(Watcher *watcher);

/* Whether the first attempt has ended, either way. */
bool watcher_settled(const Watcher *watcher);

/* The inventory has come further with its resync. */
void watcher_progress(Watcher *watcher);
/* The memory that the host uses for all but VMs. */
void watcher_set_other_memory(Watcher *watcher, uint64_t bytes, uint64_t huge_page_bytes);
