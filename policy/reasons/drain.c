/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Begins and ends drains, keeps the record of what has happened in one, and recalls its VMs. */

#include "policy/reasons/drain.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/words.h"
#include "policy/fleet/forecast.h"
#include "policy/host/backoff.h"
#include "policy/move/mover.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/drain-follow.h"
#include "policy/reasons/drain-plan.h"
#include "policy/reasons/ops.h"
#include "policy/reasons/put-away.h"
#include "policy/records/homes.h"
#include "policy/rules/limits.h"

#define RECALL_USEC USEC_PER_HOUR
/* The record of what has happened stays bounded on a host where VMs keep being started. */
#define STEPS_MAX 4096

const Drain *drain_stored(const Agent *agent) {
        return drainer_of(agent)->drain;
}

static void set_drain(Agent *agent, const Drain *drain) {
        record_assign(&drainer_of(agent)->drain, drain);
        agent->status.maintenance = drain->maintenance;
        agent->status.draining = drain->state == DRAIN_RUNNING || drain->state == DRAIN_BLOCKED;
        agent->status.draining_dormant =
                agent->status.draining && drain->dormant_too && !drainer_of(agent)->halted;
        agent->status.recall_until_usec = drain->recall_usec;
}

static void set_halted(Agent *agent, bool halted) {
        drainer_of(agent)->halted = halted;
        drainer_of(agent)->limit_usec = 0;
        set_drain(agent, drain_stored(agent));
}

/* Takes over the reference. */
static void store(Agent *agent, Drain *drain) {
        const Drain *old = drain_stored(agent);
        bool turned =
                drain->id != old->id || drain->state != old->state || drain->maintenance != old->maintenance;

        set_drain(agent, drain);
        actions_store(agent->actions, TABLE_DRAIN, "drain", drain, false, 0);
        actions_announce(agent->actions, TOPIC_DRAIN, NULL, turned ? drain : NULL);
        record_unref(drain);
}

static void enter(Agent *agent, DrainState state) {
        if (drain_stored(agent)->state == state)
                return;

        Drain *drain = record_copy(drain_stored(agent));
        drain->state = state;
        drain->done_usec = state == DRAIN_DONE ? agent->now_usec : 0;
        store(agent, drain);
}

/* Adds something that has happened to the stored drain. */
static void note_step(Agent *agent, const DrainStep *past) {
        Drain *drain = record_copy(drain_stored(agent));
        DrainStep *step = record_new(&drain_step_schema);

        *step = (DrainStep){
                xstrdup(past->vm_id),           xstrdup(past->vm_name), past->fate,
                xstrdup(past->target),          agent->now_usec,        .refusal = past->refusal,
                .detail = xstrdup(past->detail)
        };
        list_append(&drain->steps, step);
        if (drain->steps->len > STEPS_MAX)
                g_ptr_array_remove_index(drain->steps, 0);
        store(agent, drain);
}

/* --- The operator --- */

/* Returns a new record that holds only the drain's future. */
static Drain *plan_ahead(const Agent *agent, const Drain *drain) {
        Drain *plan = record_copy(drain);

        drain_plan(agent,
                   agent->now_usec,
                   plan,
                   drain->id == drain_stored(agent)->id,
                   drain_watch_findings(drainer_of(agent)->watch));
        if (list_length(drain->steps) > 0)
                g_ptr_array_remove_range(plan->steps, 0, drain->steps->len);
        return plan;
}

static char *explain(const Agent *agent, const Drain *drain) {
        if (drainer_of(agent)->limit_usec > 0)
                return xasprintf("This host is shutting down, and is drained first, for up to %s.",
                                 FORMAT_DURATION(drainer_of(agent)->limit_usec - agent->now_usec));
        if (drain->deadline_usec > 0)
                return xasprintf("The operator drains this host within %s.",
                                 FORMAT_DURATION(drain->deadline_usec - agent->now_usec));
        return xstrdup("The operator drains this host now.");
}

static char *summarize(const Agent *agent, const Drain *drain) {
        if (drainer_of(agent)->limit_usec > 0)
                return xasprintf("%s is shutting down, so larsd drains it first.", agent->name);
        if (drain->deadline_usec > 0)
                return xasprintf("An operator has asked for %s to be drained within %s.",
                                 agent->name,
                                 FORMAT_ROUGHLY(drain->deadline_usec - agent->now_usec));
        return xasprintf("An operator has asked for %s to be drained now.", agent->name);
}

/* The forecast has no real cost for a VM that only a drain may move, as during a roll. */
static double move_cost_seconds(const Agent *agent, const Vm *vm) {
        return vm->forecast->refusal == REFUSAL_NONE ? forecast_cost_seconds(agent, vm)
                                                     : agent_migration_cost_seconds(agent);
}

