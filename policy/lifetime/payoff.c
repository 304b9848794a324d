/* SPDX-License-Identifier: LGPL-2.1-or-later */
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

void host_survival_add(HostSurvival *host_survival,
                       const double survival[static GRID_POINTS],
                       double cost_seconds) {
        for (size_t i = 0; i < GRID_POINTS; i++) {
                host_survival->busy[i] += (1 - host_survival->busy[i]) * survival[i];
                host_survival->cost[i] += cost_seconds * survival[i];
        }
}

void host_survival_add_arrivals(HostSurvival *host_survival,
                                const TimeGrid *grid,
                                double per_second,
                                const double survival[static GRID_POINTS],
                                double cost_seconds) {
        double present = 0; /* the mean of a Poisson number */

        for (size_t i = 1; i < GRID_POINTS; i++) {
                present += per_second * slice(grid, i - 1, survival[i - 1], survival[i]);
                host_survival->busy[i] -= (1 - host_survival->busy[i]) * expm1(-present);
                host_survival->cost[i] =
                        fmin(host_survival->cost[i] + cost_seconds * present, host_survival->cost[0]);
        }
}

double host_survival_busy_seconds(const HostSurvival *host_survival, const TimeGrid *grid) {
        double seconds = 0;

        for (size_t i = 1; i < GRID_POINTS; i++)
                seconds += slice(grid, i - 1, host_survival->busy[i - 1], host_survival->busy[i]);
        return seconds;
}

double host_survival_price(const HostSurvival *host_survival, const TimeGrid *grid) {
        double price = host_survival->cost[0], waited = 0;

        for (size_t i = 1; i < GRID_POINTS; i++) {
                waited += slice(grid, i - 1, host_survival->busy[i - 1], host_survival->busy[i]);
                price = fmin(price, waited + host_survival->cost[i]);
        }
        return fmin(price, waited);
}

void stays_empty_curve(const RefillRisk *refill_risk, const TimeGrid *grid, double ret[static GRID_POINTS]) {
        ret[0] = 1;
        for (size_t i = 1; i < GRID_POINTS; i++) {
                /* A random walk has not yet touched a level with this chance. */
                ret[i] = erf(refill_risk->spare_hosts / sqrt(2 * refill_risk->variance * grid->at[i]));
                /* No event yet of a Poisson process whose rate has a Gamma posterior. */
                if (refill_risk->refills > 0)
                        ret[i] *= pow(1 + grid->at[i] / refill_risk->refill_seconds, -refill_risk->refills);
        }
}

Payoff payoff_of_moving(const HostSurvival *host_survival,
                        const double lasting[static GRID_POINTS],
                        const TimeGrid *grid) {
        Payoff payoff = { .cost = host_survival->cost[0], .wait_seconds = INFINITY };

        for (size_t i = GRID_POINTS - 1; i > 0; i--) {
                double later = payoff.benefit - lasting[i] * host_survival->cost[i];

                if (later > payoff.staying) {
                        payoff.staying = later;
                        payoff.wait_seconds = grid->at[i];
                }
                payoff.benefit += slice(grid,
                                        i - 1,
                                        host_survival->busy[i - 1] * lasting[i - 1],
                                        host_survival->busy[i] * lasting[i]);
        }
        return payoff;
}
