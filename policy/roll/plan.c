/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Orders a roll's hosts into batches by trying their drains on a model of the fleet, and times them. */

#include "policy/roll/plan.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/roll/model.h"

/* This share of the time until a deadline is given to no drain, in case a host is slow to come back. */
#define RESERVE_SHARE 0.05
/* Even a VM that isn't expected to end may, so any host with VMs gets some notice. */
#define END_CHANCE_MIN 0.001
/* A declared end is awaited this much longer than predicted, since a drain moves its last VM before the
 * deadline, and a shutdown takes time. */
#define AWAIT_FACTOR 1.1
#define AWAIT_EXTRA_USEC (5 * USEC_PER_MINUTE)

/* A drain with less notice than this would start at once anyway. */
#define NOTICE_MIN_USEC USEC_PER_SEC

DEFINE_SCHEMA(roll_finding_schema,
              RollFinding,
              STRING_FIELD("VMId", RollFinding, vm_id),
              U64_FIELD("MoveUSec", RollFinding, move_usec),
              STRING_FIELD("Obstacle", RollFinding, obstacle),
              ENUM_FIELD("Refusal", RollFinding, refusal, refusal_names),
              BOOL_FIELD("PutAway", RollFinding, put_away));

DEFINE_SCHEMA(roll_move_schema,
              RollMove,
              STRING_FIELD("VMName", RollMove, vm_name),
              STRING_FIELD("Target", RollMove, target),
              STRING_FIELD("Detail", RollMove, detail));

DEFINE_SCHEMA(roll_blocker_schema,
              RollBlocker,
              STRING_FIELD("VMName", RollBlocker, vm_name),
              STRING_FIELD("Detail", RollBlocker, detail));

DEFINE_SCHEMA(roll_step_schema,
              RollStep,
              STRING_FIELD("Host", RollStep, host),
              U32_FIELD("Batch", RollStep, batch),
              U64_FIELD("StartUSec", RollStep, start_usec),
              U64_FIELD("NoticeUSec", RollStep, notice_usec),
              U64_FIELD("DurationUSec", RollStep, duration_usec),
              U32_FIELD("Migrations", RollStep, migrations),
              LIST_FIELD("Moves", RollStep, moves, roll_move_schema),
              LIST_FIELD("Blockers", RollStep, blockers, roll_blocker_schema));

DEFINE_SCHEMA(roll_plan_schema,
              RollPlan,
              LIST_FIELD("Steps", RollPlan, steps, roll_step_schema),
              U32_FIELD("Migrations", RollPlan, migrations),
              U64_FIELD("DurationUSec", RollPlan, duration_usec),
              U64_FIELD("RestartUSec", RollPlan, restart_usec),
              BOOL_FIELD("Blocked", RollPlan, blocked));

typedef struct Planner {
        const RollOptions *options;
        FleetModel *model;
        GHashTable *findings; /* by the VM's id */
        uint32_t spare_hosts; /* the most that any host asks for */
        RollStep *step;       /* that is being filled in */
} Planner;

/* --- One host's turn --- */

static const RollFinding *finding_of(const Planner *planner, const ModelVm *vm) {
        static const RollFinding none = { 0 };

        return g_hash_table_lookup(planner->findings, vm->vm.life.vm_id) ?: &none;
}

static usec_t move_usec_of(const Planner *planner, const ModelVm *vm) {
        return finding_of(planner, vm)->move_usec ?: vm->facts->move_usec;
}

/* A dry run knows the fleet as it is now. If that will have changed by the VM's turn, the model knows better
 * whether there will be room. */
static bool will_hold(const RollFinding *finding, bool fleet_changes) {
        return finding->obstacle && !(fleet_changes && refusal_is_transient(finding->refusal));
}

static RollStep *step_new(const char *host) {
        RollStep *step = record_new(&roll_step_schema);

        step->host = xstrdup(host);
        return step;
}

static void add_blocker(RollStep *step, const char *vm_name, const char *detail) {
        RollBlocker *blocker = record_new(&roll_blocker_schema);

        *blocker = (RollBlocker){ xstrdup(vm_name), xstrdup(detail) };
        list_append(&step->blockers, blocker);
}

