/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* When the planner's parts run. Events only make a job due, and each job has a least interval, so the work
 * stays bounded however fast VMs and peers change. plan/state.h lists the parts. */

#include <math.h>

#include "base/alloc.h"
#include "policy/lifetime/scorecard.h"
#include "policy/move/mover.h"
#include "policy/power/power.h"
#include "policy/reasons/consolidate/state.h"
#include "policy/reasons/reasons.h"

/* A delay of one pace wastes a small part of what a move costs. */
#define PACES_PER_COST 32
#define PACE_MIN_USEC (250 * USEC_PER_MSEC)
#define PACE_MAX_USEC (30 * USEC_PER_SEC)
/* VMs come and go in batches. A job waits this part of a pace, so as to see the whole batch. */
#define BATCH_PARTS 16
/* Evidence is sent one pace less often for each so many peers, which bounds what each of them receives. */
#define PEERS_PER_SHARE_PACE 4
#define EVIDENCE_PACES 8
#define LEISURE_PER_HOST 2.0
#define LEISURE_MAX 16
#define MEMO_PACES 1024

/* A week at the default cost. */
#define HORIZON_COSTS 672
#define HORIZON_MAX_USEC (90 * USEC_PER_DAY)
/* The shortest wait that is weighed against moving now. */
#define FIRST_STEP_COSTS 0.125

/* Shares of a VM's vCPUs, and the weight of each new reading. */
#define IDLE_LOAD 0.05
#define HEAVY_LOAD 0.4
#define LOAD_WEIGHT 0.25

static void apply_settings(Agent *agent) {
        Planner *planner = agent->planner;
        const Settings *settings = agent->settings;
        double cost = usec_to_seconds(settings->migration_cost_usec);
        double horizon = settings->horizon_usec > 0
                                 ? usec_to_seconds(settings->horizon_usec)
                                 : fmin(HORIZON_COSTS * cost, usec_to_seconds(HORIZON_MAX_USEC));

        planner->cost_seconds = cost;
        planner->pace_usec =
                CLAMP(settings->migration_cost_usec / PACES_PER_COST, PACE_MIN_USEC, PACE_MAX_USEC);
        grid_init(&planner->grid, fmin(FIRST_STEP_COSTS * cost, horizon / GRID_POINTS), horizon);
}

Planner *planner_new(Agent *agent) {
        Planner *planner = agent->planner = new0(Planner, 1);

        planner->model = model_new();
        planner->absent = g_ptr_array_new();
        planner->seats = g_array_new(false, false, sizeof(Seat));
        planner->draw_seed = random_u64(&agent->random);
        planner->cause.trigger = TRIGGER_START;
        apply_settings(agent);
        return planner;
}

void planner_free(Agent *agent) {
        Planner *planner = TAKE_PTR(agent->planner);

        LIST_FOREACH(Vm, vm, agent->vms)
                free(TAKE_PTR(vm->forecast));
        LIST_FOREACH(Peer, peer, agent->peers)
                free(TAKE_PTR(peer->view));
        MEMBER_FOREACH(member, planner)
        record_unref(member->summary);
        g_free(planner->members);
        g_ptr_array_unref(planner->absent);
        model_free(planner->model);
        g_array_unref(planner->seats);
        features_freep(&planner->learned.features);
        record_unref(planner->summary);
        record_unref(planner->stored);
        record_unref(planner->latest);
        record_unref(planner->setback);
        free(planner->cause.detail);
        free(planner->deferred.detail);
        free(planner);
}

usec_t planner_pace_usec(const Agent *agent) {
        return agent->planner->pace_usec;
}

void lifetime_set_predictor(Agent *agent, const Predictor *predictor) {
        agent->planner->predictor = *predictor;
        model_use_one_curve(agent->planner->model, predictor->one_curve);
}

void learned_set_training_hook(Agent *agent, const TrainingHook *training_hook) {
        agent->planner->learned.training_hook = *training_hook;
}

void planner_restore(Agent *agent, Table table, _unused_ const char *key, const void *record) {
        Planner *planner = agent->planner;
        const ConsolidationRecord *memo = record;

        if (table == TABLE_EVIDENCE)
                model_restore(planner->model, record);
        else if (table == TABLE_PLANNER) {
                if (figure_is_sane(memo->demand_squares) && figure_is_sane(memo->demand_seconds) &&
                    crowding_is_sane(memo->crowding) && strays_are_sane(memo->closed_strays) &&
                    strays_are_sane(memo->empty_strays) &&
                    figure_is_sane(fabs(memo->account.balance_seconds)))
                        planner->memo = *memo;
                planner->memo.decision_id = memo->decision_id;
        }
}

