/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Runs all of a host's moves, and keeps what spans them: plans, the fuse, and the end of their records. */

#include "policy/move/mover.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/alloc.h"
#include "policy/host/backoff.h"
#include "policy/move/handover.h"
#include "policy/move/script.h"
#include "policy/move/slots.h"
#include "policy/power/power.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "policy/reasons/reasons.h"
#include "policy/rules/estimate.h"

/* A move that is done stays this long for the operator to read. If its transfer had started, it stays longer
 * than any message or libvirt call can be on its way. */
#define KEEP_USEC USEC_PER_MINUTE
#define KEEP_STARTED_USEC (10 * USEC_PER_MINUTE)

/* Sampling a dirty rate costs the guest little, but not nothing. */
#define DIRTY_RATE_VALID_USEC (10 * USEC_PER_MINUTE)

Refusal mover_ready(const Agent *agent, Error *why) {
        if (agent->store_error)
                return refuse(why, REFUSAL_FAILED, "The database can't be used: %s", agent->store_error);
        if (!agent->host_up)
                return refuse(why, REFUSAL_BUSY, "libvirt doesn't answer.");
        if (power_is_leaving(agent))
                return refuse(why, REFUSAL_NOT_TAKING, "The host is going to sleep.");
        if (agent->mover->fuse_blown)
                return refuse(why,
                              REFUSAL_FAILED,
                              "%" PRIu32 " moves in a row failed, so the agent has paused itself. Mend the "
                              "cause and run 'larsctl resume'. The last failure: %s",
                              agent->mover->failures,
                              strempty(agent->mover->last_failure));
        if (agent->mover->paused)
                return refuse(
                        why, REFUSAL_SETTINGS, "Moves are paused; 'larsctl resume' allows them again.");
        return REFUSAL_NONE;
}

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
                planner_changed(agent, TRIGGER_VM_CHANGED, vm->info->name);
}

void mover_propose(
        Agent *agent, Reason reason, uint64_t decision_id, const PlannedMove *proposals, size_t count) {
        uint64_t plan_id = 0;

        /* A VM's rules depend on where the others go. */
        for (size_t i = 0; i < count; i++)
                proposals[i].vm->heading = proposals[i].target;

        for (const PlannedMove *proposal = proposals; proposal < proposals + count; proposal++) {
                Estimate estimate = { 0 };
                Error why;

                Refusal refusal =
                        estimate_cheapest(agent, proposal->vm, proposal->target, reason, &estimate, &why);
                Move *move = offer_create(agent, proposal->vm, proposal->target, reason, &estimate, false);

                plan_id = plan_id != 0 ? plan_id : move->id;
                move->plan_id = plan_id;
                move->decision_id = decision_id;
                memcpy(move->progress->alternates, proposal->alternates, sizeof proposal->alternates);
                proposal->vm->heading = NULL;
                handover_enter(agent, move, MOVE_INSPECTING);
                if (refusal != REFUSAL_NONE)
                        source_cancel(agent, move, why.message);
        }
}

void mover_cancel(Agent *agent, Reason reason, const char *why) {
        LIST_FOREACH(Move, move, agent->moves)
                if (move->reason == reason && !move_is_trial(move))
                        source_cancel(agent, move, why);
}

size_t mover_outgoing(const Agent *agent) {
        size_t count = 0;

        LIST_FOREACH(const Move, move, agent->moves)
                count += !move->incoming && move->state != MOVE_DONE && !move_is_trial(move);
        return count;
}

bool mover_has(const Agent *agent, const char *vm_id) {
        return handover_open_move(agent, vm_id);
}

/* The memo is shared once it is stored, so a change starts from a copy. */
static MoverRecord *edit_memo(Agent *agent) {
        MoverRecord *memo = record_copy(agent->mover);

        record_unref(agent->mover);
        agent->mover = memo;
        return memo;
}

static void store_memo(Agent *agent) {
        actions_store(agent->actions, TABLE_MOVER, "mover", agent->mover, false, 0);
        actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
}

