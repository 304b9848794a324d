/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Whether a closed host moves its VMs now, later or never, and how sure that is. */

#include <math.h>

#include "policy/move/mover.h"
#include "policy/reasons/consolidate/state.h"
#include "policy/reasons/reasons.h"
#include "policy/rules/rules.h"

/* Enough to place a probability within a tenth. */
#define DRAWS 32
/* The variance of demand is known about as well as this many samples would tell it. */
#define VARIANCE_SHAPE 4.0
/* Time for peers to hear that this host has closed, and to answer if they closed at the same moment. */
#define SETTLE_PACES 2
/* A dirty rate takes a second or two to measure. Without it the estimate has to do. */
#define MEASURE_WAIT_USEC (5 * USEC_PER_SEC)
/* Booked moves go ahead unless staying has come to lead by this share of their cost. */
#define CONFIRM_SLACK 0.25

/* What is the same in every draw. */
typedef struct Surroundings {
        Prospect prospect;
        double arrival_rate;
        double arrival_survival[GRID_POINTS];
} Surroundings;

static Surroundings surroundings_of(const Agent *agent, const Rank *rank) {
        const Planner *planner = agent->planner;
        Surroundings around = { demand_prospect(agent, rank->spare_hosts),
                                demand_closed_arrival_rate(agent) };

        if (around.arrival_rate > 0)
                hazard_curve(model_common_hazard(planner->model),
                             0,
                             planner->grid.at,
                             GRID_POINTS,
                             around.arrival_survival);
        return around;
}

static Worth weigh(const Planner *planner, Outlook outlook, const Surroundings *around) {
        double lasting[GRID_POINTS];

        if (around->arrival_rate > 0)
                outlook_add_arrivals(&outlook,
                                     &planner->grid,
                                     around->arrival_rate,
                                     around->arrival_survival,
                                     planner->cost_seconds);
        prospect_curve(&around->prospect, &planner->grid, lasting);
        return worth_of_moving(&outlook, lasting, &planner->grid);
}

/* The seeds are the same at every review, so asking often doesn't give a doubtful move more chances. */
static Worth draw_worth(const Agent *agent, Surroundings around, uint64_t seed, Draws *draws) {
        const Planner *planner = agent->planner;
        Random random = { seed };
        Outlook outlook = { 0 };

        around.prospect.variance *= random_gamma(&random, VARIANCE_SHAPE) / VARIANCE_SHAPE;
        LIST_FOREACH(const Vm, vm, agent->vms) {
                double age = life_age_seconds(&vm->life, agent->now_usec), survival[GRID_POINTS];
                Random of_kind = { seed ^ text_hash(strempty(vm->life.group)) };
                Hazard hazard;

                hazard_draw(&vm->forecast->subject.hazard,
                            age,
                            age + planner->grid.at[GRID_POINTS - 1],
                            &of_kind,
                            draws,
                            &hazard);
                forecast_curve(agent, vm, &hazard, survival);
                outlook_add(&outlook, survival, vm->forecast->cost_seconds);
        }
        return weigh(planner, outlook, &around);
}

static void draw(const Agent *agent, const Surroundings *around, Judgement *judgement) {
        Random random = { agent->planner->draw_seed };
        Draws draws = { 0 };

        judgement->probability = judgement->risk_seconds = 0;
        for (size_t i = 0; i < DRAWS; i++) {
                Worth worth = draw_worth(agent, *around, random_u64(&random), &draws);

                if (worth_lead(&worth) <= 0) {
                        judgement->probability += 1.0 / DRAWS;
                        judgement->risk_seconds -= worth_lead(&worth) / DRAWS;
                }
        }
        judgement->drawn = true;
}

void judge_draw(const Agent *agent, Judgement *judgement) {
        Surroundings around = surroundings_of(agent, &judgement->rank);

        draw(agent, &around, judgement);
}

const Vm *judge_blocked_vm(const Agent *agent) {
        LIST_FOREACH(const Vm, vm, agent->vms)
                if (vm->move || vm->forecast->refusal != REFUSAL_NONE)
                        return vm;
        return NULL;
}

