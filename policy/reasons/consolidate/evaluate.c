/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Weighs emptying this host now against staying. */

#include "policy/reasons/consolidate/evaluate.h"

#include <math.h>

#include "policy/fleet/demand-history.h"
#include "policy/fleet/forecast.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/move/mover.h"
#include "policy/rules/limits.h"
#include "policy/rules/rules.h"

/* Enough to place a probability within a tenth. */
#define DRAWS 32
/* The rate at which an empty host is needed back is known about as well as this many cases would tell it. */
#define REFILL_SHAPE 16.0
/* Time for peers to hear that this host has closed, and to answer if they closed at the same moment. */
#define SETTLE_PACES 2
/* Peers that were asked to join up their room have this long to begin, and this long to finish. */
#define JOINING_BEGIN_PACES 4
#define JOINING_END_PACES 32
/* They are asked again only after that, and twice as late each time that this host wasn't emptied. */
#define JOINING_DOUBLINGS_MAX 7
/* A dirty rate takes a second or two to measure. Without it the estimate has to do. */
#define MEASURE_WAIT_USEC (5 * USEC_PER_SEC)
/* Booked moves go ahead unless staying has come to lead by this share of their cost. */
#define CONFIRM_SLACK 0.25

/* What is the same in every draw. */
typedef struct Surroundings {
        RefillRisk refill_risk;
        double stays_empty[GRID_POINTS];
        double joining_seconds; /* the cost of the peers' moves that must come first */
        double arrival_rate;
        double arrival_survival[GRID_POINTS];
} Surroundings;

static Surroundings
surroundings_of(const Agent *agent, const Evaluator *evaluator, const ClosingRank *rank) {
        const TimeGrid *grid = forecast_grid(agent);
        Surroundings around = { demand_refill_risk(agent, evaluator->demand, rank->spare_hosts),
                                .arrival_rate = demand_closed_arrival_rate(agent) };

        spare_lasts_curve(&around.refill_risk, grid, around.stays_empty);
        demand_history_refine(agent, rank->spare, grid, around.stays_empty);
        subtract_needless_refills(&around.refill_risk, grid, around.stays_empty);
        if (around.arrival_rate > 0)
                lifetime_curve_of_any_vm(agent, grid, around.arrival_survival);
        return around;
}

static Payoff weigh(const Agent *agent, HostSurvival host_survival, const Surroundings *around) {
        if (around->arrival_rate > 0)
                host_survival_add_arrivals(&host_survival,
                                           forecast_grid(agent),
                                           around->arrival_rate,
                                           around->arrival_survival,
                                           agent_migration_cost_seconds(agent));
        for (size_t i = 0; i < GRID_POINTS; i++)
                host_survival.cost[i] += around->joining_seconds * host_survival.busy[i];
        return payoff_of_moving(&host_survival, around->stays_empty, forecast_grid(agent));
}

/* The seeds are the same at every review, so asking often doesn't give a doubtful move more chances. */
static Payoff draw_payoff(const Agent *agent, Surroundings around, uint64_t seed, DrawCache *draws) {
        Random random = { seed };
        HostSurvival host_survival = { 0 };
        double refill_factor = random_gamma(&random, REFILL_SHAPE) / REFILL_SHAPE;

        for (size_t i = 1; i < GRID_POINTS; i++)
                around.stays_empty[i] = pow(around.stays_empty[i], refill_factor);
        LIST_FOREACH(const Vm, vm, agent->vms) {
                double survival[GRID_POINTS];

                lifetime_draw_curve(agent, vm, forecast_grid(agent), seed, draws, survival);
                host_survival_add(&host_survival, survival, vm->forecast->cost_seconds);
        }
        return weigh(agent, host_survival, &around);
}