static void add_move(RollStep *step, const ModelVm *vm, const char *target, const char *detail) {
        RollMove *move = record_new(&roll_move_schema);

        *move = (RollMove){ xstrdup(vm->facts->name), xstrdup(target), xstrdup(detail) };
        list_append(&step->moves, move);
}

static void note_staying(RollStep *step, const ModelVm *vm, bool put_away, const char *why) {
        if (put_away)
                add_move(step, vm, NULL, why);
        else
                add_blocker(step, vm->facts->name, why);
}

static usec_t usable_usec(const RollOptions *options) {
        return (usec_t) ((1 - RESERVE_SHARE) * (double) options->within_usec);
}

static void on_departure(const ModelVm *vm, const char *why, void *userdata) {
        const Planner *planner = userdata;
        RollStep *step = planner->step;

        if (why) {
                note_staying(step, vm, planner->options->fallback || vm->facts->has_fallback, why);
                return;
        }

        bool one_way = model_is_one_way(vm);

        add_move(step,
                 vm,
                 vm->host->facts->name,
                 one_way ? "It stays there: it is paused, and a QEMU before 10 can't move it twice." : NULL);
        step->migrations += planner->options->no_return || one_way ? 1 : 2;
        step->drain_usec = usec_add(step->drain_usec, move_usec_of(planner, vm));
        step->end_weight += fmin(fmax(vm->facts->end_chance, END_CHANCE_MIN), 1);

        usec_t awaited_usec =
                usec_add(usec_from_seconds(AWAIT_FACTOR * usec_to_seconds(vm->facts->remaining_usec)),
                         AWAIT_EXTRA_USEC);
        if (vm->facts->remaining_usec > 0 && awaited_usec <= usable_usec(planner->options))
                step->awaited_usec = MAX(step->awaited_usec, awaited_usec);
}

static bool is_own_host(const Planner *planner, const ModelHost *host) {
        return streq(host->facts->name, planner->options->own_host);
}

static RollStep *try_turn(Planner *planner, ModelHost *host) {
        RollStep *step = planner->step = step_new(host->turn->host);

        if (!isempty(host->facts->obstacle)) {
                add_blocker(step, NULL, host->facts->obstacle);
                return step;
        }
        if (!host->facts->remote_changes && !is_own_host(planner, host)) {
                add_blocker(step, NULL, "It has RemoteChanges=no. Leave it out, and roll it from itself.");
                return step;
        }
        /* The roll would end a maintenance whose purpose it doesn't know. */
        if (host->facts->maintenance) {
                add_blocker(step, NULL, "It is in maintenance already. Undrain it, or leave it out.");
                return step;
        }

        LIST_FOREACH(const ModelVm, vm, host->vms)
                if (vm->stranded)
                        add_blocker(step,
                                    vm->facts->name,
                                    "It is paused, an earlier turn brings it here, and a QEMU before 10 "
                                    "can't move it twice. Resume it, or leave one of the two hosts out.");
                else if (vm->stays)
                        note_staying(step,
                                     vm,
                                     finding_of(planner, vm)->put_away,
                                     finding_of(planner, vm)->obstacle);
        model_drain(planner->model, host, on_departure, planner);
        return step;
}

/* --- Batches --- */

static void set_stages(const GPtrArray *hosts, TurnStage stage) {
        LIST_FOREACH(ModelHost, host, hosts)
                host->turn->stage = stage;
}

static bool strands_a_vm_before_its_hosts_turn(const FleetModel *model) {
        LIST_FOREACH(const ModelVm, vm, model->vms)
                if (vm->host != vm->origin && model_is_one_way(vm) && vm->host->turn &&
                    vm->host->turn->stage == TURN_WAITING)
                        return true;
        return false;
}