const Vm *judge_resting_vm(const Agent *agent) {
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

static Rationale rationale_for_staying(const Planner *planner, const Worth *worth) {
        double busy_seconds = outlook_busy_seconds(&planner->outlook, &planner->grid);

        if (worth->staying > 0)
                return RATIONALE_LATER;
        return busy_seconds <= worth->cost ? RATIONALE_ENDING : RATIONALE_NOT_LASTING;
}

static void ask_model(Agent *agent, Judgement *judgement) {
        const Settings *settings = agent->settings;

        judgement->opinion = counsel_on_emptying(agent, judgement);
        /* Threshold=0% is how an operator asks for closing alone. */
        judgement->by_model = judgement->opinion.given && settings->policy == DECISION_POLICY_LEARNED &&
                              settings->threshold > 0;

        if (settings->policy == DECISION_POLICY_SHADOW && judgement->opinion.move &&
            closing_assign_learned_targets(agent))
                LIST_FOREACH(const Vm, vm, agent->vms)
                        vm->forecast->shadow_target = vm->forecast->target;
}

static bool is_sure(const Agent *agent, const Surroundings *around, Judgement *judgement) {
        draw(agent, around, judgement);
        return judgement->worth.benefit > judgement->worth.cost + judgement->risk_seconds &&
               judgement->probability < agent->settings->threshold;
}

/* The cheap questions come first. */
static Rationale rationale_when_closed(Agent *agent, Judgement *judgement) {
        const Planner *planner = agent->planner;
        Surroundings around = surroundings_of(agent, &judgement->rank);
        const Worth *worth = &judgement->worth;

        judgement->worth = weigh(planner, planner->outlook, &around);
        if (judge_blocked_vm(agent))
                return RATIONALE_BLOCKED;

        ask_model(agent, judgement);
        if (judgement->by_model ? !judgement->opinion.move : worth_lead(worth) <= 0)
                return worth_lead(worth) > 0 ? RATIONALE_HELD_BACK : rationale_for_staying(planner, worth);
        if (judge_resting_vm(agent))
                return RATIONALE_RESTING;
        if (rules_next_start(agent, NULL) > agent->now_usec)
                return RATIONALE_RATIONED;
        if (!planner->surplus || agent->now_usec < planner->surplus_usec + SETTLE_PACES * planner->pace_usec)
                return RATIONALE_SETTLING;
        if (agent->now_usec < planner->retry_usec)
                return RATIONALE_RETRYING;
        if (!closing_assign_targets(agent))
                return RATIONALE_NO_TARGET;
        if (!judgement->by_model && !is_sure(agent, &around, judgement))
                return RATIONALE_UNSURE;
        /* Advice that has been given stands while the rates are measured anew. */
        if (!measure_all(agent) && planner->judgement.rationale != RATIONALE_PAYS)
                return RATIONALE_MEASURING;
        /* The rule's targets stand if the model's leave a VM without one. */
        if (judgement->by_model && !closing_assign_learned_targets(agent))
                (void) closing_assign_targets(agent);
        return RATIONALE_PAYS;
}

Judgement judge(Agent *agent) {
        const Planner *planner = agent->planner;
        Judgement judgement = { .probability = 1, .time_usec = agent->now_usec };

        if (planner->n_ended < planner->n_planned) {
                judgement = planner->judgement;
                judgement.rationale = RATIONALE_MOVING;
                judgement.time_usec = agent->now_usec;
                return judgement;
        }

        LIST_FOREACH(const Vm, vm, agent->vms)
                vm->forecast->shadow_target = NULL;
        judgement.opinion.fallback = account_fallback(agent);

        if (!agent->host_up)
                judgement.rationale = RATIONALE_NO_LIBVIRT;
        else if (drain_in_maintenance(agent))
                judgement.rationale = RATIONALE_MAINTENANCE;
        else if (list_length(agent->vms) == 0)
                judgement.rationale = agent->n_bookings > 0 ? RATIONALE_RECEIVING : RATIONALE_EMPTY;
        else if (agent->settings->goal != GOAL_CONSOLIDATE)
                judgement.rationale = RATIONALE_OTHER_GOAL;
        else {
                judgement.rank = closing_rank(agent);
                judgement.worth.cost = planner->outlook.cost[0];
                judgement.rationale = judgement.rank.surplus ? rationale_when_closed(agent, &judgement)
                                                             : judgement.rank.rationale;
        }
        if (judgement.rationale != RATIONALE_PAYS)
                closing_clear_targets(agent);
        return judgement;
}

bool judge_confirm(Agent *agent, Error *why) {
        const Planner *planner = agent->planner;
        Outlook outlook = { 0 };

        if (agent->settings->goal != GOAL_CONSOLIDATE)
                return error_set(why, false, "The goal has changed.");

        Rank rank = closing_rank(agent);
        if (!rank.surplus)
                return error_set(why, false, "The fleet needs this host again.");

        LIST_FOREACH(const Vm, vm, agent->vms) {
                double survival[GRID_POINTS];

                /* What is on its way is as good as gone. */
                if (vm->move && vm->move->started_usec != 0)
                        continue;
                forecast_curve(agent, vm, &vm->forecast->subject.hazard, survival);
                outlook_add(&outlook, survival, forecast_cost_seconds(agent, vm));
        }

        Surroundings around = surroundings_of(agent, &rank);
        Worth worth = weigh(planner, outlook, &around);
        /* The model may have chosen to move with less of a lead than the rule asks. */
        bool by_model = planner->judgement.by_model;
        double least = by_model ? fmin(worth_lead(&planner->judgement.worth), 0) : 0;
        if ((!by_model && worth.benefit <= worth.cost) ||
            worth_lead(&worth) < least - CONFIRM_SLACK * worth.cost)
                return error_set(why, false, "Moving now no longer pays.");
        return true;
}