/* Returns the decision's id. */
static uint64_t record_decision(Agent *agent, const Drain *drain) {
        _cleanup_record_ Drain *plan = plan_ahead(agent, drain);
        _cleanup_free_ char *explanation = explain(agent, drain), *summary = summarize(agent, drain);
        DecisionDraft draft = { REASON_DRAIN,          TRIGGER_SETTINGS,           .verdict = VERDICT_MOVE,
                                .outcome = "draining", .explanation = explanation, .summary = summary };
        _cleanup_record_ Decision *decision = decision_new(agent, &draft);

        LIST_FOREACH(const DrainStep, step, plan->steps) {
                const Vm *vm = agent_vm(agent, step->vm_id);
                double cost_seconds = vm && step->target ? move_cost_seconds(agent, vm) : 0;

                decision_add_choice(
                        decision, step->vm_id, step->vm_name, step->target, cost_seconds, step->detail);
                decision->cost_seconds += cost_seconds;
        }

        decision_record(agent, decision);
        return decision->id;
}

Drain *drain_draft(usec_t now_usec, const RequestOptions *options) {
        Drain *drain = record_new(&drain_schema);

        drain->dormant_too = options->dormant_too;
        drain->fallback = options->fallback;
        drain->started_usec = now_usec;
        drain->deadline_usec = options->for_usec > 0 ? usec_add(now_usec, options->for_usec) : 0;
        return drain;
}

Drain *drain_preview(const Agent *agent, usec_t now_usec, const RequestOptions *options) {
        Drain *drain = drain_draft(now_usec, options);

        drain_plan(agent, now_usec, drain, false, NULL);
        return drain;
}

Drain *drain_describe(const Agent *agent, usec_t now_usec) {
        Drain *drain = record_copy(drain_stored(agent));
        usec_t done_usec = drain->done_usec;

        for (size_t i = list_length(drain->steps); drain->maintenance && i-- > 0;)
                if (((const DrainStep *) drain->steps->pdata[i])->only_recalled)
                        g_ptr_array_remove_index(drain->steps, (guint) i);
        if (drain->maintenance)
                drain_plan(agent,
                           now_usec,
                           drain,
                           drain->id == drain_stored(agent)->id,
                           drain_watch_findings(drainer_of(agent)->watch));
        if (!agent->status.draining)
                drain->done_usec = done_usec;
        return drain;
}

static void forget_failure(Agent *agent, AnnotationsEntry *entry) {
        if (!annotations_put_away(entry->annotations))
                set_string(&entry->error, NULL);
        if (entry->annotations->cancelled_usec == 0)
                return;

        VmAnnotations *annotations = annotations_edit(agent, entry->annotations->vm_id);
        annotations->cancelled_usec = 0;
        annotations_put(agent, annotations);
}

/* Whether the drain has moved this VM, and it isn't here to stay yet. */
static bool is_away(const Agent *agent, const DrainStep *step) {
        const Vm *vm = agent_vm(agent, step->vm_id);

        return step->fate == FATE_MOVED &&
               (!vm || (vm->move && !vm->move->incoming && vm->move->reason == REASON_RETURN));
}

/* What a new drain takes over from the last: all of it during maintenance, and during a recall the VMs that
 * are yet to come back. */
static GPtrArray *inherited_steps(const Agent *agent) {
        const Drain *last = drain_stored(agent);
        GPtrArray *steps = NULL;

        LIST_FOREACH(const DrainStep, step, last->steps)
                if (last->maintenance || (last->recall_usec > 0 && is_away(agent, step))) {
                        DrainStep *copy = record_copy(step);

                        copy->only_recalled |= !last->maintenance;
                        list_append(&steps, copy);
                }
        return steps;
}

/* `limit_usec` is as in Drainer. */
static int begin(Agent *agent, const RequestOptions *options, usec_t limit_usec, Answer *answer) {
        const Drain *last = drain_stored(agent);
        bool for_shutdown = limit_usec > 0 && (!last->maintenance || last->for_shutdown);

        if (agent->store_error) {
                (void) limits_check_host(agent, &answer->error);
                return -EPERM;
        }
        set_halted(agent, false);
        drainer_of(agent)->limit_usec = limit_usec;

        /* The operator may have mended what was refused before. */
        LIST_FOREACH(Vm, vm, agent->vms)
                backoff_forget(vm, NULL);
        LIST_FOREACH(AnnotationsEntry, entry, agent->annotations)
                forget_failure(agent, entry);
        drain_watch_free(drainer_of(agent)->watch);
        drainer_of(agent)->watch = drain_watch_new();
        for (Reason reason = 0; reason < REASON_COUNT; reason++)
                if (reason_info(reason)->automatic)
                        mover_cancel(agent, reason, "The host is being drained.");

        Drain *drain = record_new(&drain_schema);
        *drain = (Drain){
                .state = DRAIN_RUNNING,
                .maintenance = true,
                .for_shutdown = for_shutdown,
                .dormant_too = options->dormant_too,
                .fallback = options->fallback,
                .started_usec = agent->now_usec,
                .deadline_usec = options->for_usec > 0 ? usec_add(agent->now_usec, options->for_usec) : 0,
                .steps = inherited_steps(agent),
        };
        drain->id = record_decision(agent, drain);
        answer->job_id = drain->id;
        store(agent, drain);

        drainer_of(agent)->stuck_usec = 0;
        agent_wake_reasons(agent);
        agent_request_review(agent, TRIGGER_SETTINGS, NULL);
        return 0;
}

