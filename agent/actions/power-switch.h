/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Carries out ACTION_SLEEP and ACTION_WAKE. */

#include "agent/daemon.h"
#include "policy/power/power.h"

PowerSwitch *power_switch_new(Daemon *daemon);
void power_switch_free(PowerSwitch *power);

/* Neither steps the agent before it returns. */
void power_switch_sleep(PowerSwitch *power);
void power_switch_wake(PowerSwitch *power, const Sleeper *sleeper);

/* After the peers have been configured: has the agent forget the sleepers that aren't among them. */
void power_switch_prune(PowerSwitch *power);
