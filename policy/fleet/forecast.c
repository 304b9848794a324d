/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Forecasts each VM's survival and the cost of moving it, and from those the least that emptying this
 * host would cost. */

#include "policy/fleet/forecast.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/rules/estimate.h"

/* Without Horizon=, in multiples of MigrationCost=: a week at the default cost. */
#define HORIZON_COSTS 672
#define HORIZON_MAX_USEC (90 * USEC_PER_DAY)
/* The shortest wait that is weighed against moving now. */
#define FIRST_STEP_COSTS 0.125

/* Every move has its risk, its pause and its claim on the operator's attention, however small the VM. Those
 * weigh as much as this long a transfer. */
#define FIXED_EFFORT_SECONDS 600.0
/* However long the peers say that their moves take, none here costs less than this share of MigrationCost=.
 */
#define LEAST_COST_SHARE 0.4
/* Peers are told of a change in price of this share. */
#define PRICE_STEP 0.1
/* A prediction has shifted when its median has changed by this factor. */
#define SHIFT_FACTOR 1.5
/* Forecasts last for this share of the shortest time in which a VM's prediction changes much. */
#define FORECAST_AGE_SHARE 0.125
#define FORECAST_PACES_MIN 2
#define FORECAST_PACES_MAX 128

struct Forecasts {
        TimeGrid grid;
        HostSurvival host_survival;
        bool stale;
        usec_t due_usec;
};

static void apply_settings(Forecasts *forecasts, const Settings *settings) {
        double cost = usec_to_seconds(settings->migration_cost_usec);
        double horizon = settings->horizon_usec > 0
                                 ? usec_to_seconds(settings->horizon_usec)
                                 : fmin(HORIZON_COSTS * cost, usec_to_seconds(HORIZON_MAX_USEC));

        grid_init(&forecasts->grid, fmin(FIRST_STEP_COSTS * cost, horizon / GRID_POINTS), horizon);
        forecasts->due_usec = 0;
}

Forecasts *forecasts_new(const Settings *settings) {
        Forecasts *forecasts = new0(Forecasts, 1);

        apply_settings(forecasts, settings);
        return forecasts;
}

void forecasts_free(Agent *agent) {
        LIST_FOREACH(Vm, vm, agent->vms)
                free(TAKE_PTR(vm->forecast));
        free(TAKE_PTR(agent->forecasts));
}

static void add_vm(const Agent *agent, Vm *vm) {
        VmForecast *forecast = vm->forecast = new0(VmForecast, 1);

        forecast->refusal = REFUSAL_NONE;
        forecast->cost_seconds = agent_migration_cost_seconds(agent);
        forecast->median_seconds = lifetime_remaining_seconds(agent, vm, agent->now_usec, 0.5);
        forecast->announced_seconds = forecast->decided_seconds = forecast->median_seconds;
}

void forecast_on_notice(Agent *agent, const Notice *notice) {
        if (notice->kind == NOTICE_VM_ADDED)
                add_vm(agent, notice->vm);
        else if (notice->kind == NOTICE_VM_REMOVED)
                free(TAKE_PTR(notice->vm->forecast));
        else if (notice->kind == NOTICE_REVIEW_WANTED) {
                agent->forecasts->stale = true;
                if (notice->trigger == TRIGGER_SETTINGS)
                        apply_settings(agent->forecasts, agent->settings);
        }
}

/* --- When --- */

bool forecast_is_due(const Agent *agent) {
        return agent->now_usec >= agent->forecasts->due_usec;
}

usec_t forecast_due_usec(const Agent *agent) {
        return agent->forecasts->due_usec;
}

bool forecast_is_stale(const Agent *agent) {
        return agent->forecasts->stale;
}

void forecast_schedule(Agent *agent, unsigned paces) {
        agent_schedule(agent, &agent->forecasts->due_usec, agent->status.forecast_usec, paces);
}

static usec_t lasts_usec(const Agent *agent, unsigned least_paces) {
        usec_t wait_usec = FORECAST_PACES_MAX * agent->pace_usec;

        LIST_FOREACH(const Vm, vm, agent->vms)
                wait_usec = MIN(wait_usec,
                                usec_from_seconds(lifetime_scale_seconds(agent, vm) * FORECAST_AGE_SHARE));
        return MAX(wait_usec, MAX(least_paces, FORECAST_PACES_MIN) * agent->pace_usec);
}

/* --- The forecast --- */

static void assess_efforts(Agent *agent) {
        double sum = 0;
        size_t count = 0;

        LIST_FOREACH(Vm, vm, agent->vms) {
                VmForecast *forecast = vm->forecast;
                Estimate estimate = vm->move ? vm->move->estimate : (Estimate){ 0 };

                forecast->refusal =
                        vm->move ? REFUSAL_NONE
                                 : estimate_cheapest(agent, vm, NULL, REASON_CONSOLIDATE, &estimate, NULL);
                if (forecast->refusal != REFUSAL_NONE)
                        continue;
                forecast->effort_seconds = estimate_effort_seconds(&estimate);
                sum += forecast->effort_seconds;
                count++;
        }
        agent->status.effort_seconds = count > 0 ? sum / (double) count : 0;
}