void mover_set_paused(Agent *agent, bool paused) {
        MoverRecord *memo = edit_memo(agent);

        memo->paused = paused;
        for (Reason reason = 0; paused && reason < REASON_COUNT; reason++)
                if (reason != REASON_OPERATOR)
                        mover_cancel(agent, reason, "The operator paused moves.");
        if (!paused) {
                memo->fuse_blown = false;
                memo->failures = 0;
                set_string(&memo->last_failure, NULL);
        }
        store_memo(agent);
        reasons_changed(agent);
        planner_changed(agent, TRIGGER_SETTINGS, NULL);
}

static void count_failure(Agent *agent, const Move *move) {
        MoverRecord *memo = edit_memo(agent);
        Vm *vm = agent_vm(agent, move->vm_id);

        /* Another target wouldn't do better for a busy guest, and each try disturbs it. */
        if (vm)
                backoff_remember(agent,
                                 vm,
                                 move->refusal == REFUSAL_TOO_BUSY ? NULL : move->peer,
                                 move->estimate.mechanism,
                                 move->refusal,
                                 move->detail);

        memo->failures++;
        free(memo->last_failure);
        memo->last_failure =
                xasprintf("%s to %s: %s", strempty(move->vm_name), move->peer, strempty(move->detail));
        if (memo->failures >= agent->settings->max_failures && !memo->fuse_blown) {
                memo->fuse_blown = true;
                actions_announce(agent->actions, TOPIC_FUSE, NULL, NULL);
        }
        store_memo(agent);
}

static void count_success(Agent *agent, const Move *move) {
        MoverRecord *memo = edit_memo(agent);

        if (!memo->fuse_blown)
                memo->failures = 0;
        if (!move->progress->restored && !move_is_delegated(move)) {
                estimate_learn(memo, move);
                slots_learn(memo, move);
        }
        store_memo(agent);
}

void mover_ended(Agent *agent, Move *move) {
        /* A VM that left by itself is no fault of the move, and no reason to give up the rest of its plan.
         */
        bool left = move->refusal == REFUSAL_STALE && !agent_vm(agent, move->vm_id);

        if (move_is_trial(move))
                return;

        if (move->outcome == OUTCOME_MOVED)
                count_success(agent, move);
        else if ((move->outcome == OUTCOME_FAILED || move->outcome == OUTCOME_STOPPED) &&
                 move->refusal != REFUSAL_STALE)
                count_failure(agent, move);

        if (move->outcome != OUTCOME_MOVED && !left)
                LIST_FOREACH(Move, other, agent->moves)
                        if (other->plan_id == move->plan_id)
                                source_cancel(agent, other, "Another move of the same plan fell through.");

        script_move_ended(agent, move);
        planner_move_ended(agent, move);
        reasons_move_ended(agent, move);
}

void mover_restore(Agent *agent, const Move *stored) {
        bool manifest_needed = stored->incoming || stored->started_usec > 0;

        if (stored->state == MOVE_UNKNOWN || !stored->offer ||
            (manifest_needed && (!stored->offer->manifest || !stored->offer->settings))) {
                set_string(&agent->store_error, "The journal holds a move that this release can't read.");
                return;
        }

        Move *move = record_copy(stored);
        handover_add(agent, move);
        move->progress->restored = move->progress->durable = true;
        move->progress->convergence.sent_usec = agent->now_usec;
        move->progress->may_be_retired = move->state == MOVE_COMMITTING;
        move->progress->was_dropping = move->state == MOVE_DROPPING;
        handover_settle(move);

        /* The clock may have been set back. */
        move->started_usec = MIN(move->started_usec, agent->now_usec);

        Vm *vm = agent_vm(agent, move->vm_id);
        if (vm && move_is_open(move))
                vm->move = move;
        source_cancel(agent, move, "The agent was restarted.");
}

bool mover_remembers(const Agent *agent, uint64_t move_id) {
        const Move *move = agent_move(agent, move_id);

        /* A journal that can't be read now may well hold the move. */
        return agent->store_error || (move && move->leaves_mark);
}

static bool has_expired(Agent *agent, const Move *move) {
        const Progress *progress = move->progress;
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
                planner_changed(agent, TRIGGER_MOVE_ENDED, vm->info->name);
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
                booking_count(agent);
        }
}
