/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Writes MetricsFile=, for node_exporter's textfile collector. A label's value is a keyword or a listed
 * peer's name, so the number of series doesn't grow with VMs or with time. */

#include "agent/log/health.h"
#include "agent/loop/agent-handle.h"
#include "agent/loop/workers.h"
#include "dbus/peer/peer-link.h"

typedef struct Metrics Metrics;

/* It writes on `workers`, periodically and soon after each change. */
Metrics *metrics_new(const AgentHandle *handle, Workers *workers, Health *health, const PeerLink *link);
/* Removes the file, so that old figures don't pass for new ones. */
void metrics_free(Metrics *metrics);

/* Sets the file to write, or none with NULL. The next write removes the file at the old path. */
void metrics_set_path(Metrics *metrics, const char *path);
/* Call it for every ACTION_ANNOUNCE. It counts the moves that have ended, and schedules a write. */
void metrics_notice(Metrics *metrics, const Action *action);