/* Of a move of any VM in the fleet. MigrationCost= is the cost of a move of that effort. */
static double mean_effort_seconds(const Agent *agent) {
        double count = agent->status.effort_seconds > 0 ? (double) agent->vms->len : 0;
        double sum = agent->status.effort_seconds * count;

        ARRAY_FOREACH(const PeerSummary, known, agent->summaries)
                if (known->summary->effort_seconds > 0) {
                        sum += known->summary->effort_seconds * known->summary->n_vms;
                        count += known->summary->n_vms;
                }
        return count > 0 ? sum / count : 0;
}

static double cost_of(const Agent *agent, const VmForecast *forecast, double mean_effort) {
        /* A VM that can't move holds its host for as long as anyone looks ahead. */
        if (forecast->refusal != REFUSAL_NONE)
                return agent->forecasts->grid.at[GRID_POINTS - 1];

        /* A scheduler that ignores closings feeds this host while it empties, and those VMs must move too.
         */
        double n_strays = agent->status.stray_rate * forecast->effort_seconds;
        double share =
                (FIXED_EFFORT_SECONDS + forecast->effort_seconds) / (FIXED_EFFORT_SECONDS + mean_effort);
        return agent_migration_cost_seconds(agent) * (fmax(share, LEAST_COST_SHARE) + n_strays);
}

/* The ratio of the larger to the smaller. */
static double shift_between(double a_seconds, double b_seconds) {
        return (fmax(a_seconds, b_seconds) + 1e-3) / (fmin(a_seconds, b_seconds) + 1e-3);
}

const Vm *forecast_renew(Agent *agent, unsigned least_paces) {
        Forecasts *forecasts = agent->forecasts;
        LocalStatus *status = &agent->status;
        const Vm *shifted = NULL;

        lifetimes_update(agent);
        assess_efforts(agent);

        double mean_effort = mean_effort_seconds(agent);
        forecasts->host_survival = (HostSurvival){ 0 };
        status->exit_seconds = 0;
        LIST_FOREACH(Vm, vm, agent->vms) {
                VmForecast *forecast = vm->forecast;

                forecast->charge_seconds = annotations_charge_seconds(agent, vm);
                forecast->cost_seconds = cost_of(agent, forecast, mean_effort) + forecast->charge_seconds;
                lifetime_curve(agent, vm, &forecasts->grid, forecast->survival);
                host_survival_add(&forecasts->host_survival, forecast->survival, forecast->cost_seconds);

                forecast->median_seconds = lifetime_remaining_seconds(agent, vm, agent->now_usec, 0.5);
                status->exit_seconds = fmax(status->exit_seconds, forecast->median_seconds);
                if (shift_between(forecast->median_seconds, forecast->announced_seconds) > SHIFT_FACTOR) {
                        forecast->announced_seconds = forecast->median_seconds;
                        actions_announce(agent->actions, TOPIC_VM, vm->life.vm_id, NULL);
                        shifted = vm;
                }
        }

        /* The price follows in steps, so that the peers always know the figure that is in use here. */
        double price = host_survival_price(&forecasts->host_survival, &forecasts->grid);
        if (fabs(price - status->price_seconds) > PRICE_STEP * status->price_seconds)
                status->price_seconds = price;

        status->forecast_usec = agent->now_usec;
        forecasts->stale = false;
        forecasts->due_usec = agent->now_usec + lasts_usec(agent, least_paces);
        return shifted;
}

void forecast_mark_decided(Agent *agent) {
        LIST_FOREACH(const Vm, vm, agent->vms)
                vm->forecast->decided_seconds = vm->forecast->median_seconds;
}

/* --- Reading it --- */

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

const TimeGrid *forecast_grid(const Agent *agent) {
        return &agent->forecasts->grid;
}

const HostSurvival *forecast_host_survival(const Agent *agent) {
        return &agent->forecasts->host_survival;
}

double forecast_cost_seconds(const Agent *agent, const Vm *vm) {
        return vm->forecast->cost_seconds - vm->forecast->charge_seconds +
               annotations_charge_seconds(agent, vm);
}

double forecast_total_cost_seconds(const Agent *agent, const GPtrArray *vms) {
        double seconds = 0;

        LIST_FOREACH(const Vm, vm, vms)
                seconds += forecast_cost_seconds(agent, vm);
        return seconds;
}

double forecast_loss_by_moving_early(const Agent *agent, const Vm *vm, usec_t now_usec, usec_t ahead_usec) {
        double ending = 1 - lifetime_survival(agent, vm, now_usec, ahead_usec);

        /* Among VMs that will surely live on, the charges still decide. */
        return (ending + 1e-9) * (1 + annotations_charge_seconds(agent, vm));
}