static void
draw(const Agent *agent, const Evaluator *evaluator, const Surroundings *around, Evaluation *evaluation) {
        Random random = { evaluator->draw_seed };
        DrawCache draws = { 0 };

        evaluation->probability = evaluation->risk_seconds = 0;
        for (size_t i = 0; i < DRAWS; i++) {
                Payoff payoff = draw_payoff(agent, *around, random_u64(&random), &draws);

                if (payoff_lead(&payoff) <= 0) {
                        evaluation->probability += 1.0 / DRAWS;
                        evaluation->risk_seconds -= payoff_lead(&payoff) / DRAWS;
                }
        }
        evaluation->drawn = true;
}

void evaluation_draw(const Agent *agent, const Evaluator *evaluator, Evaluation *evaluation) {
        Surroundings around = surroundings_of(agent, evaluator, &evaluation->rank);

        draw(agent, evaluator, &around, evaluation);
}

const Vm *first_blocked_vm(const Agent *agent) {
        LIST_FOREACH(const Vm, vm, agent->vms)
                if (vm->move || vm->forecast->refusal != REFUSAL_NONE)
                        return vm;
        return NULL;
}

const Vm *first_resting_vm(const Agent *agent) {
        LIST_FOREACH(const Vm, vm, agent->vms)
                if (agent->now_usec < rules_rested_usec(agent, vm))
                        return vm;
        return NULL;
}

static bool measure_all(Agent *agent) {
        bool done = true;

        LIST_FOREACH(Vm, vm, agent->vms) {
                mover_measure(agent, vm);
                if (vm->dirty_asked_usec > vm->dirty_measured_usec &&
                    agent->now_usec < vm->dirty_asked_usec + MEASURE_WAIT_USEC)
                        done = false;
        }
        return done;
}

static Rationale rationale_for_staying(const Agent *agent, const Payoff *payoff) {
        double busy_seconds =
                host_survival_busy_seconds(forecast_host_survival(agent), forecast_grid(agent));

        if (payoff->staying > 0)
                return RATIONALE_LATER;
        return busy_seconds <= payoff->cost ? RATIONALE_ENDING : RATIONALE_NOT_LASTING;
}

static void ask_model(const Agent *agent,
                      Evaluator *evaluator,
                      Closing *closing,
                      const Surroundings *around,
                      Evaluation *evaluation) {
        const Settings *settings = agent->settings;
        SurplusHost host = {
                closing->hosts,       closing->rank.n_ahead, evaluation->payoff,        around->refill_risk,
                around->arrival_rate, around->stays_empty,   promises_kept_share(agent)
        };

        evaluation->opinion = learned_ask_about_emptying(agent, &evaluator->learned, &host);
        /* Threshold=0% is how an operator asks for closing alone. */
        evaluation->by_model = evaluation->opinion.given && settings->policy == DECISION_POLICY_LEARNED &&
                               settings->threshold > 0;

        if (settings->policy == DECISION_POLICY_SHADOW && evaluation->opinion.move &&
            closing_assign_learned_targets(closing, &evaluator->learned))
                evaluation->shadow_targets = plan_keep_assignments(closing->plan);
}

static bool
is_sure(const Agent *agent, const Evaluator *evaluator, const Surroundings *around, Evaluation *evaluation) {
        draw(agent, evaluator, around, evaluation);
        return evaluation->payoff.benefit > evaluation->payoff.cost + evaluation->risk_seconds &&
               evaluation->probability < agent->settings->threshold;
}

