/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The sums over a finished history. A host's time is busy, empty or off, and never two of those. While
 * somebody had it shut down it is none of them. */

#include "sim/history/energy.h"

typedef struct HostTimes {
        double busy_seconds;  /* it held a VM */
        double empty_seconds; /* it held none, and was on */
        double off_seconds;   /* larsd had it asleep, or it was booting */
} HostTimes;

typedef struct FleetTotals {
        HostTimes times;
        double lower_bound_seconds;
        uint64_t migrations, moved_bytes;

        EnergyRates rates;
        Energy off;   /* saved by being powered off */
        Energy empty; /* drawn by empty hosts, so what powering all of those off would have saved */
} FleetTotals;

HostTimes host_history_times(const FleetHistory *history, const HostHistory *host);
FleetTotals fleet_history_totals(const FleetHistory *history);
