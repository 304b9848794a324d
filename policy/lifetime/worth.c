/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "policy/lifetime/worth.h"

#include <math.h>

void grid_init(Grid *grid, double first_seconds, double horizon_seconds) {
        grid->at[0] = 0;
        for (size_t i = 1; i < GRID_POINTS; i++)
                grid->at[i] = first_seconds *
                              pow(horizon_seconds / first_seconds, (double) (i - 1) / (GRID_POINTS - 2));
}

/* The integral from point i to the next of a curve with these values at the two. */
static double slice(const Grid *grid, size_t i, double from, double to) {
        return (from + to) / 2 * (grid->at[i + 1] - grid->at[i]);
}

void outlook_add(Outlook *outlook, const double survival[static GRID_POINTS], double cost_seconds) {
        for (size_t i = 0; i < GRID_POINTS; i++) {
                outlook->busy[i] += (1 - outlook->busy[i]) * survival[i];
                outlook->cost[i] += cost_seconds * survival[i];
        }
}

void outlook_add_arrivals(Outlook *outlook,
                          const Grid *grid,
                          double per_second,
                          const double survival[static GRID_POINTS],
                          double cost_seconds) {
        double present = 0; /* the mean of a Poisson number */

        for (size_t i = 1; i < GRID_POINTS; i++) {
                present += per_second * slice(grid, i - 1, survival[i - 1], survival[i]);
                outlook->busy[i] -= (1 - outlook->busy[i]) * expm1(-present);
                outlook->cost[i] = fmin(outlook->cost[i] + cost_seconds * present, outlook->cost[0]);
        }
}

double outlook_busy_seconds(const Outlook *outlook, const Grid *grid) {
        double seconds = 0;

        for (size_t i = 1; i < GRID_POINTS; i++)
                seconds += slice(grid, i - 1, outlook->busy[i - 1], outlook->busy[i]);
        return seconds;
}

double outlook_price(const Outlook *outlook, const Grid *grid) {
        double price = outlook->cost[0], waited = 0;

        for (size_t i = 1; i < GRID_POINTS; i++) {
                waited += slice(grid, i - 1, outlook->busy[i - 1], outlook->busy[i]);
                price = fmin(price, waited + outlook->cost[i]);
        }
        return fmin(price, waited);
}

void prospect_curve(const Prospect *prospect, const Grid *grid, double ret[static GRID_POINTS]) {
        ret[0] = 1;
        for (size_t i = 1; i < GRID_POINTS; i++) {
                /* A random walk has not yet touched a level with this chance. */
                ret[i] = erf(prospect->spare_hosts / sqrt(2 * prospect->variance * grid->at[i]));
                /* No event yet of a Poisson process whose rate has a Gamma posterior. */
                if (prospect->refills > 0)
                        ret[i] *= pow(1 + grid->at[i] / prospect->refill_seconds, -prospect->refills);
        }
}

Worth worth_of_moving(const Outlook *outlook, const double lasting[static GRID_POINTS], const Grid *grid) {
        Worth worth = { .cost = outlook->cost[0], .wait_seconds = INFINITY };

        for (size_t i = GRID_POINTS - 1; i > 0; i--) {
                double later = worth.benefit - lasting[i] * outlook->cost[i];

                if (later > worth.staying) {
                        worth.staying = later;
                        worth.wait_seconds = grid->at[i];
                }
                worth.benefit += slice(
                        grid, i - 1, outlook->busy[i - 1] * lasting[i - 1], outlook->busy[i] * lasting[i]);
        }
        return worth;
}
