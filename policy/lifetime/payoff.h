/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What emptying a host gains and costs, now or later. This is arithmetic on survival curves alone, in
 * seconds of host time. */

#include "base/macro.h"

#define GRID_POINTS 24

/* The times ahead at which curves are sampled: now, and then geometrically up to the horizon. */
typedef struct TimeGrid {
        double at[GRID_POINTS];
} TimeGrid;

/* Fills in a grid whose first point after now is `first_seconds`. */
void grid_init(TimeGrid *grid, double first_seconds, double horizon_seconds);

/* Returns the integral of a curve between two times. It is 0 beyond the horizon. */
double curve_integral(const double curve[static GRID_POINTS],
                      const TimeGrid *grid,
                      double from_seconds,
                      double until_seconds);

/* How long a host stays busy if it is left alone. Initialise it to zero, and add its VMs. */
typedef struct HostSurvival {
        double busy[GRID_POINTS]; /* the chance that it still holds a VM */
        double cost[GRID_POINTS]; /* of moving the VMs that are left by then */
} HostSurvival;

/* Adds a VM with this survival curve, whose move costs `cost_seconds`. */
void host_survival_add(HostSurvival *host, const double survival[static GRID_POINTS], double cost_seconds);
/* Adds the new VMs of a host that goes on getting them at this rate, each with this survival and cost.
 * They replace those that end, and no more: a scheduler that has filled a host turns to others. */
void host_survival_add_arrivals(HostSurvival *host,
                                const TimeGrid *grid,
                                double per_second,
                                const double survival[static GRID_POINTS],
                                double cost_seconds);

/* Returns how long the host is expected to stay busy. */
double host_survival_busy_seconds(const HostSurvival *host, const TimeGrid *grid);
/* Returns the cost of the cheapest way to empty the host: wait until some time, and move the VMs that are
 * left. */
double host_survival_price(const HostSurvival *host, const TimeGrid *grid);

/* What may make the fleet use a host again after it was emptied. */
typedef struct RefillRisk {
        double spare_hosts;    /* the fleet's free room once this host is gone */
        double variance;       /* of the fleet's demand, in hosts squared a second */
        double refills;        /* empty hosts were given a VM needlessly this many times... */
        double refill_seconds; /* ...in this much time */
} RefillRisk;

/* Fills in the chance that demand, as a random walk, has not yet risen by the spare room at each time. */
void spare_lasts_curve(const RefillRisk *risk, const TimeGrid *grid, double ret[static GRID_POINTS]);
/* Turns such a curve into the chance that the host, once empty, is still empty. */
void subtract_needless_refills(const RefillRisk *risk,
                               const TimeGrid *grid,
                               double curve[static GRID_POINTS]);

typedef struct Payoff {
        double benefit; /* of moving now */
        double cost;
        double staying;      /* the net gain of moving at the best later time, or 0 for never */
        double wait_seconds; /* that time, or INFINITY */
} Payoff;

/* Returns the benefit and cost of emptying the host now, and the best that waiting would gain. */
Payoff payoff_of_moving(const HostSurvival *host,
                        const double stays_empty[static GRID_POINTS],
                        const TimeGrid *grid);

/* Returns by how much moving now beats staying; negative if it doesn't. */
static inline double payoff_lead(const Payoff *payoff) {
        return payoff->benefit - payoff->cost - payoff->staying;
}