/* The checks that are cheap to compute come first. */
static Rationale rationale_when_surplus(
        Agent *agent, Evaluator *evaluator, Closing *closing, Rationale before, Evaluation *evaluation) {
        Surroundings around = surroundings_of(agent, evaluator, &evaluation->rank);
        const Payoff *payoff = &evaluation->payoff;

        evaluation->payoff = weigh(agent, *forecast_host_survival(agent), &around);
        if (first_blocked_vm(agent))
                return RATIONALE_BLOCKED;

        ask_model(agent, evaluator, closing, &around, evaluation);
        if (evaluation->by_model ? !evaluation->opinion.move : payoff_lead(payoff) <= 0)
                return payoff_lead(payoff) > 0 ? RATIONALE_HELD_BACK : rationale_for_staying(agent, payoff);
        if (first_resting_vm(agent))
                return RATIONALE_RESTING;
        if (limits_next_start(agent, NULL) > agent->now_usec)
                return RATIONALE_RATIONED;
        if (!agent->status.surplus ||
            agent->now_usec < agent->status.surplus_usec + SETTLE_PACES * agent->pace_usec)
                return RATIONALE_SETTLING;
        if (agent->now_usec < evaluator->retry_usec)
                return RATIONALE_RETRYING;
        if (!closing_assign_targets(closing))
                return RATIONALE_NO_TARGET;
        if (!evaluation->by_model && !is_sure(agent, evaluator, &around, evaluation))
                return RATIONALE_UNSURE;
        /* Advice that has been given stands while the rates are measured anew. */
        if (!measure_all(agent) && before != RATIONALE_PAYS)
                return RATIONALE_MEASURING;
        /* The rule's targets stand if the model's leave a VM without one. */
        if (evaluation->by_model && !closing_assign_learned_targets(closing, &evaluator->learned))
                (void) closing_assign_targets(closing);

        evaluation->promise_seconds = evaluation->payoff.benefit * promises_kept_share(agent);
        evaluation->targets = plan_keep_assignments(closing->plan);
        return RATIONALE_PAYS;
}

static bool awaits_joining(const Agent *agent, const Evaluator *evaluator) {
        bool moving = false;

        ARRAY_FOREACH(const PeerSummary, known, agent->summaries)
                moving |= known->summary->booked.vcpus > 0;
        return agent->now_usec <
               evaluator->joining_usec +
                       (moving ? JOINING_END_PACES : JOINING_BEGIN_PACES) * agent->pace_usec;
}

static bool may_ask_to_join(const Agent *agent, const Evaluator *evaluator) {
        usec_t wait_usec = evaluator->n_joinings > 0
                                   ? (JOINING_END_PACES * agent->pace_usec) << (evaluator->n_joinings - 1)
                                   : 0;

        /* A scheduler that ignores closings would soon fill the gap. */
        return agent->status.stray_rate * agent_migration_cost_seconds(agent) <= 1 &&
               agent->settings->mode == MODE_ACT && agent->now_usec >= evaluator->joining_usec + wait_usec &&
               agent->now_usec >= evaluator->retry_usec && !first_blocked_vm(agent) &&
               !first_resting_vm(agent) && limits_next_start(agent, NULL) <= agent->now_usec;
}

/* The peers' moves are asked for only if they and this host's own would pay together, now. */
static bool
joining_pays(const Agent *agent, Evaluator *evaluator, Closing *closing, Evaluation *evaluation) {
        JoiningPlan joining = closing_join_room(closing);
        if (joining.count == 0)
                return false;

        Surroundings around = surroundings_of(agent, evaluator, &closing->rank);
        Evaluation joined = *evaluation;

        around.joining_seconds = (double) joining.count * agent_migration_cost_seconds(agent);
        joined.payoff = weigh(agent, *forecast_host_survival(agent), &around);
        if (payoff_lead(&joined.payoff) <= 0 || !closing_assign_targets(closing) ||
            !is_sure(agent, evaluator, &around, &joined))
                return false;

        *evaluation = joined;
        evaluation->asks_to_join = true;
        evaluator->asked = joining;
        evaluator->joining_usec = agent->now_usec;
        evaluator->n_joinings = MIN(evaluator->n_joinings + 1, JOINING_DOUBLINGS_MAX);
        return true;
}

static Rationale rationale_when_needed(const Agent *agent,
                                       Evaluator *evaluator,
                                       Closing *closing,
                                       Rationale before,
                                       Evaluation *evaluation) {
        if (before == RATIONALE_JOINING && rationale_is_about_room(closing->rank.rationale) &&
            awaits_joining(agent, evaluator))
                return RATIONALE_JOINING;
        if (closing->rank.fragmented && may_ask_to_join(agent, evaluator) &&
            joining_pays(agent, evaluator, closing, evaluation))
                return RATIONALE_JOINING;
        return closing->rank.rationale;
}

