/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Runs all of a host's moves, and keeps what spans them: plans, the fuse, and the end of their records. */

#include "policy/move/mover.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/alloc.h"
#include "policy/fleet/targets.h"
#include "policy/host/backoff.h"
#include "policy/host/room.h"
#include "policy/move/downtime.h"
#include "policy/move/fuse.h"
#include "policy/move/handover.h"
#include "policy/move/mover-callbacks.h"
#include "policy/move/offer.h"
#include "policy/move/script.h"
#include "policy/move/slots.h"
#include "policy/move/source.h"
#include "policy/move/target.h"
#include "policy/rules/estimate.h"

/* A move that is done stays this long for the operator to read. If its transfer had started, it stays longer
 * than any message or libvirt call can be on its way. */
#define KEEP_USEC USEC_PER_MINUTE
#define KEEP_STARTED_USEC (10 * USEC_PER_MINUTE)

/* Sampling a dirty rate costs the guest little, but not nothing. */
#define DIRTY_RATE_VALID_USEC (10 * USEC_PER_MINUTE)

void mover_measure(Agent *agent, Vm *vm) {
        if (vm->move ||
            (vm->dirty_asked_usec > 0 && agent->now_usec < vm->dirty_asked_usec + DIRTY_RATE_VALID_USEC))
                return;

        _cleanup_record_ Task *task = record_new(&task_schema);
        *task = (Task){ .kind = TASK_MEASURE, .vm_id = xstrdup(vm->life.vm_id) };
        actions_task(agent->actions, task);
        vm->dirty_asked_usec = agent->now_usec;
}

void mover_measured(Agent *agent, const TaskResult *result) {
        Vm *vm = agent_vm(agent, result->vm_id);
        if (!vm)
                return;

        if (result->dirty_known && isfinite(result->dirty_bytes_per_sec)) {
                vm->dirty_bytes_per_sec = fmax(result->dirty_bytes_per_sec, 0);
                vm->dirty_measured_usec = vm->dirty_asked_usec = agent->now_usec;
        }
        if (result->kind == TASK_MEASURE)
                agent_request_review(agent, TRIGGER_VM_CHANGED, vm->info->name);
}

void mover_propose(
        Agent *agent, Reason reason, uint64_t decision_id, const PlannedMove *moves, size_t count) {
        _cleanup_plan_ Plan *plan = plan_new(agent, reason);
        uint64_t plan_id = 0;

        /* A VM's rules depend on where the others go. */
        for (size_t i = 0; i < count; i++)
                plan_assign(plan, moves[i].vm, moves[i].target.peer);

        for (const PlannedMove *planned = moves; planned < moves + count; planned++) {
                const TargetChoice *target = &planned->target;
                Estimate estimate = { 0 };
                Error why;

                Refusal refusal = plan_assess_vm(plan, planned->vm, target->peer, &estimate, &why);
                Move *move = offer_create(agent, planned->vm, target->peer, reason, &estimate, false);

                plan_id = plan_id != 0 ? plan_id : move->id;
                move->plan_id = plan_id;
                move->decision_id = decision_id;
                memcpy(move->progress->alternates, target->alternates, sizeof target->alternates);
                handover_enter(agent, move, MOVE_INSPECTING);
                if (refusal != REFUSAL_NONE)
                        mover_cancel_move(agent, move, why.message);
        }
}

uint64_t mover_begin_trial(Agent *agent,
                           Vm *vm,
                           const Peer *target,
                           Reason reason,
                           const Estimate *estimate,
                           const VmManifest *manifest) {
        Move *move = offer_create(agent, vm, target, reason, estimate, true);

        if (manifest)
                offer_try(agent, move, vm, manifest);
        else
                handover_enter(agent, move, MOVE_INSPECTING);
        return move->id;
}

uint64_t mover_inspect(Agent *agent, const Vm *vm, bool measure) {
        _cleanup_record_ Task *task = record_new(&task_schema);
        const char *peer =
                agent->summaries->len > 0 ? g_array_index(agent->summaries, PeerSummary, 0).name : NULL;

        /* Suspending needs all the checks that a migration does, but no dirty rate. The peer only tells
         * whether migrations are tunnelled. */
        *task = (Task){ .kind = TASK_INSPECT,
                        .move_id = random_u64(&agent->random) | 1,
                        .vm_id = xstrdup(vm->life.vm_id),
                        .peer = xstrdup(peer),
                        .mechanism = measure ? MECHANISM_LIVE : MECHANISM_SUSPEND,
                        .trial = true,
                        .settings = record_ref(vm->settings),
                        .save_directory = xstrdup(agent->settings->save_directory) };
        actions_task(agent->actions, task);
        return task->move_id;
}

