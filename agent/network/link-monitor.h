/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Measures the link to each connected peer, for the predicted cost of a move. */

#include "agent/daemon.h"

LinkMonitor *link_monitor_new(Daemon *daemon);
void link_monitor_free(LinkMonitor *monitor);

/* Measures soon, and from then on periodically while any peer is up. */
void link_monitor_refresh(LinkMonitor *monitor);
