/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Carries a drain out: follows its plan, notes what has happened, and says how it stands. */

#include "policy/reasons/drain.h"

#include <errno.h>

#include "base/alloc.h"
#include "policy/fleet/forecast.h"
#include "policy/host/annotations.h"
#include "policy/host/backoff.h"
#include "policy/move/mover.h"
#include "policy/move/slots.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/drain-plan.h"
#include "policy/reasons/ops.h"
#include "policy/reasons/proposal.h"
#include "policy/reasons/put-away.h"
#include "policy/reasons/score.h"
#include "policy/reasons/suspend.h"
#include "policy/rules/affinity.h"
#include "policy/rules/limits.h"

/* A drain is replanned this often while it waits for a deadline, and while a VM is due but can't go. */
#define REPLAN_USEC USEC_PER_MINUTE
#define RETRY_USEC (2 * USEC_PER_SEC)

/* A refusal that should pass by itself blocks a drain only when it has outlasted its first retry, and peers'
 * next summaries. */
#define BLOCKED_AFTER_USEC (15 * USEC_PER_SEC)

/* A VM is put away for a cause that may pass only when that has lasted this long. */
#define FALLBACK_PATIENCE_USEC USEC_PER_MINUTE

/* A move that waits this long for a crowded target's slot looks for another. */
#define QUEUE_PATIENCE_USEC (10 * USEC_PER_SEC)

#define RECALL_USEC USEC_PER_HOUR
/* The record of what has happened stays bounded on a host where VMs keep being started. */
#define STEPS_MAX 4096

/* What this drain has found of a VM that couldn't move. */
typedef struct Refused {
        usec_t since_usec;
        Refusal refusal;
        char *detail;
} Refused;

typedef struct Drainer {
        Drain *drain;        /* the last, as it is stored */
        usec_t due_usec;     /* of the next plan */
        usec_t stuck_usec;   /* since when it has had nothing that it could do, or 0 */
        usec_t stopped_usec; /* when a VM last stopped */
        GHashTable *refused; /* Refused, by the VM's id */
} Drainer;

static Drainer *drainer_of(const Agent *agent) {
        return agent->reason_states[REASON_DRAIN];
}

const Drain *drain_stored(const Agent *agent) {
        return drainer_of(agent)->drain;
}

static void set_drain(Agent *agent, const Drain *drain) {
        record_assign(&drainer_of(agent)->drain, drain);
        agent->status.maintenance = drain->maintenance;
        agent->status.draining = drain->state == DRAIN_RUNNING || drain->state == DRAIN_BLOCKED;
        agent->status.draining_dormant = agent->status.draining && drain->dormant_too;
        agent->status.recall_until_usec = drain->recall_usec;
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

        drain_plan(agent, agent->now_usec, plan, drain->id == drain_stored(agent)->id);
        if (list_length(drain->steps) > 0)
                g_ptr_array_remove_range(plan->steps, 0, drain->steps->len);
        return plan;
}

/* Returns the decision's id. */
static uint64_t record_decision(Agent *agent, const Drain *drain) {
        _cleanup_record_ Drain *plan = plan_ahead(agent, drain);
        _cleanup_free_ char *explanation =
                drain->deadline_usec > 0 ? xasprintf("The operator drains this host within %s.",
                                                     FORMAT_DURATION(drain->deadline_usec - agent->now_usec))
                                         : xstrdup("The operator drains this host now.");
        DecisionDraft draft = { REASON_DRAIN,
                                TRIGGER_SETTINGS,
                                .verdict = VERDICT_MOVE,
                                .outcome = "draining",
                                .explanation = explanation };
        _cleanup_record_ Decision *decision = decision_new(agent, &draft);

        LIST_FOREACH(const DrainStep, step, plan->steps) {
                const Vm *vm = agent_vm(agent, step->vm_id);
                double cost_seconds = vm && step->target ? forecast_cost_seconds(agent, vm) : 0;

                decision_add_choice(
                        decision, step->vm_id, step->vm_name, step->target, cost_seconds, step->detail);
                decision->cost_seconds += cost_seconds;
        }

        decision_record(agent, decision);
        return decision->id;
}

Drain *drain_preview(const Agent *agent, usec_t now_usec, const RequestOptions *options) {
        Drain *drain = record_new(&drain_schema);

        drain->dormant_too = options->dormant_too;
        drain->fallback = options->fallback;
        drain->started_usec = now_usec;
        drain->deadline_usec = options->for_usec > 0 ? usec_add(now_usec, options->for_usec) : 0;
        drain_plan(agent, now_usec, drain, drain->id == drain_stored(agent)->id);
        return drain;
}