void mover_resolve(Agent *agent, Move *move, bool keep) {
        if (move->incoming)
                target_resolve(agent, move, keep);
        else
                source_resolve(agent, move, keep);
}

void mover_cancel(Agent *agent, Reason reason, const char *why) {
        LIST_FOREACH(Move, move, agent->moves)
                if (move->reason == reason && !move_is_trial(move))
                        mover_cancel_move(agent, move, why);
}

size_t mover_outgoing(const Agent *agent) {
        size_t count = 0;

        LIST_FOREACH(const Move, move, agent->moves)
                count += !move->incoming && move->state != MOVE_DONE && !move_is_trial(move);
        return count;
}

usec_t mover_queued_usec(const Agent *agent, const Move *move) {
        return move->state == MOVE_STARTING && !move->progress->cancelled
                       ? agent->now_usec - move->progress->entered_usec
                       : 0;
}

const TargetFindings *mover_target_findings(const Move *move) {
        return &move->progress->findings;
}

bool mover_has_handed_over(const Move *move) {
        return move->progress->handed_over;
}

/* The record is shared once it is stored, so a change starts from a copy. */
static MoverRecord *edit_record(Agent *agent) {
        MoverRecord *record = record_copy(agent->mover);

        record_unref(agent->mover);
        agent->mover = record;
        return record;
}

static void store_record(Agent *agent) {
        actions_store(agent->actions, TABLE_MOVER, "mover", agent->mover, false, 0);
        actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
}

void mover_set_paused(Agent *agent, bool paused) {
        MoverRecord *record = edit_record(agent);

        record->paused = paused;
        for (Reason reason = 0; paused && reason < REASON_COUNT; reason++)
                if (!reason_info(reason)->ignores_pause)
                        mover_cancel(agent, reason, "The operator paused moves.");
        if (!paused) {
                record->fuse_blown = false;
                record->failures = 0;
                set_string(&record->last_failure, NULL);
        }
        store_record(agent);
        agent_wake_reasons(agent);
        agent_request_review(agent, TRIGGER_SETTINGS, NULL);
}

static void count_failure(Agent *agent, const Move *move) {
        Vm *vm = agent_vm(agent, move->vm_id);

        /* Another target wouldn't do better for a busy guest, and each try disturbs it. */
        if (vm)
                backoff_remember_failure(
                        agent, vm, move->refusal == REFUSAL_TOO_BUSY ? NULL : move->peer, move);
        if (!fuse_counts(agent, move))
                return;

        MoverRecord *record = edit_record(agent);
        record->failures++;
        free(record->last_failure);
        record->last_failure =
                xasprintf("%s to %s: %s", strempty(move->vm_name), move->peer, strempty(move->detail));
        if (record->failures >= agent->settings->max_failures && !record->fuse_blown) {
                record->fuse_blown = true;
                actions_announce(agent->actions, TOPIC_FUSE, NULL, NULL);
        }
        store_record(agent);
}

static void count_success(Agent *agent, const Move *move) {
        MoverRecord *record = edit_record(agent);

        if (!record->fuse_blown)
                record->failures = 0;
        if (!move->progress->restored && !move_is_delegated(move)) {
                estimate_learn(record, move);
                slots_learn(record, move);
        }
        store_record(agent);
}

void mover_ended(Agent *agent, Move *move) {
        /* A VM that left by itself is no fault of the move, and no reason to give up the rest of its plan.
         */
        bool left = move->refusal == REFUSAL_STALE && !agent_vm(agent, move->vm_id);

        if (move_is_trial(move)) {
                agent->reasons_wake_usec = 0;
                return;
        }

        if (move->outcome == OUTCOME_MOVED)
                count_success(agent, move);
        else if ((move->outcome == OUTCOME_FAILED || move->outcome == OUTCOME_STOPPED) &&
                 move->refusal != REFUSAL_STALE)
                count_failure(agent, move);

        if (move->outcome != OUTCOME_MOVED && !left)
                LIST_FOREACH(Move, other, agent->moves)
                        if (other->plan_id == move->plan_id)
                                mover_cancel_move(
                                        agent, other, "Another move of the same plan fell through.");

        script_move_ended(agent, move);
        agent_notify(agent, (Notice){ NOTICE_MOVE_ENDED, .move = move });
}

