/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Adds up the hosts' time, its energy, and the moves. */

#include "sim/history/totals.h"

HostTimes host_history_times(const FleetHistory *history, const HostHistory *host) {
        TimeSpan watched = fleet_history_watched(history, host);
        double known_seconds = span_seconds(watched);
        HostTimes times = { 0 };

        ARRAY_FOREACH(const Occupancy, occupancy, host->occupancies)
                if (occupancy->n_vms > 0)
                        times.busy_seconds += span_seconds(occupancy->span);
        ARRAY_FOREACH(const TimeSpan, period, host->sleeps)
                times.off_seconds += span_seconds(span_overlap(*period, watched));
        ARRAY_FOREACH(const TimeSpan, period, host->shutdowns)
                known_seconds -= span_seconds(span_overlap(*period, watched));
        times.empty_seconds = MAX(known_seconds - times.busy_seconds - times.off_seconds, 0);
        return times;
}

FleetTotals fleet_history_totals(const FleetHistory *history) {
        FleetTotals totals = { .migrations = history->moves->len, .rates = energy_rates(history) };
        double mean_bound;

        fleet_history_lower_bound(history, &mean_bound, 1);
        totals.lower_bound_seconds = mean_bound * span_seconds(fleet_history_span(history));
        LIST_FOREACH(const HostHistory, host, history->hosts) {
                HostTimes times = host_history_times(history, host);

                totals.times.busy_seconds += times.busy_seconds;
                totals.times.empty_seconds += times.empty_seconds;
                totals.times.off_seconds += times.off_seconds;
                energy_add(&totals.off, &totals.rates, host, times.off_seconds);
                energy_add(&totals.empty, &totals.rates, host, times.empty_seconds);
        }
        ARRAY_FOREACH(const PastMove, move, history->moves)
                totals.moved_bytes += move->bytes;
        return totals;
}
