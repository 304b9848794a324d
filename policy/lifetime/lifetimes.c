/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Feeds the lifetime model with this host's VMs and its peers' observations, and predicts from it how
 * long each VM will live. */

#include "policy/lifetime/lifetimes.h"

#include "base/alloc.h"

/* The shares of its vCPUs below which a VM is idle and above which it is heavily used, and the weight of
 * each new reading in its smoothed load. */
#define IDLE_LOAD 0.05
#define HEAVY_LOAD 0.4
#define LOAD_WEIGHT 0.25
/* The time between two sendings of evidence grows by one pace for each so many peers, which bounds what
 * each of them receives. */
#define PEERS_PER_SHARE_PACE 4
/* The evidence of this many peers that are down is kept. */
#define ABSENT_PEERS_MAX 16

struct Lifetimes {
        LifetimeModel *model;
        Predictor predictor;
        GPtrArray *absent; /* Peer: down, with their evidence kept; the longest absent first */
        usec_t shared_usec;
        usec_t share_due_usec;
};

struct VmLifetime {
        WatchedVm watched;
        double load; /* its use of its vCPUs, smoothed */
};

Lifetimes *lifetimes_new(void) {
        Lifetimes *lifetimes = new0(Lifetimes, 1);

        lifetimes->model = lifetime_model_new();
        lifetimes->absent = g_ptr_array_new();
        return lifetimes;
}

void lifetimes_free(Agent *agent) {
        LIST_FOREACH(Vm, vm, agent->vms)
                free(TAKE_PTR(vm->lifetime));
        g_ptr_array_unref(agent->lifetimes->absent);
        lifetime_model_free(agent->lifetimes->model);
        free(TAKE_PTR(agent->lifetimes));
}

void lifetime_set_predictor(Agent *agent, const Predictor *predictor) {
        agent->lifetimes->predictor = *predictor;
        lifetime_model_use_one_curve(agent->lifetimes->model, predictor->one_curve);
}

const LifetimeModel *lifetimes_model(const Agent *agent) {
        return agent->lifetimes->model;
}

/* --- Predictions --- */

static bool ends_are_known(const Agent *agent) {
        return agent->lifetimes->predictor.end_of;
}

static double known_remaining_seconds(const Agent *agent, const char *vm_id, usec_t now_usec) {
        const Predictor *predictor = &agent->lifetimes->predictor;

        return usec_to_seconds(usec_sub(predictor->end_of(predictor->userdata, vm_id), now_usec));
}

static bool heeds(const Agent *agent, Declaration declared) {
        return declaration_is_made(declared) && !agent->lifetimes->predictor.one_curve;
}

static DeclaredHazard declared_hazard(const Vm *vm, const Hazard *ordinary) {
        return (DeclaredHazard){ life_declared(&vm->life), &vm->lifetime->watched.odds, ordinary };
}

static void predict_curve(const Agent *agent,
                          const Vm *vm,
                          const Hazard *hazard,
                          usec_t now_usec,
                          const double *ahead,
                          size_t count,
                          double *ret) {
        double age = life_age_seconds(&vm->life, now_usec);

        if (heeds(agent, vm->life.declared)) {
                DeclaredHazard declared = declared_hazard(vm, hazard);

                declared_curve(&declared, age, ahead, count, ret);
        } else
                hazard_curve(hazard, age, ahead, count, ret);
}

double lifetime_survival(const Agent *agent, const Vm *vm, usec_t now_usec, usec_t ahead_usec) {
        double ahead = usec_to_seconds(ahead_usec), survival;

        if (ends_are_known(agent))
                return known_remaining_seconds(agent, vm->life.vm_id, now_usec) > ahead;
        predict_curve(agent, vm, &vm->lifetime->watched.hazard, now_usec, &ahead, 1, &survival);
        return survival;
}

double lifetime_remaining_seconds(const Agent *agent, const Vm *vm, usec_t now_usec, double probability) {
        if (ends_are_known(agent))
                return known_remaining_seconds(agent, vm->life.vm_id, now_usec);

        double age = life_age_seconds(&vm->life, now_usec);
        if (!heeds(agent, vm->life.declared))
                return hazard_remaining(&vm->lifetime->watched.hazard, age, probability);

        DeclaredHazard declared = declared_hazard(vm, &vm->lifetime->watched.hazard);
        return declared_remaining(&declared, age, probability);
}

