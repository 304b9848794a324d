/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The source while the VM is migrated, saved or shut down, and while the target loads it. */

#include "policy/move/source-transfer.h"

#include "policy/host/backoff.h"
#include "policy/move/convergence.h"
#include "policy/move/edits.h"
#include "policy/move/handover.h"
#include "policy/move/source-commit.h"
#include "policy/move/source.h"

/* Long enough for an agent to be restarted, or a connection to be made again. */
#define TARGET_AWAY_USEC (5 * USEC_PER_SEC)

/* The target has this many times as long to load the VM as it took to stop it, or was predicted to, and this
 * long on top. */
#define LOAD_FACTOR 10
#define LOAD_USEC (2 * USEC_PER_MINUTE)

static const char *const stop_clauses[] = {
        [STOP_SHUTDOWN] = "shut the VM down",
        [STOP_DESTROYED] = "destroyed the VM",
        [STOP_SAVED] = "saved the VM",
        [STOP_MIGRATED] = "migrated the VM elsewhere",
};

static void leave_stopped(Agent *agent, Move *move) {
        const Observation *copy = &move->progress->copy;

        if (copy->superseded)
                source_withdraw(move, source_restart_clause(move));
        else if (stop_was_requested(copy->stop))
                source_withdraw(move, stop_clauses[copy->stop]);
        move->keep_off = true;
        handover_enter(agent, move, MOVE_RETURNING);
}

static void watch_job(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        const Peer *target = agent_peer(agent, move->peer);
        Error why;

        Refusal refusal = convergence_judge(&progress->convergence, move->offer, agent->now_usec, &why);
        if (refusal != REFUSAL_NONE)
                source_fail(move, refusal, why.message);

        /* libvirt would go on, and leave the guest paused on a host where nobody resumes it. */
        if (move_is_live(move) && progress->copy.state == COPY_LEAVING && !(target && target->up) &&
            handover_due(agent, progress->link_usec + TARGET_AWAY_USEC))
                source_fail(move, REFUSAL_FAILED, "This host lost contact with the target's agent.");
}

static bool needs_more_downtime(const Move *move) {
        const MoveProgress *progress = move->progress;

        return move_is_live(move) && stamped_state(move) == COPY_LEAVING && progress->convergence.pass > 0 &&
               convergence_downtime_usec(&progress->convergence, move->offer) > progress->allowed_usec;
}

/* Watches a migration or a save. Returns false once libvirt is doing nothing more with the VM. */
static bool job_under_way(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        bool called = task_in(progress->running, TASK_TRANSFER);

        if (!called && stamped_state(move) != COPY_LEAVING)
                return false;

        /* A job outlasts the call, and the agent, that began it. But one that began after the call was
         * answered is somebody else's, and is never aborted. */
        bool own = called || !move->may_have_run;
        if (own)
                watch_job(agent, move);
        if (own && progress->cancelled)
                handover_task(agent, move, TASK_CANCEL);
        else
                handover_task(
                        agent, move, own && needs_more_downtime(move) ? TASK_ALLOW_DOWNTIME : TASK_OBSERVE);
        return true;
}

static void advance_migration(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        const Observation *copy = &progress->copy;

        if (move->migrated)
                source_commit(agent, move, true);
        else if (job_under_way(agent, move))
                return;
        else if (copy->state == COPY_UNKNOWN)
                handover_task(agent, move, TASK_OBSERVE);
        else if (copy->state == COPY_ABSENT) {
                /* A migration or an unexplained end that can't be proved to be this move's may still be,
                 * so the target is asked. */
                if (copy->superseded ||
                    (stop_was_requested(copy->stop) && (copy->stop != STOP_MIGRATED || move->may_have_run)))
                        leave_stopped(agent, move);
                else
                        source_commit(agent, move, false);
        } else if (stamped_state(move) == COPY_FROZEN && !move->paused)
                handover_task(agent, move, TASK_RESUME);
        else if (!task_in(progress->succeeded, TASK_ADOPT))
                /* This fails if a migration has started after all, as one asked for before a crash may. */
                handover_task(agent, move, TASK_ADOPT);
        else {
                source_fail(move, REFUSAL_FAILED, "The migration was interrupted.");
                move->outcome = move->refusal == REFUSAL_STALE ? OUTCOME_CANCELLED : OUTCOME_FAILED;
                handover_enter(agent, move, MOVE_ABORTING);
        }
}

