/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Collects what needs attention on several hosts into one list. */

#include "cli/client/fleet.h"
#include "dbus/records/attention.h"

/* Returns a new list of ShownAttention, the worst first, for the query's hosts and for those of `peers` that
 * are up. `peers` is NULL, or a list of ShownHost that are peers of this host. What several hosts report is
 * listed once. A host that doesn't answer within a moment gets an item that says so. */
GPtrArray *attention_collect(const FleetQuery *fleet, const GPtrArray *peers);

/* The same for one host that has answered. */
GPtrArray *attention_of_host(const FleetQuery *fleet, const QueriedHost *host);