/* Makes a job due soon, but not within `paces` of its last run. */
static void want(const Agent *agent, usec_t *due_usec, usec_t last_usec, unsigned paces) {
        usec_t pace_usec = agent->planner->pace_usec;

        *due_usec = MIN(*due_usec,
                        MAX(agent->now_usec + pace_usec / BATCH_PARTS, last_usec + paces * pace_usec));
}

/* What happened here outranks what happened elsewhere, and otherwise the first cause stands. */
static void note_cause(Planner *planner, Trigger trigger, const char *detail) {
        static const int ranks[] = {
                [TRIGGER_TIME] = 0,          [TRIGGER_PREDICTION] = 1, [TRIGGER_FLEET] = 2,
                [TRIGGER_VM_CHANGED] = 3,    [TRIGGER_VM_CAME] = 4,    [TRIGGER_VM_WENT] = 4,
                [TRIGGER_MOVE_STARTING] = 5, [TRIGGER_MOVE_ENDED] = 5, [TRIGGER_SETTINGS] = 6,
                [TRIGGER_START] = 7,
        };

        if (ranks[trigger] <= ranks[planner->cause.trigger])
                return;
        planner->cause.trigger = trigger;
        set_string(&planner->cause.detail, detail);
}

/* A host that is far from closing, or whose advice waits for the operator, can take its time over news from
 * elsewhere. */
static unsigned leisure(const Planner *planner) {
        if (planner->judgement.rationale == RATIONALE_PAYS && planner->n_ended == planner->n_planned)
                return LEISURE_MAX;
        if (rationale_is_surplus(planner->judgement.rationale))
                return 1;
        return (unsigned) CLAMP(planner->judgement.rank.distance * LEISURE_PER_HOST, 1, LEISURE_MAX);
}

static void want_review(Agent *agent, Trigger trigger, const char *detail) {
        Planner *planner = agent->planner;

        note_cause(planner, trigger, detail);
        want(agent,
             &planner->review_due_usec,
             planner->judgement.time_usec,
             trigger == TRIGGER_FLEET ? leisure(planner) : 1);
}

void planner_changed(Agent *agent, Trigger trigger, const char *detail) {
        Planner *planner = agent->planner;

        if (trigger == TRIGGER_SETTINGS) {
                apply_settings(agent);
                planner->forecast_due_usec = planner->review_due_usec = planner->summary_due_usec = 0;
        }
        planner->stale = true;
        want_review(agent, trigger, detail);
}

void planner_vm_added(Agent *agent, Vm *vm) {
        Planner *planner = agent->planner;
        VmForecast *forecast = vm->forecast = new0(VmForecast, 1);

        model_watch(planner->model, &forecast->subject, &vm->life, agent->now_usec);
        forecast->refusal = REFUSAL_NONE;
        forecast->cost_seconds = planner->cost_seconds;
        forecast->median_seconds = forecast_remaining(agent, vm, agent->now_usec, 0.5);
        forecast->noticed_seconds = forecast->decided_seconds = forecast->median_seconds;

        planner->was_busy = true;
        placement_vm_added(agent, vm);
        demand_arrival(agent, vm);
        demand_change(agent, (Resources){ 0 }, vm->life.size);
        planner_changed(agent, TRIGGER_VM_CAME, vm->life.name);
}

void planner_vm_removed(Agent *agent, Vm *vm) {
        model_unwatch(agent->planner->model, &vm->forecast->subject);
        free(TAKE_PTR(vm->forecast));
        demand_change(agent, vm->life.size, (Resources){ 0 });
        planner_changed(agent, TRIGGER_VM_WENT, vm->life.name);
}

void planner_learn_exit(Agent *agent, const Life *life) {
        model_learn_exit(agent->planner->model, life);
        scorecard_exit(agent, life);
        planner_changed(agent, TRIGGER_PREDICTION, life->name);
}

void planner_vm_usage(Agent *agent, Vm *vm) {
        VmForecast *forecast = vm->forecast;
        double load = vm->usage.cpus / (double) MAX(vm->life.size.vcpus, 1);

        if (!figure_is_sane(load))
                return;

        forecast->load += (load - forecast->load) * (forecast->subject.use == USE_UNKNOWN ? 1 : LOAD_WEIGHT);
        Use use = forecast->load < HEAVY_LOAD ? USE_LIGHT : USE_HEAVY;
        model_set_use(agent->planner->model,
                      &forecast->subject,
                      forecast->load < IDLE_LOAD ? USE_IDLE : use,
                      agent->now_usec);
}

void planner_peer_changed(Agent *agent, Peer *peer, bool connected) {
        view_peer_changed(agent, peer, connected);
        planner_changed(agent, TRIGGER_FLEET, peer->name);
}