/* A shutdown can't be taken back, so it is waited for even if the move is lost. Returns false once the wait
 * is over. A restart of the agent begins it anew, since the clock may have been set meanwhile. */
static bool shutdown_under_way(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;
        bool called = task_in(progress->running, TASK_TRANSFER);
        CopyState state = stamped_state(move);

        if (!called && state != COPY_RUNNING) {
                if (progress->copy.original && (state == COPY_PAUSED || state == COPY_LEAVING))
                        source_withdraw(move,
                                        state == COPY_PAUSED ? "paused the VM" : "migrated or saved the VM");
                return false;
        }

        if (!handover_due(agent,
                          usec_add(progress->entered_usec, move->offer->settings->shutdown_timeout_usec))) {
                progress->convergence.sent_usec = agent->now_usec;
                handover_task(agent, move, TASK_OBSERVE);
                return true;
        }
        if (state != COPY_ABSENT)
                source_fail(
                        move,
                        REFUSAL_FAILED,
                        "The guest didn't shut down within ShutdownTimeout=, and larsd never forces it.");
        if (called)
                handover_task(agent, move, TASK_CANCEL);
        return called;
}

static bool was_stopped_by_this_move(const Move *move) {
        const Observation *copy = &move->progress->copy;

        if (copy->superseded || copy->has_run)
                return false;
        if (move->estimate.mechanism == MECHANISM_RESTART)
                return copy->stop == STOP_SHUTDOWN;
        return copy->image && (copy->stop == STOP_SAVED || !stop_was_requested(copy->stop));
}

/* A restarted agent can't tell a VM that was deleted from one that it has handed over, if its journal is
 * older than that, unless the mark says so. */
static bool may_have_been_handed_over(const Move *move) {
        const Observation *copy = &move->progress->copy;
        StopCause own = move->estimate.mechanism == MECHANISM_RESTART ? STOP_SHUTDOWN : STOP_SAVED;

        return move->progress->restored && !copy->defined && !copy->superseded &&
               (copy->stop == own || !stop_was_requested(copy->stop)) &&
               (move->offer->manifest->persistent || !copy->marked || copy->retired);
}

static void advance_save_or_shutdown(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;
        const Observation *copy = &progress->copy;
        bool restart = move->estimate.mechanism == MECHANISM_RESTART;

        if (restart ? shutdown_under_way(agent, move) : job_under_way(agent, move))
                return;

        if (copy->state == COPY_UNKNOWN)
                handover_task(agent, move, TASK_OBSERVE);
        else if (copy_is_active(copy)) {
                if (stamped_state(move) == COPY_ABSENT && copy->marked)
                        source_withdraw(move, source_restart_clause(move));
                move->keep_off = restart && copy->original && stamped_state(move) != COPY_RUNNING;
                source_fail(move,
                            REFUSAL_FAILED,
                            restart ? "The shutdown was interrupted." : "Saving the VM was interrupted.");
                handover_enter(agent, move, MOVE_RETURNING);
        } else if (may_have_been_handed_over(move))
                source_commit(agent, move, copy->retired);
        else if (!copy->marked || !was_stopped_by_this_move(move))
                leave_stopped(agent, move);
        else {
                progress->gone = true;
                handover_enter(agent,
                               move,
                               progress->cancelled || move->may_have_run ? MOVE_RETURNING : MOVE_LOADING);
        }
}

void source_advance_transferring(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;
        bool begun = task_in(progress->issued, TASK_TRANSFER) || progress->restored;

        if (begun) {
                if (move_is_live(move))
                        advance_migration(agent, move);
                else
                        advance_save_or_shutdown(agent, move);

                /* The repeated order tells the target that the source still watches the transfer. */
                if (move->state == MOVE_TRANSFERRING)
                        source_repeat(agent, move, STEP_BEGIN);
        } else if (progress->write_error || progress->cancelled || progress->gone) {
                if (progress->write_error)
                        handover_explain(move,
                                         REFUSAL_FAILED,
                                         "The journal can't be written: %s",
                                         progress->write_error);
                source_fail(move, REFUSAL_STALE, "The VM has left this host.");
                move->outcome = OUTCOME_CANCELLED;
                handover_enter(agent, move, MOVE_ABORTING);
        } else if (move->durable) {
                progress->convergence.sent_usec = agent->now_usec;
                handover_task(agent, move, TASK_TRANSFER);
                (void) handover_send_due(agent, move);
                agent->mover_wake_usec = 0;
        }
}