/* Returns the steps of hosts that are drained together. The model keeps their moves until it is told. */
static GPtrArray *try_batch(Planner *planner, const GPtrArray *hosts, bool *ret_possible) {
        GPtrArray *steps = NULL;
        bool possible = true;

        set_stages(hosts, TURN_DRAINING);
        LIST_FOREACH(ModelHost, host, hosts) {
                RollStep *step = try_turn(planner, host);

                list_append(&steps, step);
                possible &= !step->blockers;
        }

        /* One host may always go, since that is what a spare is for. More must leave the spares whole, and
         * are no reason to stop a VM that could otherwise move. */
        if (hosts->len > 1) {
                LIST_FOREACH(const ModelHost, host, hosts)
                        LIST_FOREACH(const ModelVm, vm, host->vms)
                                possible &= vm->stays;
                possible = possible && !strands_a_vm_before_its_hosts_turn(planner->model) &&
                           model_has_spares(planner->model, hosts->pdata[0], planner->spare_hosts);
        }
        set_stages(hosts, TURN_WAITING);
        *ret_possible = possible;
        return steps;
}

static usec_t work_usec_of(const Planner *planner, const ModelHost *host) {
        usec_t usec = 0;

        LIST_FOREACH(const ModelVm, vm, host->vms)
                usec = usec_add(usec, move_usec_of(planner, vm));
        return usec;
}

static bool has_paused_vm(const ModelHost *host) {
        LIST_FOREACH(const ModelVm, vm, host->vms)
                if (vm->facts->paused_with_disks)
                        return true;
        return false;
}

static int compare_costs(const void *left, const void *right, void *planner) {
        const ModelHost *a = *(const ModelHost *const *) left, *b = *(const ModelHost *const *) right;

        if (is_own_host(planner, a) != is_own_host(planner, b))
                return is_own_host(planner, a) ? 1 : -1;
        /* Such a VM may be able to move only once, and then needs a host that is done. */
        if (has_paused_vm(a) != has_paused_vm(b))
                return has_paused_vm(a) ? 1 : -1;
        if (a->vms->len != b->vms->len)
                return a->vms->len < b->vms->len ? -1 : 1;

        usec_t a_usec = work_usec_of(planner, a), b_usec = work_usec_of(planner, b);
        return a_usec != b_usec ? (a_usec < b_usec ? -1 : 1) : strcmp(a->turn->host, b->turn->host);
}

/* Returns the cheapest of the waiting hosts that can go together; none if all are blocked. */
static GPtrArray *choose_batch(Planner *planner, GPtrArray *waiting) {
        GPtrArray *batch = g_ptr_array_new();

        g_ptr_array_sort_with_data(waiting, compare_costs, planner);
        LIST_FOREACH(ModelHost, host, waiting) {
                bool possible;

                if (batch->len >= MAX(planner->options->parallel, 1) ||
                    (waiting->len > 1 && is_own_host(planner, host)))
                        break;

                g_ptr_array_add(batch, host);
                GPtrArray *steps = try_batch(planner, batch, &possible);
                list_clear(&steps);
                model_revert(planner->model);
                if (!possible)
                        g_ptr_array_remove(batch, host);
        }
        return batch;
}

static void add_step(RollPlan *plan, RollStep *step, uint32_t batch) {
        step->batch = batch;
        plan->migrations += step->migrations;
        plan->blocked |= step->blockers != NULL;
        list_append(&plan->steps, record_ref(step));
}

static void order_hosts(Planner *planner, RollPlan *plan) {
        g_autoptr(GPtrArray) waiting = g_ptr_array_new();
        uint32_t number = 0;

        LIST_FOREACH(ModelHost, host, planner->model->hosts)
                if (host->turn && host->turn->stage == TURN_WAITING)
                        g_ptr_array_add(waiting, host);

        for (bool possible = true; waiting->len > 0;) {
                g_autoptr(GPtrArray) batch = possible ? choose_batch(planner, waiting) : g_ptr_array_new();

                if (batch->len == 0)
                        g_ptr_array_add(batch, waiting->pdata[0]);

                _cleanup_list_ GPtrArray *steps = try_batch(planner, batch, &possible);
                if (possible)
                        model_strand(planner->model);
                if (possible && planner->options->no_return)
                        model_commit(planner->model);
                model_revert(planner->model);
                set_stages(batch, possible ? TURN_DONE : TURN_WAITING);

                number++;
                LIST_FOREACH(RollStep, step, steps) {
                        add_step(plan, step, number);
                        g_ptr_array_remove(waiting, batch->pdata[step_index]);
                }
        }

        LIST_FOREACH(const RollTurn, turn, planner->model->roll->turns)
                if (turn->stage == TURN_WAITING && !model_host(planner->model, turn->host)) {
                        _cleanup_record_ RollStep *step = step_new(turn->host);

                        add_blocker(step, NULL, "Its agent doesn't answer.");
                        add_step(plan, step, ++number);
                }
}