void planner_message(Agent *agent, Peer *peer, const void *message) {
        Planner *planner = agent->planner;
        bool busy = list_length(agent->vms) > 0;

        if (record_schema(message) == &summary_schema) {
                if (view_receive(agent, peer, message) && busy)
                        want_review(agent, TRIGGER_FLEET, peer->name);
        } else if (record_schema(message) == &evidence_message_schema) {
                if (model_receive(planner->model, view_of(agent, peer)->index, message))
                        want(agent,
                             &planner->forecast_due_usec,
                             planner->forecast_usec,
                             MAX(EVIDENCE_PACES, leisure(planner)));
        }
}

bool planner_is_surplus(const Agent *agent) {
        return agent->planner->surplus;
}

bool planner_confirm(Agent *agent, _unused_ const Move *move, Error *why) {
        return judge_confirm(agent, why);
}

void planner_move_ended(Agent *agent, const Move *move) {
        review_move_ended(agent, move);
        planner_changed(agent, TRIGGER_MOVE_ENDED, move->vm_name);
}

static HostState state_of(const Agent *agent) {
        if (!agent->host_up || power_is_leaving(agent))
                return HOST_UNKNOWN;
        if (drain_in_maintenance(agent))
                return HOST_MAINTENANCE;
        if (list_length(agent->vms) == 0 && agent->n_bookings == 0)
                return HOST_EMPTY;
        return agent->n_bookings == 0 && rationale_is_closed(agent->planner->judgement.rationale)
                       ? HOST_CLOSED
                       : HOST_OPEN;
}

static void run_forecast(Agent *agent) {
        Planner *planner = agent->planner;
        const Vm *shifted = forecast_all(agent);

        if (shifted)
                note_cause(planner, TRIGGER_PREDICTION, shifted->life.name);
        placement_update_class(agent);
        planner->stale = false;
        planner->forecast_due_usec =
                MAX(forecast_next_usec(agent), agent->now_usec + leisure(planner) * planner->pace_usec);
        want(agent,
             &planner->share_due_usec,
             planner->share_usec,
             1 + (unsigned) planner->n_members / PEERS_PER_SHARE_PACE);
}

static void run_review(Agent *agent) {
        Planner *planner = agent->planner;

        demand_update(agent);
        review(agent);

        /* These grounds pass with time alone, and so may the model's wish to wait. */
        Rationale rationale = planner->judgement.rationale;
        planner->review_due_usec = USEC_INFINITY;
        if (rationale == RATIONALE_SETTLING || rationale == RATIONALE_MEASURING ||
            rationale == RATIONALE_RETRYING || rationale == RATIONALE_JUST_NEEDED ||
            rationale == RATIONALE_RATIONED || planner->suspected)
                want_review(agent, TRIGGER_TIME, NULL);
        else if (planner->judgement.by_model && rationale_verdict(rationale) != VERDICT_MOVE)
                planner->review_due_usec = agent->now_usec + LEISURE_MAX * planner->pace_usec;

        bool surplus = state_of(agent) == HOST_CLOSED && rationale_is_surplus(rationale);
        if (surplus != planner->surplus) {
                planner->surplus = surplus;
                planner->surplus_usec = agent->now_usec;
                planner->summary_due_usec = 0;
        }
        if (state_of(agent) != planner->state) {
                if (planner->state == HOST_CLOSED && state_of(agent) == HOST_OPEN)
                        planner->opened_usec = agent->now_usec;
                planner->state = state_of(agent);
                planner->state_usec = agent->now_usec;
                planner->summary_due_usec = 0;
        }
        planner->summary_due_usec =
                MIN(planner->summary_due_usec, planner->summary_usec + planner->pace_usec);
        if (agent->now_usec >= planner->memo_usec + MEMO_PACES * planner->pace_usec)
                review_store_memo(agent);
}

usec_t planner_run(Agent *agent) {
        Planner *planner = agent->planner;
        usec_t now_usec = agent->now_usec;

        /* Until libvirt has answered once, the VMs aren't all known, and a stored row would leave some out.
         */
        planner->started |= agent->host_up;
        if (!planner->started)
                return USEC_INFINITY;

        if (planner->strangers)
                view_introduce(agent);
        model_store(planner->model, now_usec, agent->actions);

        bool review_due = now_usec >= planner->review_due_usec || state_of(agent) != planner->state;
        if (now_usec >= planner->forecast_due_usec || (review_due && planner->stale)) {
                run_forecast(agent);
                review_due = true;
        }
        if (review_due)
                run_review(agent);
        if (now_usec >= planner->summary_due_usec) {
                view_publish(agent);
                planner->summary_due_usec = USEC_INFINITY;
        }
        if (now_usec >= planner->share_due_usec) {
                model_share(planner->model, now_usec, agent->actions);
                planner->share_usec = now_usec;
                planner->share_due_usec = USEC_INFINITY;
        }

        return MIN(MIN(planner->forecast_due_usec, planner->review_due_usec),
                   MIN(planner->summary_due_usec, planner->share_due_usec));
}
