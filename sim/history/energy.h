/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Turns hosts' time into energy and money, by each host's own IdleWatts= and EnergyPrice=. A host that gives
 * none, as when it sleeps or runs an older release, counts with the mean of those that do. */

#include "sim/history/fleet-history.h"

typedef struct Energy {
        double kwh, money;
} Energy;

/* What holds for the fleet as a whole. */
typedef struct EnergyRates {
        double mean_watts;      /* 0 if no host gives its own, and there is then no figure in kWh */
        EnergyPrice mean_price; /* not known unless there are watts, a price, and at most one currency */
} EnergyRates;

EnergyRates energy_rates(const FleetHistory *history);

/* Adds what the host draws in that time while it is on and idle. NULL stands for a mean host. */
void energy_add(Energy *energy, const EnergyRates *rates, const HostHistory *host, double seconds);

/* Appends a sentence, which the list must free, for each assumption that the figures rest on. */
void energy_list_gaps(const FleetHistory *history, GPtrArray *gaps);