Drain *drain_describe(const Agent *agent, usec_t now_usec) {
        Drain *drain = record_copy(drain_stored(agent));
        usec_t done_usec = drain->done_usec;

        if (drain->maintenance)
                drain_plan(agent, now_usec, drain, drain->id == drain_stored(agent)->id);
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

int drain_begin(Agent *agent, const RequestOptions *options, Answer *answer) {
        Drain *drain = record_new(&drain_schema);

        if (agent->store_error) {
                record_unref(drain);
                (void) limits_check_host(agent, &answer->error);
                return -EPERM;
        }

        /* The operator may have mended what was refused before. */
        LIST_FOREACH(Vm, vm, agent->vms)
                backoff_forget(vm, NULL);
        LIST_FOREACH(AnnotationsEntry, entry, agent->annotations)
                forget_failure(agent, entry);
        g_hash_table_remove_all(drainer_of(agent)->refused);
        for (Reason reason = 0; reason < REASON_COUNT; reason++)
                if (reason_info(reason)->automatic)
                        mover_cancel(agent, reason, "The host is being drained.");

        *drain = (Drain){
                .state = DRAIN_RUNNING,
                .maintenance = true,
                .dormant_too = options->dormant_too,
                .fallback = options->fallback,
                .started_usec = agent->now_usec,
                .deadline_usec = options->for_usec > 0 ? usec_add(agent->now_usec, options->for_usec) : 0,
                .steps = agent->status.maintenance ? list_copy(drain_stored(agent)->steps) : NULL,
        };
        drain->id = record_decision(agent, drain);
        answer->job_id = drain->id;
        store(agent, drain);

        drainer_of(agent)->stuck_usec = 0;
        agent_wake_reasons(agent);
        agent_request_review(agent, TRIGGER_SETTINGS, NULL);
        return 0;
}

int drain_end(Agent *agent, const RequestOptions *options, Answer *answer) {
        Drain *drain = record_copy(drain_stored(agent));

        if (agent->status.draining) {
                drain->state = DRAIN_CANCELLED;
                drain->done_usec = agent->now_usec;
        }
        drain->maintenance = false;
        drain->recall_usec = options->recall ? agent->now_usec + RECALL_USEC : 0;
        answer->job_id = drain->id;
        store(agent, drain);

        mover_cancel(agent, REASON_DRAIN, "The operator cancelled the drain.");
        put_away_retry(agent);
        agent_wake_reasons(agent);
        agent_request_review(agent, TRIGGER_SETTINGS, NULL);
        return 0;
}

/* --- Draining --- */

static size_t start(Agent *agent, Vm *vm, const DrainStep *step) {
        _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);

        LIST_FOREACH(const Vm, member, vms)
                if (member->move)
                        return 0;

        /* An alternate would set space aside for disks that never come. */
        (void) propose_moves(agent,
                             REASON_DRAIN,
                             drain_stored(agent)->id,
                             vms,
                             vm->settings->copy_disks ? &(TargetChoice){ step->choice.peer }
                                                      : &step->choice);
        return vms->len;
}

static size_t take_step(Agent *agent, const DrainStep *step) {
        Vm *vm = agent_vm(agent, step->vm_id);

        if (vm)
                return start(agent, vm, step);
        if (limits_check_host(agent, NULL) == REFUSAL_NONE)
                suspend_start_paused(agent, agent_dormant(agent, step->vm_id));
        return annotations_of(agent, step->vm_id)->suspend_state == SUSPEND_STARTED_PAUSED;
}

/* Gives a move that queues at a crowded target to one that isn't. */
static void leave_queues(Agent *agent) {
        LIST_FOREACH(Move, move, agent->moves) {
                if (move->reason != REASON_DRAIN || mover_queued_usec(agent, move) < QUEUE_PATIENCE_USEC)
                        continue;

                Vm *vm = agent_vm(agent, move->vm_id);
                if (!vm || list_length(vm->settings->affinity) > 0)
                        continue;

                _cleanup_plan_ Plan *plan = plan_new_without(agent, REASON_DRAIN, move);
                _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);
                TargetChoice best;

                if (plan_choose(plan, vms, score_default, NULL, &best, NULL) == REFUSAL_NONE &&
                    !profile_of(best.peer)->crowded && !streq(best.peer->name, move->peer) &&
                    profile_of(agent_peer(agent, move->peer))->crowded)
                        mover_cancel_move(agent, move, "Another target has a free slot.");
        }
}

/* What keeps a drain from being done. */
typedef struct Remainder {
        size_t open;    /* moves, and dormant VMs that are being started for one */
        size_t waiting; /* for their time, or for a slot */
        size_t saving;  /* VMs that are being put away so, and share this host's disk */
        size_t blocked;
        bool transient; /* some of those may be freed at any moment */
} Remainder;