usec_t lifetime_remaining(const Agent *agent, const Vm *vm, usec_t now_usec, double probability) {
        return usec_from_seconds(lifetime_remaining_seconds(agent, vm, now_usec, probability));
}

double lifetime_of_new_vm_seconds(
        const Agent *agent, usec_t now_usec, Resources size, const char *group, Declaration declared) {
        DeclaredOdds odds;
        Hazard hazard;

        if (ends_are_known(agent))
                return known_remaining_seconds(agent, NULL, now_usec);

        lifetime_model_predict(agent->lifetimes->model, size, group, &hazard);
        if (!heeds(agent, declared))
                return hazard_remaining(&hazard, 0, 0.5);

        lifetime_model_predict_declared(agent->lifetimes->model, group, &odds);
        return declared_remaining(
                &(DeclaredHazard){ { 0, declaration_seconds(declared) }, &odds, &hazard }, 0, 0.5);
}

double lifetime_scale_seconds(const Agent *agent, const Vm *vm) {
        double age = life_age_seconds(&vm->life, agent->now_usec);

        if (!heeds(agent, vm->life.declared))
                return age;

        DeclaredHazard declared = declared_hazard(vm, &vm->lifetime->watched.hazard);
        return fmin(age, declared_next_turn(&declared, age));
}

static void curve_of(const Agent *agent,
                     const Vm *vm,
                     const Hazard *hazard,
                     const TimeGrid *grid,
                     double ret[static GRID_POINTS]) {
        if (!ends_are_known(agent)) {
                predict_curve(agent, vm, hazard, agent->now_usec, grid->at, GRID_POINTS, ret);
                return;
        }

        double remaining = known_remaining_seconds(agent, vm->life.vm_id, agent->now_usec);
        for (size_t i = 0; i < GRID_POINTS; i++)
                ret[i] = remaining >= grid->at[i];
}

void lifetime_curve(const Agent *agent, const Vm *vm, const TimeGrid *grid, double ret[static GRID_POINTS]) {
        curve_of(agent, vm, &vm->lifetime->watched.hazard, grid, ret);
}

void lifetime_draw_curve(const Agent *agent,
                         const Vm *vm,
                         const TimeGrid *grid,
                         uint64_t seed,
                         DrawCache *draws,
                         double ret[static GRID_POINTS]) {
        double age = life_age_seconds(&vm->life, agent->now_usec);
        Random of_group = { seed ^ text_hash(strempty(vm->life.group)) };
        Hazard hazard;

        hazard_draw(&vm->lifetime->watched.hazard,
                    age,
                    age + grid->at[GRID_POINTS - 1],
                    &of_group,
                    draws,
                    &hazard);
        curve_of(agent, vm, &hazard, grid, ret);
}

void lifetime_curve_of_any_vm(const Agent *agent, const TimeGrid *grid, double ret[static GRID_POINTS]) {
        hazard_curve(lifetime_model_common_hazard(agent->lifetimes->model), 0, grid->at, GRID_POINTS, ret);
}

PredictionBasis lifetime_basis(const Vm *vm, usec_t now_usec) {
        Cohort *const *cohorts = vm->lifetime->watched.cohorts;
        const Cohort *group = cohorts[COHORT_LEVEL_GROUP], *declared = cohorts[COHORT_LEVEL_DECLARED];
        double age = life_age_seconds(&vm->life, now_usec);

        return (PredictionBasis){ life_table_lives(cohorts[COHORT_LEVEL_ALL]->merged, age),
                                  group ? life_table_lives(group->merged, age) : 0,
                                  declared ? outcomes_tested(declared->merged, life_declared(&vm->life))
                                           : 0 };
}

/* With fewer lives than this, not even one is expected in the tenth at either end of a prediction. */
#define GUESS_BELOW_VMS 10