/* The VM has changed since its offer, and the transfer hasn't touched it. Nothing is restored, since the
 * old manifest would undo that change. */
static void cancel_untouched(Agent *agent, Move *move, const char *why) {
        Vm *vm = agent_vm(agent, move->vm_id);

        move->outcome = OUTCOME_CANCELLED;
        handover_explain(move, REFUSAL_STALE, "%s", why);
        if (vm)
                backoff_remember_failure(agent, vm, NULL, move);
        handover_enter(agent, move, MOVE_ABORTING);
}

void source_transfer_observed(Agent *agent, Move *move, const TaskResult *result) {
        MoveProgress *progress = move->progress;
        const Observation *copy = &result->copy;
        CopyState state = stamped_state(move);

        if (result->outdated) {
                cancel_untouched(agent, move, strempty(result->error));
                return;
        }
        if (progress->edited && (copy_is_active(copy) || !move_is_live(move)))
                source_withdraw(move, edits_describe(move->offer->manifest, progress->edited));
        if (result->kind == TASK_TRANSFER && !isempty(result->error) && move->refusal == REFUSAL_NONE)
                handover_explain(move, REFUSAL_FAILED, "%s", result->error);

        /* The call has ended and the VM is still here, so whatever happens to it now is not this move's. */
        if (result->kind == TASK_TRANSFER && result->acted && move_is_live(move) && copy_is_active(copy))
                move->may_have_run = true;
        move->migrated = move->migrated || (copy->migrated && !move->may_have_run);

        if (state == COPY_LEAVING) {
                convergence_note(&progress->convergence, copy, agent->now_usec);
                progress->succeeded &= ~(1U << TASK_ADOPT);
        }
        if (state == COPY_LEAVING && copy->paused && !move->paused && move_is_live(move)) {
                move->paused = true;
                progress->send_usec = 0;
                handover_remark(move, "Somebody paused the VM during its migration.");
                handover_persist(agent, move);
        }
}

void source_advance_loading(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        usec_t heard_usec = MAX(progress->heard_usec, progress->entered_usec);
        usec_t stopping_usec =
                MAX(move->estimate.duration_usec, usec_sub(progress->entered_usec, move->started_usec));
        usec_t allowed_usec = LOAD_USEC + LOAD_FACTOR * MIN(stopping_usec, USEC_PER_DAY);

        if (move->may_have_run)
                source_withdraw(move, source_restart_clause(move));
        if (progress->unrecorded)
                source_fail(move, REFUSAL_FAILED, "The target has no record of the move.");
        if (handover_due(agent, heard_usec + ANSWER_TIMEOUT_USEC) ||
            handover_due(agent, progress->entered_usec + allowed_usec))
                source_fail(move, REFUSAL_FAILED, "The target didn't load the VM in time.");

        /* Before the agent's restart, it had got as far as loading the VM here again. */
        bool was_returning = progress->restored && task_in(progress->succeeded, TASK_OBSERVE) &&
                             stamped_state(move) != COPY_ABSENT && !progress->copy.original;

        if (progress->cancelled || was_returning)
                handover_enter(agent, move, MOVE_RETURNING);
        else if (progress->restored && !task_in(progress->succeeded, TASK_OBSERVE))
                handover_task(agent, move, TASK_OBSERVE);
        else if (progress->restored && may_have_been_handed_over(move) &&
                 progress->copy.state == COPY_ABSENT)
                source_commit(agent, move, progress->copy.retired);
        else if (progress->restored && (copy_is_active(&progress->copy) || !progress->copy.marked ||
                                        !was_stopped_by_this_move(move)))
                leave_stopped(agent, move);
        else
                source_repeat(agent, move, STEP_LOAD);
}