static void count_blocked(Agent *agent, const DrainStep *step, Remainder *remainder) {
        bool due = step->start_usec <= agent->now_usec;

        /* Until its time has come, a VM may yet end or be freed. */
        remainder->waiting += !due;
        remainder->blocked += due;
        remainder->transient |= refusal_is_transient(step->refusal);
        if (agent_vm(agent, step->vm_id) &&
            (!refusal_is_transient(step->refusal) || drain_stored(agent)->state == DRAIN_BLOCKED))
                suspend_give_up(agent, step->vm_id, step->detail);
}

static void refused_free(void *pointer) {
        free(((Refused *) pointer)->detail);
        free(pointer);
}

/* A try that comes to nothing doesn't begin the wait anew. */
static void note_refusal(Agent *agent, const DrainStep *step) {
        GHashTable *table = drainer_of(agent)->refused;
        Refused *refused = g_hash_table_lookup(table, step->vm_id);

        if (step->refusal == REFUSAL_NONE) {
                if (step->start_usec > agent->now_usec)
                        g_hash_table_remove(table, step->vm_id);
                return;
        }
        if (!refused) {
                refused = new0(Refused, 1);
                refused->since_usec = agent->now_usec;
                g_hash_table_insert(table, xstrdup(step->vm_id), refused);
        }
        refused->refusal = step->refusal;
        set_string(&refused->detail, strempty(step->detail) + step->cause_offset);
}

static bool has_waited_enough(Agent *agent, const DrainStep *step) {
        const Refused *refused = g_hash_table_lookup(drainer_of(agent)->refused, step->vm_id);
        usec_t deadline_usec = drain_stored(agent)->deadline_usec,
               waited_usec = agent->now_usec - refused->since_usec;

        if (!step->cause_may_pass)
                return true;
        if (deadline_usec > 0 &&
            usec_add(agent->now_usec + RETRY_USEC, step->duration_usec) >= deadline_usec)
                return waited_usec >= BLOCKED_AFTER_USEC;
        return waited_usec >= FALLBACK_PATIENCE_USEC && !agent->status.waking;
}

static void follow_fallback(Agent *agent, const DrainStep *step, Remainder *remainder) {
        remainder->waiting++;
        if (step->fallback == DRAIN_FALLBACK_NONE)
                return;
        if (step->start_usec > agent->now_usec || !has_waited_enough(agent, step) ||
            (step->fallback == DRAIN_FALLBACK_SAVE && remainder->saving >= agent->settings->slots))
                return;

        put_away_begin(agent, agent_vm(agent, step->vm_id), step->fallback);
        remainder->saving += step->fallback == DRAIN_FALLBACK_SAVE;
}

static Remainder follow(Agent *agent, const Drain *plan) {
        Drainer *drainer = drainer_of(agent);
        Remainder remainder = { 0 };

        LIST_FOREACH(const Move, move, agent->moves)
                remainder.open += move_is_open(move) && !move->offer->trial && !move->unsettled;

        LIST_FOREACH(const AnnotationsEntry, entry, agent->annotations) {
                remainder.waiting += put_away_is_unfinished(agent, entry);
                remainder.saving += entry->annotations->saved &&
                                    annotations_being_put_away(agent, entry->annotations->vm_id);
        }

        agent->status.backlog = (Backlog){ .margin = slots_margin(agent->mover) };
        drainer->due_usec = agent->now_usec + REPLAN_USEC;
        LIST_FOREACH(const DrainStep, step, plan->steps) {
                bool due = step->start_usec <= agent->now_usec;

                if (step->fate == FATE_DORMANT)
                        continue;
                drainer->due_usec =
                        MIN(drainer->due_usec, due ? agent->now_usec + RETRY_USEC : step->start_usec);
                note_refusal(agent, step);
                if (step->fate == FATE_FALLBACK) {
                        follow_fallback(agent, step, &remainder);
                        continue;
                }
                if (step->fate == FATE_BLOCKED) {
                        count_blocked(agent, step, &remainder);
                        continue;
                }

                agent->status.backlog.moves++;
                agent->status.backlog.work_usec =
                        usec_add(agent->status.backlog.work_usec, step->duration_usec);
                remainder.waiting++;
                if (step->fate != FATE_MOVING &&
                    remainder.open < (size_t) MOVES_PER_SLOT * agent->settings->slots &&
                    (due || annotations_of(agent, step->vm_id)->suspend_state == SUSPEND_STARTED_PAUSED))
                        remainder.open += take_step(agent, step);
        }
        return remainder;
}

/* Whether a VM has stopped in one of this drain's moves. The host may be empty, but the drain hasn't
 * succeeded, until the operator has seen that and asked again. */