static bool any_life_is_guessed(const Agent *agent) {
        LIST_FOREACH(const Vm, vm, agent->vms)
                if (lifetime_is_guess(vm, agent->now_usec))
                        return true;
        return false;
}

Evaluation evaluate(Agent *agent, Evaluator *evaluator, Rationale before) {
        Evaluation evaluation = { .probability = 1,
                                  .time_usec = agent->now_usec,
                                  .opinion.fallback = learned_fallback(agent, &evaluator->learned) };

        if (list_length(agent->vms) == 0)
                evaluator->n_joinings = 0;

        if (!agent->host_up)
                evaluation.rationale = RATIONALE_NO_LIBVIRT;
        else if (agent->status.maintenance)
                evaluation.rationale = RATIONALE_MAINTENANCE;
        else if (list_length(agent->vms) == 0)
                evaluation.rationale = agent->n_bookings > 0 ? RATIONALE_RECEIVING : RATIONALE_EMPTY;
        else if (agent->settings->goal != GOAL_CONSOLIDATE)
                evaluation.rationale = RATIONALE_OTHER_GOAL;
        else {
                _cleanup_(closing_done) Closing closing = closing_rank(agent, evaluator->demand);

                evaluation.rank = closing.rank;
                evaluation.payoff.cost = forecast_host_survival(agent)->cost[0];
                evaluation.rationale =
                        evaluation.rank.surplus
                                ? rationale_when_surplus(agent, evaluator, &closing, before, &evaluation)
                                : rationale_when_needed(agent, evaluator, &closing, before, &evaluation);
                evaluation.guessed =
                        evaluation.rank.surplus && !evaluator->unread && any_life_is_guessed(agent);
        }

        return evaluation;
}

void evaluation_done(Evaluation *evaluation) {
        g_clear_pointer(&evaluation->targets, g_hash_table_unref);
        g_clear_pointer(&evaluation->shadow_targets, g_hash_table_unref);
}

void evaluation_forget_vm(Evaluation *evaluation, const Vm *vm) {
        if (evaluation->targets)
                g_hash_table_remove(evaluation->targets, vm);
        if (evaluation->shadow_targets)
                g_hash_table_remove(evaluation->shadow_targets, vm);
}

const char *evaluation_target_name(GHashTable *targets, const Vm *vm) {
        const Peer *peer = targets ? g_hash_table_lookup(targets, vm) : NULL;

        return peer ? peer->name : NULL;
}

bool evaluation_still_holds(const Agent *agent,
                            const Evaluator *evaluator,
                            const Evaluation *evaluation,
                            Error *why) {
        HostSurvival host_survival = { 0 };

        if (agent->settings->goal != GOAL_CONSOLIDATE)
                return error_set(why, false, "The goal has changed.");

        _cleanup_(closing_done) Closing closing = closing_rank(agent, evaluator->demand);
        if (!closing.rank.surplus)
                return error_set(why, false, "The fleet needs this host again.");

        LIST_FOREACH(const Vm, vm, agent->vms) {
                double survival[GRID_POINTS];

                /* What is on its way is as good as gone. */
                if (vm->move && vm->move->started_usec != 0)
                        continue;
                lifetime_curve(agent, vm, forecast_grid(agent), survival);
                host_survival_add(&host_survival, survival, forecast_cost_seconds(agent, vm));
        }

        Surroundings around = surroundings_of(agent, evaluator, &closing.rank);
        Payoff payoff = weigh(agent, host_survival, &around);
        /* The model may have chosen to move with less of a lead than the rule asks. */
        bool by_model = evaluation->by_model;
        double least = by_model ? fmin(payoff_lead(&evaluation->payoff), 0) : 0;
        if ((!by_model && payoff.benefit <= payoff.cost) ||
            payoff_lead(&payoff) < least - CONFIRM_SLACK * payoff.cost)
                return error_set(why, false, "Moving now no longer pays.");
        return true;
}