int drain_begin(Agent *agent, const RequestOptions *options, Answer *answer) {
        return begin(agent, options, 0, answer);
}

int drain_begin_for_shutdown(Agent *agent, const RequestOptions *options, Answer *answer) {
        const Drain *last = drain_stored(agent);
        RequestOptions now = { .fallback = options->fallback };

        answer->job_id = last->id;
        if (agent->status.sleeping ||
            (last->maintenance && last->state == DRAIN_DONE && agent->vms->len == 0))
                return 0;

        /* The operator's drain keeps its options, but for a deadline that the shutdown has overtaken. */
        if (last->maintenance && !last->for_shutdown) {
                now.dormant_too = last->dormant_too;
                if (last->fallback != DRAIN_FALLBACK_NONE)
                        now.fallback = last->fallback;
        }
        return begin(agent, &now, usec_add(agent->now_usec, options->for_usec), answer);
}

static bool is_own_move(const Move *move) {
        return move->reason == REASON_DRAIN && !move->incoming && !move_is_trial(move) &&
               move->state != MOVE_DONE;
}

int drain_end(Agent *agent, const RequestOptions *options, Answer *answer) {
        Drain *drain = record_copy(drain_stored(agent));

        if (agent->status.draining) {
                drain->state = DRAIN_CANCELLED;
                drain->done_usec = agent->now_usec;
        }
        drain->maintenance = drain->for_shutdown = false;
        drain->recall_usec = options->recall ? agent->now_usec + RECALL_USEC : 0;
        answer->job_id = drain->id;
        store(agent, drain);
        set_halted(agent, false);

        mover_cancel(agent, REASON_DRAIN, "The operator cancelled the drain.");
        LIST_FOREACH(Move, move, agent->moves)
                if (options->recall && is_own_move(move))
                        (void) mover_withdraw(agent, move, "The operator recalled the VM.");
        put_away_retry(agent);
        agent_wake_reasons(agent);
        agent_request_review(agent, TRIGGER_SETTINGS, NULL);
        return 0;
}

int drain_end_after_boot(Agent *agent, const RequestOptions *options, Answer *answer) {
        if (drain_stored(agent)->for_shutdown)
                return drain_end(agent, options, answer);

        set_halted(agent, false);
        agent_wake_reasons(agent);
        return 0;
}

/* --- Running --- */

/* A recalled VM may be here already, because another host's drain has sent it. That host mustn't recall it.
 */
static void keep_here(Agent *agent, const char *vm_id) {
        if (!homes_include(annotations_of(agent, vm_id), agent->name))
                return;

        VmAnnotations *annotations = annotations_edit(agent, vm_id);
        homes_note_return(annotations, agent->name);
        annotations_put(agent, annotations);
}

/* Names the VMs that are still away in the profile, and ends the recall when there are none. */
static void recall(Agent *agent) {
        const Drain *stored = drain_stored(agent);
        GString *away = g_string_truncate(drainer_of(agent)->recalled, 0);

        if (stored->recall_usec == 0)
                return;

        LIST_FOREACH(const Move, move, agent->moves)
                if (is_own_move(move))
                        g_string_append_printf(away, "%s ", move->vm_id);
        LIST_FOREACH(const DrainStep, step, stored->steps)
                if (is_away(agent, step))
                        g_string_append_printf(away, "%s ", step->vm_id);
                else if (step->fate == FATE_MOVED)
                        keep_here(agent, step->vm_id);

        if (agent_reasons_due(agent, stored->recall_usec) || away->len == 0) {
                Drain *drain = record_copy(stored);

                drain->recall_usec = 0;
                store(agent, drain);
        }
}

static void advance(Agent *agent) {
        Drainer *drainer = drainer_of(agent);

        drain_watch_run(agent, drainer->watch, drainer->drain);
        if (!agent_reasons_due(agent, drainer->due_usec))
                return;

        _cleanup_record_ Drain *plan = plan_ahead(agent, drainer->drain);
        DrainState state = drain_follow(agent, plan);

        /* Once the job has ended, the shutdown stops the remaining VMs. No move may be under way then. */
        if (state == DRAIN_BLOCKED && drainer->limit_usec > 0)
                set_halted(agent, true);
        else
                enter(agent, state);
        (void) agent_reasons_due(agent, drainer->due_usec);
}

