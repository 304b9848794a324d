/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps the RestartFacts in this host's roster up to date, so that its peers have them on the day that it is
 * dead. */

#include "agent/libvirt/connections.h"
#include "agent/network/rosters.h"

typedef struct RestartReporter RestartReporter;

RestartReporter *restart_reporter_new(const AgentHandle *handle, Connections *connections, Rosters *rosters);
/* See workers_stop(). */
bool restart_reporter_stop(RestartReporter *reporter, usec_t deadline_usec);
void restart_reporter_free(RestartReporter *reporter);

/* Takes every event that the agent has been given, and notes which VMs to look at again. */
void restart_reporter_event(RestartReporter *reporter, const Event *event);