/* --- Times --- */

static usec_t expected_restart_usec(const Roll *roll) {
        usec_t longest_usec = 0;

        LIST_FOREACH(const RollTurn, turn, roll->turns)
                longest_usec = MAX(longest_usec, turn->restart_usec);
        return longest_usec ?: ROLL_RESTART_GUESS_USEC;
}

/* A host takes no new VMs while it drains, so only then does time empty it. The time to spare is shared
 * among the batches by how many of their VMs are likely to end, but one whose declared ends lie further
 * ahead takes from those after it. The steps' starts must be those of a plan with no waits. */
static void share_spare_time(const RollPlan *plan, usec_t spare_usec, usec_t *ret_waits) {
        size_t n_batches = list_length(plan->steps) + 1;
        g_autofree double *weights = g_new0(double, n_batches);
        g_autofree usec_t *needed = g_new0(usec_t, n_batches);
        double all_weight = 0, weight = 0;
        usec_t waited_usec = 0;

        LIST_FOREACH(const RollStep, step, plan->steps) {
                usec_t needed_usec = usec_sub(step->awaited_usec, step->start_usec);

                weights[step->batch] += step->end_weight;
                all_weight += step->end_weight;
                if (needed_usec <= spare_usec)
                        needed[step->batch] = MAX(needed[step->batch], needed_usec);
        }
        for (size_t batch = 0; batch < n_batches && all_weight > 0; batch++) {
                weight += weights[batch];

                usec_t until_usec = MAX((usec_t) ((double) spare_usec * weight / all_weight), needed[batch]);
                ret_waits[batch] = usec_sub(until_usec, waited_usec);
                waited_usec += ret_waits[batch];
        }
}

/* `waits` has a time for each batch. */
static void schedule(RollPlan *plan, const RollOptions *options, const usec_t *waits) {
        usec_t start_usec = 0;
        uint32_t batch = 0;

        plan->duration_usec = 0;
        LIST_FOREACH(RollStep, step, plan->steps) {
                usec_t wait_usec = step->end_weight > 0 ? waits[step->batch] : 0;
                usec_t drained_usec = usec_add(wait_usec, step->drain_usec);

                if (step->batch != batch)
                        start_usec = plan->duration_usec;
                batch = step->batch;
                step->start_usec = start_usec;
                step->notice_usec = wait_usec >= NOTICE_MIN_USEC ? drained_usec : 0;
                step->duration_usec = usec_add(usec_add(drained_usec, plan->restart_usec),
                                               options->no_return ? 0 : step->drain_usec);
                plan->duration_usec = MAX(plan->duration_usec, usec_add(start_usec, step->duration_usec));
        }
}

RollPlan *roll_plan(const Roll *roll, const GPtrArray *hosts, const RollOptions *options) {
        _cleanup_(model_freep) FleetModel *model = model_new(roll, hosts);
        g_autoptr(GHashTable) findings = g_hash_table_new(g_str_hash, g_str_equal);
        Planner planner = { options, model, findings };
        RollPlan *plan = record_new(&roll_plan_schema);

        LIST_FOREACH(RollFinding, finding, options->findings)
                g_hash_table_insert(findings, (char *) strempty(finding->vm_id), finding);
        LIST_FOREACH(ModelVm, vm, model->vms)
                vm->stays =
                        will_hold(finding_of(&planner, vm), options->no_return || roll_count_open(roll) > 0);
        LIST_FOREACH(const RollHost, host, hosts)
                planner.spare_hosts = MAX(planner.spare_hosts, host->spare_hosts);

        if (!options->no_return)
                model_recall(model);
        order_hosts(&planner, plan);
        plan->restart_usec = expected_restart_usec(roll);

        g_autofree usec_t *waits = g_new0(usec_t, list_length(plan->steps) + 1);
        schedule(plan, options, waits);
        share_spare_time(plan, usec_sub(usable_usec(options), plan->duration_usec), waits);
        schedule(plan, options, waits);
        return plan;
}