static void run(Agent *agent) {
        const Drainer *drainer = drainer_of(agent);

        put_away_run(agent);
        recall(agent);
        if (!agent->status.draining)
                return;

        if (drainer->limit_usec > 0 && agent_reasons_due(agent, drainer->limit_usec))
                set_halted(agent, true);
        if (!drainer->halted)
                advance(agent);
        if (drainer->halted && drainer->drain->state == DRAIN_RUNNING)
                enter(agent, drain_wind_down(agent));
}

/* --- News --- */

static void note_put_away(Agent *agent, const Vm *vm) {
        const Refused *refused = drain_watch_refused(drainer_of(agent)->watch, vm->life.vm_id);
        _cleanup_free_ char *detail = xasprintf("It is %s until \"larsctl undrain\". %s",
                                                vm->life.ending == ENDING_SAVED ? "saved" : "shut off",
                                                refused ? refused->detail : "");

        note_step(agent,
                  &(DrainStep){ vm->life.vm_id,
                                vm->life.name,
                                FATE_PUT_AWAY,
                                .refusal = refused ? refused->refusal : REFUSAL_NONE,
                                .detail = g_strchomp(detail) });
}

static void note_vm_gone(Agent *agent, const Vm *vm) {
        bool moving = vm->move && vm->move->started_usec > 0;

        if (vm->life.ending == ENDING_MIGRATED && !moving)
                put_away_forget(agent, vm->life.vm_id);
        if (agent->status.maintenance && !moving &&
            annotations_of(agent, vm->life.vm_id)->suspend_state == SUSPEND_PUTTING_AWAY)
                note_put_away(agent, vm);

        /* A move tells of its own end, and a VM that larsd started paused is only dormant again. */
        if (agent->status.draining && !moving &&
            annotations_of(agent, vm->life.vm_id)->suspend_state == SUSPEND_NONE)
                note_step(agent,
                          &(DrainStep){ vm->life.vm_id,
                                        vm->life.name,
                                        vm->life.ending == ENDING_MIGRATED ? FATE_MOVED : FATE_ENDED,
                                        .refusal = REFUSAL_NONE });

        if (vm->life.ending != ENDING_MIGRATED)
                drainer_of(agent)->stopped_usec = agent->now_usec;
}

static void note_move_ended(Agent *agent, const Move *move) {
        const VmAnnotations *annotations = annotations_of(agent, move->vm_id);
        bool moved = move->outcome == OUTCOME_MOVED;
        bool had_memory = annotations->suspend_state != SUSPEND_STARTED_PAUSED || annotations->saved;
        bool harmed = move->outcome == OUTCOME_STOPPED && move->refusal != REFUSAL_STALE && had_memory;

        if ((agent->status.draining || move->reason == REASON_DRAIN) && move->started_usec > 0 &&
            (moved || !agent_vm(agent, move->vm_id)))
                note_step(agent,
                          &(DrainStep){ move->vm_id,
                                        move->vm_name,
                                        moved ? FATE_MOVED : FATE_ENDED,
                                        moved ? move->peer : NULL,
                                        .refusal = harmed ? REFUSAL_FAILED : REFUSAL_NONE,
                                        .detail = move->detail });
}

static void on_notice(Agent *agent, const Notice *notice) {
        if (notice->kind == NOTICE_RECONSIDER)
                drainer_of(agent)->due_usec = 0;
        else if (notice->kind == NOTICE_VM_GONE)
                note_vm_gone(agent, notice->vm);
        else if (notice->kind == NOTICE_MOVE_ENDED)
                note_move_ended(agent, notice->move);
}

static void on_event(Agent *agent, const Event *event) {
        if (event->kind == EVENT_RESTORE && event->table == TABLE_DRAIN) {
                set_drain(agent, event->record);
                /* The shutdown is over, so the VMs that start with the host have no reason to leave. */
                set_halted(agent, drain_stored(agent)->for_shutdown);
        } else if (event->kind == EVENT_TASK_DONE)
                drain_watch_task_done(agent, drainer_of(agent)->watch, event->record);
}

static void *state_new(Agent *agent) {
        Drainer *drainer = new0(Drainer, 1);

        *drainer = (Drainer){ record_new(&drain_schema), .watch = drain_watch_new() };
        agent->status.recalled = drainer->recalled = g_string_new(NULL);
        return drainer;
}

static void state_free(void *state) {
        Drainer *drainer = state;

        record_unref(drainer->drain);
        drain_watch_free(drainer->watch);
        g_string_free(drainer->recalled, true);
        free(drainer);
}

const ReasonOps drain_ops = { .state_new = state_new,
                              .state_free = state_free,
                              .on_event = on_event,
                              .on_notice = on_notice,
                              .run = run };
