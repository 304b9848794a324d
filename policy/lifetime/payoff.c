/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Integrates survival curves into a host's price and the payoff of emptying it. */

#include "policy/lifetime/payoff.h"

#include <math.h>

void grid_init(TimeGrid *grid, double first_seconds, double horizon_seconds) {
        grid->at[0] = 0;
        for (size_t i = 1; i < GRID_POINTS; i++)
                grid->at[i] = first_seconds *
                              pow(horizon_seconds / first_seconds, (double) (i - 1) / (GRID_POINTS - 2));
}

/* The integral from point i to the next of a curve with these values at the two. */
static double slice(const TimeGrid *grid, size_t i, double from, double to) {
        return (from + to) / 2 * (grid->at[i + 1] - grid->at[i]);
}

double curve_integral(const double curve[static GRID_POINTS],
                      const TimeGrid *grid,
                      double from_seconds,
                      double until_seconds) {
        double sum = 0;

        for (size_t i = 1; i < GRID_POINTS; i++)
                sum += fmax(fmin(until_seconds, grid->at[i]) - fmax(from_seconds, grid->at[i - 1]), 0) *
                       (curve[i - 1] + curve[i]) / 2;
        return sum;
}

void host_survival_add(HostSurvival *host, const double survival[static GRID_POINTS], double cost_seconds) {
        for (size_t i = 0; i < GRID_POINTS; i++) {
                host->busy[i] += (1 - host->busy[i]) * survival[i];
                host->cost[i] += cost_seconds * survival[i];
        }
}

void host_survival_add_arrivals(HostSurvival *host,
                                const TimeGrid *grid,
                                double per_second,
                                const double survival[static GRID_POINTS],
                                double cost_seconds) {
        double present = 0; /* the mean of a Poisson number */

        for (size_t i = 1; i < GRID_POINTS; i++) {
                present += per_second * slice(grid, i - 1, survival[i - 1], survival[i]);
                host->busy[i] -= (1 - host->busy[i]) * expm1(-present);
                host->cost[i] = fmin(host->cost[i] + cost_seconds * present, host->cost[0]);
        }
}

double host_survival_busy_seconds(const HostSurvival *host, const TimeGrid *grid) {
        return curve_integral(host->busy, grid, 0, INFINITY);
}

double host_survival_price(const HostSurvival *host, const TimeGrid *grid) {
        double price = host->cost[0], waited = 0;

        for (size_t i = 1; i < GRID_POINTS; i++) {
                waited += slice(grid, i - 1, host->busy[i - 1], host->busy[i]);
                price = fmin(price, waited + host->cost[i]);
        }
        return fmin(price, waited);
}

void spare_lasts_curve(const RefillRisk *risk, const TimeGrid *grid, double ret[static GRID_POINTS]) {
        ret[0] = 1;
        for (size_t i = 1; i < GRID_POINTS; i++)
                ret[i] = erf(risk->spare_hosts / sqrt(2 * risk->variance * grid->at[i]));
}

/* They come as a Poisson process whose rate has a Gamma posterior. */
void subtract_needless_refills(const RefillRisk *risk,
                               const TimeGrid *grid,
                               double curve[static GRID_POINTS]) {
        for (size_t i = 1; risk->refills > 0 && i < GRID_POINTS; i++)
                curve[i] *= pow(1 + grid->at[i] / risk->refill_seconds, -risk->refills);
}

Payoff payoff_of_moving(const HostSurvival *host,
                        const double stays_empty[static GRID_POINTS],
                        const TimeGrid *grid) {
        Payoff payoff = { .cost = host->cost[0], .wait_seconds = INFINITY };

        for (size_t i = GRID_POINTS - 1; i > 0; i--) {
                double later = payoff.benefit - stays_empty[i] * host->cost[i];

                if (later > payoff.staying) {
                        payoff.staying = later;
                        payoff.wait_seconds = grid->at[i];
                }
                payoff.benefit += slice(
                        grid, i - 1, host->busy[i - 1] * stays_empty[i - 1], host->busy[i] * stays_empty[i]);
        }
        return payoff;
}