static void restore_move(Agent *agent, const Move *stored) {
        bool manifest_needed = stored->incoming || stored->started_usec > 0;

        bool unknown = stored->state == MOVE_UNKNOWN || stored->estimate.mechanism >= MECHANISM_COUNT ||
                       stored->outcome > OUTCOME_STOPPED ||
                       (!stored->incoming && stored->reason == REASON_UNKNOWN);

        if (unknown || !stored->offer ||
            (manifest_needed && (!stored->offer->manifest || !stored->offer->settings))) {
                set_string(&agent->store_error, "The journal holds a move that this release can't read.");
                return;
        }

        Move *move = record_copy(stored);
        handover_add(agent, move);
        move->progress->restored = move->durable = true;
        move->progress->convergence.sent_usec = agent->now_usec;
        move->progress->may_be_retired = move->state == MOVE_COMMITTING;
        move->progress->was_dropping = move->state == MOVE_DROPPING;
        handover_settle(move);

        /* The clock may have been set back. */
        move->started_usec = MIN(move->started_usec, agent->now_usec);

        Vm *vm = agent_vm(agent, move->vm_id);
        if (vm && move_is_open(move))
                vm->move = move;
        mover_cancel_move(agent, move, "The agent was restarted.");
}

void mover_on_event(Agent *agent, const Event *event) {
        const Schema *message = event->kind == EVENT_MESSAGE ? record_schema(event->record) : NULL;

        if (message == &order_schema)
                target_order(agent, agent_peer(agent, event->peer), event->record);
        else if (message == &report_schema)
                source_report(agent, agent_peer(agent, event->peer), event->record);
        else if (event->kind == EVENT_RESTORE && event->table == TABLE_MOVES)
                restore_move(agent, event->record);
        else if (event->kind == EVENT_RESTORE && event->table == TABLE_MOVER)
                record_assign(&agent->mover, event->record);
        else if (event->kind == EVENT_STORED)
                handover_stored(agent, event->id, event->name);
        else if (event->kind == EVENT_TASK_DONE)
                handover_task_done(agent, event->record);
        else if (event->kind == EVENT_VM_MIGRATED_OUT)
                source_migrated_out(agent, event->name);
        else if (event->kind == EVENT_VM_PAUSED)
                downtime_vm_paused(agent, event->name, event->at_usec);
        else if (event->kind == EVENT_VM_RESUMED)
                downtime_vm_resumed(agent, event->name, event->at_usec);
        else if (event->kind == EVENT_SCRIPT_DONE)
                script_done(agent, event->record, event->name);
}

bool mover_remembers(const Agent *agent, uint64_t move_id) {
        const Move *move = agent_move(agent, move_id);

        /* A journal that can't be read now may well hold the move. */
        return agent->store_error || (move && move->leaves_mark);
}

static bool has_expired(Agent *agent, const Move *move) {
        const MoveProgress *progress = move->progress;
        bool started = move->started_usec > 0;

        if (move_is_open(move) || progress->running || (started && move->incoming && !move->acknowledged))
                return false;
        return handover_due(agent, progress->entered_usec + (started ? KEEP_STARTED_USEC : KEEP_USEC));
}

static void archive(Agent *agent, const Move *move) {
        _cleanup_record_ Move *copy = record_copy(move);
        char key[17];

        copy->progress = NULL;
        record_assign(&copy->annotations, NULL);
        if (move->outcome != OUTCOME_STOPPED) {
                record_unref(copy->offer);
                copy->offer = record_copy(move->offer);
                record_assign(&copy->offer->manifest, NULL);
                record_assign(&copy->offer->settings, NULL);
        }

        (void) snprintf(key, sizeof key, "%016" PRIx64, move->id);
        if (!move_is_trial(move))
                actions_store(agent->actions, TABLE_MOVES, key, copy, true, 0);
        actions_announce(agent->actions, TOPIC_MOVE_GONE, NULL, copy);
}

static void release_vm(Agent *agent, const Move *move) {
        Vm *vm = agent_vm(agent, move->vm_id);

        if (vm && vm->move == move) {
                vm->move = NULL;
                agent_request_review(agent, TRIGGER_MOVE_ENDED, vm->info->name);
        }
}

void mover_run(Agent *agent) {
        while (agent->mover_wake_usec <= agent->now_usec) {
                agent->mover_wake_usec = USEC_INFINITY;

                for (guint i = 0; i < agent->moves->len;) {
                        Move *move = agent->moves->pdata[i];

                        if (move->incoming)
                                target_advance(agent, move);
                        else
                                source_advance(agent, move);
                        handover_advance(agent, move);

                        if (!move_is_open(move))
                                release_vm(agent, move);
                        if (has_expired(agent, move)) {
                                archive(agent, move);
                                g_ptr_array_remove_index(agent->moves, i);
                        } else
                                i++;
                }
                room_count_bookings(agent);
        }
}
