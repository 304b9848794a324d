/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Puts this host to sleep, and wakes its peers: ACTION_SLEEP and ACTION_WAKE. */

#include "agent/config/config.h"
#include "agent/loop/agent-handle.h"
#include "agent/loop/workers.h"
#include "dbus/peer/peer-link.h"
#include "policy/power/power.h"

typedef struct PowerSwitch PowerSwitch;

PowerSwitch *power_switch_new(const AgentHandle *handle, Workers *workers);
/* Kills the commands that still run. */
void power_switch_free(PowerSwitch *power);

/* Asks logind, or runs SleepCommand=. Later it feeds the agent EVENT_SLEEP_ENDED. */
void power_switch_sleep(PowerSwitch *power, const Config *config);
/* Runs WakeCommand=, or sends a Wake-on-LAN packet. If that fails it feeds EVENT_WAKE_FAILED, later. */
void power_switch_wake(PowerSwitch *power, const Config *config, const Sleeper *sleeper);

/* Has the agent forget the sleeping hosts that are no longer among the link's peers. */
void power_switch_prune(PowerSwitch *power, const PeerLink *link);
