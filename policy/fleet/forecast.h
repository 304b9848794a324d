/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* This host's future if it is left alone: each VM's survival and the cost of moving it, and from those the
 * host's price, which is the least that emptying it would cost. All costs are in seconds of host time. */

#include "policy/core/context.h"
#include "policy/lifetime/payoff.h"

typedef struct Forecasts Forecasts;

/* As of the last forecast_renew(). Others only read it. */
struct VmForecast {
        double survival[GRID_POINTS];
        double median_seconds;    /* of its remaining life */
        double announced_seconds; /* that median, when operators were last told of it */
        double decided_seconds;   /* and at the last forecast_mark_decided() */

        Refusal refusal; /* that holds for every target */
        double effort_seconds;
        double cost_seconds;
        double charge_seconds; /* the part of that which the operator has set */
};

Forecasts *forecasts_new(const Settings *settings);
/* Call it while the agent's VMs still exist. */
void forecasts_free(Agent *agent);
/* Follows VMs as they come and go, and notes that the forecast is out of date when a review is wanted. */
void forecast_on_notice(Agent *agent, const Notice *notice);

/* Returns whether forecast_renew() is due by the clock. */
bool forecast_is_due(const Agent *agent);
/* Returns when it will be. */
usec_t forecast_due_usec(const Agent *agent);
/* Returns whether something has changed on this host since the last one. */
bool forecast_is_stale(const Agent *agent);
/* Makes it due soon, but not within `paces` of the last. */
void forecast_schedule(Agent *agent, unsigned paces);

/* Renews every VM's forecast, and the price in agent->status. The next is due after `least_paces` or more.
 * Returns a VM whose prediction has shifted much since operators were told, or NULL. */
const Vm *forecast_renew(Agent *agent, unsigned least_paces);

/* Notes the predictions on which a decision has just been made. */
void forecast_mark_decided(Agent *agent);
/* Returns the VM whose prediction has shifted most since then, or NULL if none has much. */
const Vm *forecast_most_shifted(const Agent *agent);

/* Return the times ahead at which all curves are sampled, and the host's own curves. */
const TimeGrid *forecast_grid(const Agent *agent);
const HostSurvival *forecast_host_survival(const Agent *agent);

/* Returns what a move of this VM costs, with the charges that hold now. */
double forecast_cost_seconds(const Agent *agent, const Vm *vm);
/* The same for a list of Vm. */
double forecast_total_cost_seconds(const Agent *agent, const GPtrArray *vms);

/* Returns a measure of what is lost by moving the VM at `now_usec`, if it could stay for `ahead_usec` more:
 * the chance that it would have ended by then, weighted by its charges. */
double forecast_loss_by_moving_early(const Agent *agent, const Vm *vm, usec_t now_usec, usec_t ahead_usec);