static bool has_lost_a_vm(const Drain *drain) {
        LIST_FOREACH(const DrainStep, step, drain->steps)
                if (step->fate == FATE_ENDED && step->refusal == REFUSAL_FAILED &&
                    step->start_usec >= drain->started_usec)
                        return true;
        return false;
}

/* A VM that has just stopped may not be listed as dormant yet. Returns whether the drain would care. */
static bool awaits_listing(const Agent *agent) {
        LIST_FOREACH(const AnnotationsEntry, entry, agent->annotations)
                if (entry->annotations->suspend_state == SUSPEND_PUT_AWAY &&
                    !agent_dormant(agent, entry->annotations->vm_id))
                        return true;
        return drain_stored(agent)->dormant_too;
}

static DrainState state_of(Agent *agent, const Remainder *remainder) {
        Drainer *drainer = drainer_of(agent);

        bool unlisted = agent->now_usec < drainer->stopped_usec + RETRY_USEC && awaits_listing(agent);
        if (unlisted)
                drainer->due_usec = MIN(drainer->due_usec, drainer->stopped_usec + RETRY_USEC);

        if (remainder->open > 0 || remainder->waiting > 0 || unlisted) {
                drainer->stuck_usec = 0;
                return DRAIN_RUNNING;
        }

        /* A saved or restarted VM is in no list while its move is stuck. */
        bool unsettled = false;
        LIST_FOREACH(const Move, move, agent->moves)
                unsettled |= move->unsettled;
        if (remainder->blocked == 0 && !unsettled)
                return has_lost_a_vm(drainer->drain) ? DRAIN_BLOCKED : DRAIN_DONE;

        if (drainer->stuck_usec == 0)
                drainer->stuck_usec = agent->now_usec;
        return remainder->transient &&
                               agent->now_usec < drainer->stuck_usec + BLOCKED_AFTER_USEC + agent->pace_usec
                       ? DRAIN_RUNNING
                       : DRAIN_BLOCKED;
}

static bool all_are_back(const Agent *agent) {
        LIST_FOREACH(const DrainStep, step, drain_stored(agent)->steps)
                if (step->fate == FATE_MOVED && !agent_vm(agent, step->vm_id))
                        return false;
        return true;
}

static void want_room(Agent *agent, const Drain *plan) {
        LIST_FOREACH(const DrainStep, step, plan->steps) {
                const Vm *vm = agent_vm(agent, step->vm_id);

                if (!vm || (step->refusal != REFUSAL_NO_ROOM && step->refusal != REFUSAL_NOT_TAKING))
                        continue;

                _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);
                agent_notify(agent,
                             (Notice){ NOTICE_ROOM_WANTED, .size = vms_size(vms), .reason = REASON_DRAIN });
        }
}

static void run(Agent *agent) {
        Drainer *drainer = drainer_of(agent);

        put_away_run(agent);
        if (drainer->drain->recall_usec > 0 &&
            (agent_reasons_due(agent, drainer->drain->recall_usec) || all_are_back(agent))) {
                Drain *drain = record_copy(drainer->drain);

                drain->recall_usec = 0;
                store(agent, drain);
        }
        if (!agent->status.draining || !agent_reasons_due(agent, drainer->due_usec))
                return;

        _cleanup_record_ Drain *plan = plan_ahead(agent, drainer->drain);

        Remainder remainder = follow(agent, plan);
        want_room(agent, plan);
        leave_queues(agent);
        enter(agent, state_of(agent, &remainder));
        if (remainder.open > 0 && drainer->due_usec > 0)
                drainer->due_usec = MIN(drainer->due_usec, agent->now_usec + RETRY_USEC);
        (void) agent_reasons_due(agent, drainer->due_usec);
}

/* --- News --- */

static void note_put_away(Agent *agent, const Vm *vm) {
        const Refused *refused = g_hash_table_lookup(drainer_of(agent)->refused, vm->life.vm_id);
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

        if (agent->status.draining && move->started_usec > 0 && (moved || !agent_vm(agent, move->vm_id)))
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
        if (event->kind == EVENT_RESTORE && event->table == TABLE_DRAIN)
                set_drain(agent, event->record);
}

static void *state_new(_unused_ Agent *agent) {
        Drainer *drainer = new0(Drainer, 1);

        drainer->drain = record_new(&drain_schema);
        drainer->refused = g_hash_table_new_full(g_str_hash, g_str_equal, free, refused_free);
        return drainer;
}

static void state_free(void *state) {
        Drainer *drainer = state;

        record_unref(drainer->drain);
        g_hash_table_unref(drainer->refused);
        free(drainer);
}

const ReasonOps drain_ops = { .state_new = state_new,
                              .state_free = state_free,
                              .on_event = on_event,
                              .on_notice = on_notice,
                              .run = run };
