/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Each VM's survival and the cost of moving it, and from those the host's price. */

#include <math.h>

#include "policy/host/annotations.h"
#include "policy/move/mover.h"
#include "policy/reasons/consolidate/state.h"

/* The part of a move's cost that is the same for any VM: the risk, the pause, the operator's attention. */
#define FIXED_COST_SHARE 0.4
/* Peers are told of a change in price of this share. */
#define PRICE_STEP 0.1
/* A prediction has shifted when its median has changed by this factor. */
#define SHIFT_FACTOR 1.5
/* Hazards change on the scale of a VM's age, so forecasts last for this share of the youngest's. */
#define FORECAST_AGE_SHARE 0.125
#define FORECAST_PACES_MIN 2
#define FORECAST_PACES_MAX 128

static double known_remaining(const Planner *planner, const Vm *vm, usec_t now_usec) {
        usec_t end_usec = planner->predictor.end_of(planner->predictor.userdata, vm->life.vm_id);

        return usec_to_seconds(usec_sub(end_usec, now_usec));
}

double forecast_remaining(const Agent *agent, const Vm *vm, usec_t now_usec, double probability) {
        if (agent->planner->predictor.end_of)
                return known_remaining(agent->planner, vm, now_usec);
        return hazard_remaining(
                &vm->forecast->subject.hazard, life_age_seconds(&vm->life, now_usec), probability);
}

usec_t lifetime_remaining(const Agent *agent, const Vm *vm, usec_t now_usec, double probability) {
        return usec_from_seconds(forecast_remaining(agent, vm, now_usec, probability));
}

double lifetime_survival(const Agent *agent, const Vm *vm, usec_t now_usec, usec_t ahead_usec) {
        double ahead = usec_to_seconds(ahead_usec);

        if (agent->planner->predictor.end_of)
                return known_remaining(agent->planner, vm, now_usec) > ahead;
        return hazard_survival(&vm->forecast->subject.hazard, life_age_seconds(&vm->life, now_usec), ahead);
}

void forecast_curve(const Agent *agent, const Vm *vm, const Hazard *hazard, double ret[static GRID_POINTS]) {
        const Planner *planner = agent->planner;

        if (!planner->predictor.end_of) {
                hazard_curve(hazard,
                             life_age_seconds(&vm->life, agent->now_usec),
                             planner->grid.at,
                             GRID_POINTS,
                             ret);
                return;
        }

        double remaining = known_remaining(planner, vm, agent->now_usec);
        for (size_t i = 0; i < GRID_POINTS; i++)
                ret[i] = remaining >= planner->grid.at[i];
}

static void assess_efforts(Agent *agent) {
        double sum = 0;
        size_t count = 0;

        LIST_FOREACH(Vm, vm, agent->vms) {
                VmForecast *forecast = vm->forecast;
                Estimate estimate = vm->move ? vm->move->estimate : (Estimate){ 0 };

                forecast->refusal = vm->move ? REFUSAL_NONE : mover_assess(agent, vm, NULL, &estimate, NULL);
                if (forecast->refusal != REFUSAL_NONE)
                        continue;
                forecast->effort_seconds = estimate_effort_seconds(&estimate);
                sum += forecast->effort_seconds;
                count++;
        }
        agent->planner->effort_seconds = count > 0 ? sum / (double) count : 0;
}

static double cost_of(const Planner *planner, const VmForecast *forecast, double mean_effort) {
        /* A VM that can't move holds its host for as long as anyone looks ahead. */
        if (forecast->refusal != REFUSAL_NONE)
                return planner->grid.at[GRID_POINTS - 1];

        double relative = mean_effort > 0 ? forecast->effort_seconds / mean_effort : 1;
        return planner->cost_seconds * (FIXED_COST_SHARE + (1 - FIXED_COST_SHARE) * relative);
}

/* At least 1. */
static double shift_between(double a_seconds, double b_seconds) {
        return (fmax(a_seconds, b_seconds) + 1e-3) / (fmin(a_seconds, b_seconds) + 1e-3);
}

const Vm *forecast_all(Agent *agent) {
        Planner *planner = agent->planner;
        const Vm *shifted = NULL;

        model_update(planner->model, agent->now_usec);
        assess_efforts(agent);

        double mean_effort = view_mean_effort(agent);
        planner->outlook = (Outlook){ 0 };
        planner->exit_seconds = 0;
        LIST_FOREACH(Vm, vm, agent->vms) {
                VmForecast *forecast = vm->forecast;

                forecast->charge_seconds = annotations_charge_seconds(agent, vm);
                forecast->cost_seconds = cost_of(planner, forecast, mean_effort) + forecast->charge_seconds;
                forecast_curve(agent, vm, &forecast->subject.hazard, forecast->survival);
                outlook_add(&planner->outlook, forecast->survival, forecast->cost_seconds);

                forecast->median_seconds = forecast_remaining(agent, vm, agent->now_usec, 0.5);
                planner->exit_seconds = fmax(planner->exit_seconds,
                                             forecast_remaining(agent, vm, agent->now_usec, EXIT_QUANTILE));
                if (shift_between(forecast->median_seconds, forecast->noticed_seconds) > SHIFT_FACTOR) {
                        forecast->noticed_seconds = forecast->median_seconds;
                        actions_announce(agent->actions, TOPIC_VM, vm->life.vm_id, NULL);
                        shifted = vm;
                }
        }

        double price = outlook_price(&planner->outlook, &planner->grid);
        if (fabs(price - planner->price_seconds) > PRICE_STEP * planner->price_seconds)
                planner->price_seconds = price;
        planner->forecast_usec = agent->now_usec;
        return shifted;
}

const Vm *forecast_most_shifted(const Agent *agent) {
        const Vm *most = NULL;
        double largest = SHIFT_FACTOR;

        LIST_FOREACH(const Vm, vm, agent->vms) {
                double shift = shift_between(vm->forecast->median_seconds, vm->forecast->decided_seconds);

                if (shift > largest) {
                        largest = shift;
                        most = vm;
                }
        }
        return most;
}

usec_t forecast_next_usec(const Agent *agent) {
        usec_t pace_usec = agent->planner->pace_usec, wait_usec = FORECAST_PACES_MAX * pace_usec;

        LIST_FOREACH(const Vm, vm, agent->vms)
                wait_usec = MIN(wait_usec,
                                usec_from_seconds(life_age_seconds(&vm->life, agent->now_usec) *
                                                  FORECAST_AGE_SHARE));
        return agent->now_usec + MAX(wait_usec, FORECAST_PACES_MIN * pace_usec);
}

static int compare_vm_sizes(const void *a, const void *b) {
        return compare_sizes((*(const Vm *const *) a)->life.size, (*(const Vm *const *) b)->life.size);
}

GPtrArray *vms_by_size(const Agent *agent) {
        GPtrArray *vms = g_ptr_array_sized_new((unsigned) list_length(agent->vms));

        LIST_FOREACH(Vm, vm, agent->vms)
                g_ptr_array_add(vms, vm);
        g_ptr_array_sort(vms, compare_vm_sizes);
        return vms;
}

double forecast_cost_seconds(const Agent *agent, const Vm *vm) {
        return vm->forecast->cost_seconds - vm->forecast->charge_seconds +
               annotations_charge_seconds(agent, vm);
}
