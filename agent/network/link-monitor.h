/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Measures the speed and the load of the network link to each connected peer, and feeds them to the agent,
 * which predicts from them what a move costs. */

#include "agent/loop/agent-handle.h"
#include "agent/loop/workers.h"
#include "dbus/peer/peer-link.h"

typedef struct LinkMonitor LinkMonitor;

/* It asks the kernel on `workers`, and is idle until it is refreshed. */
LinkMonitor *link_monitor_new(const AgentHandle *handle, Workers *workers, const PeerLink *link);
void link_monitor_free(LinkMonitor *monitor);

/* Measures soon, and from then on periodically while any peer is up. */
void link_monitor_refresh(LinkMonitor *monitor);