bool lifetime_is_guess(const Vm *vm, usec_t now_usec) {
        /* "permanent" names no time, so the prediction rests on how such VMs have fared. */
        if (vm->life.declared.end_usec == USEC_INFINITY)
                return round(lifetime_basis(vm, now_usec).declarations) < GUESS_BELOW_VMS;
        if (declaration_is_made(vm->life.declared) && vm->life.declared.end_usec > now_usec)
                return false;
        return round(lifetime_basis(vm, now_usec).vms) < GUESS_BELOW_VMS;
}

/* --- Learning --- */

void lifetimes_restore(Agent *agent, const Evidence *row) {
        lifetime_model_restore(agent->lifetimes->model, row);
}

static void note_usage(Agent *agent, Vm *vm) {
        VmLifetime *lifetime = vm->lifetime;
        double load = vm->usage.cpus / (double) MAX(vm->life.size.vcpus, 1);

        if (!figure_is_sane(load))
                return;

        lifetime->load +=
                (load - lifetime->load) * (lifetime->watched.use == CPU_USE_UNKNOWN ? 1 : LOAD_WEIGHT);
        CpuUse use = lifetime->load < HEAVY_LOAD ? CPU_USE_LIGHT : CPU_USE_HEAVY;
        lifetime_model_set_use(agent->lifetimes->model,
                               &lifetime->watched,
                               lifetime->load < IDLE_LOAD ? CPU_USE_IDLE : use,
                               agent->now_usec);
}

void lifetimes_on_notice(Agent *agent, const Notice *notice) {
        LifetimeModel *model = agent->lifetimes->model;
        Vm *vm = notice->vm;

        if (notice->kind == NOTICE_VM_ADDED) {
                vm->lifetime = new0(VmLifetime, 1);
                lifetime_model_watch(model, &vm->lifetime->watched, &vm->life, agent->now_usec);
        } else if (notice->kind == NOTICE_VM_REMOVED) {
                lifetime_model_unwatch(model, &vm->lifetime->watched);
                free(TAKE_PTR(vm->lifetime));
        } else if (notice->kind == NOTICE_VM_USAGE)
                note_usage(agent, vm);
        else if (notice->kind == NOTICE_VM_EXITED)
                lifetime_model_learn_exit(model, notice->life);
}

void lifetimes_update(Agent *agent) {
        Lifetimes *lifetimes = agent->lifetimes;

        lifetime_model_update(lifetimes->model, agent->now_usec);
        agent_schedule(agent,
                       &lifetimes->share_due_usec,
                       lifetimes->shared_usec,
                       1 + agent->summaries->len / PEERS_PER_SHARE_PACE);
}

void lifetimes_store(Agent *agent) {
        lifetime_model_store(agent->lifetimes->model, agent->now_usec, agent->actions);
}

/* --- Sharing --- */

void lifetimes_receive(Agent *agent, const Peer *peer, const EvidenceMessage *message) {
        if (lifetime_model_receive(agent->lifetimes->model, peer->index, message))
                agent_notify(agent, (Notice){ NOTICE_NEW_EVIDENCE });
}

void lifetimes_peer_changed(Agent *agent, Peer *peer, bool connected) {
        Lifetimes *lifetimes = agent->lifetimes;

        /* What a peer that is down has observed stays true. One that connects tells it all again. */
        if (connected) {
                g_ptr_array_remove(lifetimes->absent, peer);
                lifetime_model_forget_peer(lifetimes->model, peer->index);
        } else if (!peer->up && !g_ptr_array_find(lifetimes->absent, peer, NULL))
                g_ptr_array_add(lifetimes->absent, peer);

        if (lifetimes->absent->len > ABSENT_PEERS_MAX) {
                const Peer *longest = g_ptr_array_remove_index(lifetimes->absent, 0);

                lifetime_model_forget_peer(lifetimes->model, longest->index);
        }
}

void lifetimes_introduce(Agent *agent, const Peer *peer) {
        lifetime_model_introduce(agent->lifetimes->model, peer->name, agent->actions);
}

usec_t lifetimes_share(Agent *agent) {
        Lifetimes *lifetimes = agent->lifetimes;

        if (agent->now_usec >= lifetimes->share_due_usec) {
                lifetime_model_share(lifetimes->model, agent->now_usec, agent->actions);
                lifetimes->shared_usec = agent->now_usec;
                lifetimes->share_due_usec = USEC_INFINITY;
        }
        return lifetimes->share_due_usec;
}
