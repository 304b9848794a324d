/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What emptying a host is worth, and when. This is arithmetic on curves alone, in seconds of host time. */

#include "base/macro.h"

#define GRID_POINTS 24

/* The times ahead at which curves are sampled: now, and then geometrically up to the horizon. */
typedef struct TimeGrid {
        double at[GRID_POINTS];
} TimeGrid;

void grid_init(TimeGrid *grid, double first_seconds, double horizon_seconds);

/* A host's future if it is left alone. Zero it, and add its VMs. */
typedef struct HostSurvival {
        double busy[GRID_POINTS]; /* the chance that it still holds a VM */
        double cost[GRID_POINTS]; /* of moving whoever is left */
} HostSurvival;

void host_survival_add(HostSurvival *host_survival,
                       const double survival[static GRID_POINTS],
                       double cost_seconds);
/* For a host that goes on getting new VMs at this rate, each with this survival and cost. They replace those
 * that end, and no more: a scheduler that has filled a host turns to others. */
void host_survival_add_arrivals(HostSurvival *host_survival,
                                const TimeGrid *grid,
                                double per_second,
                                const double survival[static GRID_POINTS],
                                double cost_seconds);

/* How long it is expected to stay busy. */
double host_survival_busy_seconds(const HostSurvival *host_survival, const TimeGrid *grid);
/* The cheapest way to empty the host: wait until some time, and move whoever is left. */
double host_survival_price(const HostSurvival *host_survival, const TimeGrid *grid);

/* What may undo the emptying of a host. */
typedef struct RefillRisk {
        double spare_hosts;    /* the fleet's free room once this host is gone */
        double variance;       /* of the fleet's demand, in hosts squared a second */
        double refills;        /* empty hosts were given a VM needlessly this many times... */
        double refill_seconds; /* ...in this much time */
} RefillRisk;

/* The chance that the host, once empty, hasn't been taken back by each time. */
void stays_empty_curve(const RefillRisk *refill_risk, const TimeGrid *grid, double ret[static GRID_POINTS]);

typedef struct Payoff {
        double benefit; /* of moving now */
        double cost;
        double staying;      /* the net gain of moving at the best later time, or 0 for never */
        double wait_seconds; /* that time, or INFINITY */
} Payoff;

Payoff payoff_of_moving(const HostSurvival *host_survival,
                        const double lasting[static GRID_POINTS],
                        const TimeGrid *grid);

/* By how much moving now beats staying. */
static inline double payoff_lead(const Payoff *payoff) {
        return payoff->benefit - payoff->cost - payoff->staying;
}
