/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sends an outgoing move's orders, and takes in what the target and libvirt report. */

#include "policy/move/source.h"

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/move/copied-disks.h"
#include "policy/move/delegate.h"
#include "policy/move/downtime.h"
#include "policy/move/edits.h"
#include "policy/move/handover.h"
#include "policy/move/mover-callbacks.h"
#include "policy/move/mover.h"
#include "policy/move/offer.h"
#include "policy/move/source-commit.h"
#include "policy/move/source-rollback.h"
#include "policy/move/source-transfer.h"

/* A libvirt call that has to wait for a migration takes effect within this time of its end. */
#define WAITING_CALL_USEC (5 * USEC_PER_SEC)

static Backlog backlog_of(const Agent *agent, const Move *move) {
        if (reason_info(move->reason)->evacuates)
                return agent->status.backlog;
        if (reason_info(move->reason)->background)
                return (Backlog){ 0 };
        return (Backlog){ 1, move->estimate.duration_usec, 1 };
}

void source_send(Agent *agent, const Move *move, OrderStep step) {
        source_send_to(agent, move, move->peer, step);
}

void source_send_to(Agent *agent, const Move *move, const char *peer, OrderStep step) {
        _cleanup_record_ Order *order = record_new(&order_schema);

        *order = (Order){
                .move_id = move->id,
                .step = step,
                .offer = step == STEP_OFFER && move->state == MOVE_OFFERED ? record_ref(move->offer) : NULL,
                .fresh = move->fresh,
                .paused = move->paused && !reason_info(move->reason)->starts_vm,
        };
        if ((order->offer || step == STEP_COMMIT) && annotations_entry(agent, move->vm_id))
                order->annotations = annotations_pack(agent, move->vm_id);
        if (step == STEP_COMMIT)
                order->edited = record_ref(move->progress->sent_edits);
        if (step == STEP_LOAD || step == STEP_COMMIT)
                order->outage_usec = downtime_so_far_usec(agent, move);
        if (step == STEP_BEGIN)
                order->backlog = backlog_of(agent, move);
        actions_send(agent->actions, peer, order);
}

void source_repeat(Agent *agent, Move *move, OrderStep step) {
        if (handover_send_due(agent, move))
                source_send(agent, move, step);
}

void source_finish(Agent *agent, Move *move, Outcome outcome) {
        handover_finish(agent, move, outcome);
        mover_ended(agent, move);
}

void mover_cancel_move(Agent *agent, Move *move, const char *why) {
        if (move->incoming || move->state >= MOVE_TRANSFERRING || move->progress->cancelled)
                return;

        move->progress->cancelled = true;
        handover_explain(move, REFUSAL_STALE, "%s", why);
        agent->mover_wake_usec = 0;
}

bool source_can_withdraw(const Move *move) {
        return move->state < MOVE_TRANSFERRING ||
               (move->state < MOVE_COMMITTING && !move->migrated && !move_is_delegated(move));
}

bool mover_withdraw(Agent *agent, Move *move, const char *why) {
        if (move->state < MOVE_TRANSFERRING) {
                mover_cancel_move(agent, move, why);
                return true;
        }
        if (move->state == MOVE_RETURNING || move->state == MOVE_ABORTING)
                return true;
        if (!source_can_withdraw(move))
                return false;

        move->progress->cancelled = true;
        if (!move->unsettled)
                handover_explain(move, REFUSAL_STALE, "%s", why);
        agent->mover_wake_usec = 0;
        return true;
}

void source_fail(Move *move, Refusal refusal, const char *why) {
        move->progress->cancelled = true;
        if (move->refusal == REFUSAL_NONE)
                handover_explain(move, refusal, "%s", why);
}

void source_withdraw(Move *move, const char *clause) {
        move->progress->cancelled = true;
        if (move->refusal != REFUSAL_STALE)
                handover_explain(move, REFUSAL_STALE, "Somebody %s, so larsd withdrew the move.", clause);
}

const char *source_restart_clause(const Move *move) {
        return move->estimate.mechanism == MECHANISM_SUSPEND ? "started the VM again on this host (\"virsh "
                                                               "start\" discards the memory that was saved)"
                                                             : "started the VM again on this host";
}

static void note_edits(const Agent *agent, Move *move, const TaskResult *result) {
        MoveProgress *progress = move->progress;

        /* Nothing is compared without the mark, or once larsd has removed the definition. */
        if (!result->copy.marked || result->copy.retired || record_equal(progress->edited, result->edited))
                return;

        /* A copy that somebody has brought back has a definition of its own. */
        if (move->migrated && copy_is_active(&result->copy) && result->copy.move_id != move->id)
                return;

        /* Without the hook, a migration undefines the VM itself. */
        bool undefined_after = move_is_live(move) && !copy_is_active(&result->copy) && !result->copy.defined;
        if (undefined_after && !move_is_guarded(move))
                return;

        /* An undefine that waited for the migration was meant for the VM. A later one only tidies up. */
        record_assign(&progress->edited, result->edited);
        progress->tidied = undefined_after && !task_in(progress->running, TASK_TRANSFER) &&
                           agent->now_usec >= progress->migrated_usec + WAITING_CALL_USEC;
        progress->edits_arrived = progress->tidied;
}

void source_observed(Agent *agent, Move *move, const TaskResult *result) {
        if (result->kind == TASK_INSPECT)
                offer_inspected(agent, move, result);
        else if (result->kind == TASK_OBSERVE_PEER)
                move->progress->target = result->copy;
        else
                note_edits(agent, move, result);

        if (result->kind == TASK_INSPECT || result->kind == TASK_OBSERVE_PEER)
                return;

        move->progress->owns_mark |= result->copy.marked;
        if (move->state == MOVE_TRANSFERRING)
                source_transfer_observed(agent, move, result);
        else if (move->state == MOVE_COMMITTING)
                source_commit_observed(agent, move, result);
}

void source_advance(Agent *agent, Move *move) {
        switch (move->state) {
        case MOVE_INSPECTING:
        case MOVE_OFFERED:
        case MOVE_WAITING:
        case MOVE_STARTING:
                offer_advance(agent, move);
                break;
        case MOVE_TRANSFERRING:
                if (move_is_delegated(move))
                        delegate_advance(agent, move);
                else
                        source_advance_transferring(agent, move);
                break;
        case MOVE_LOADING:
                source_advance_loading(agent, move);
                break;
        case MOVE_COMMITTING:
                source_advance_committing(agent, move);
                break;
        case MOVE_RETURNING:
                source_advance_returning(agent, move);
                break;
        case MOVE_ABORTING:
                source_advance_aborting(agent, move);
                break;
        default:
                break;
        }
}

/* --- Reports and events --- */

static void on_arrived(Agent *agent, Move *move, const Report *report) {
        move->progress->target_state = TARGET_ARRIVED;
        move->outcome = report->stopped ? OUTCOME_STOPPED : OUTCOME_MOVED;
        move->bytes = MAX(move->bytes, report->bytes);
        if (move->duration_usec == 0)
                move->duration_usec = usec_sub(agent->now_usec, move->started_usec);
        if (move_is_live(move) && report->switchover_usec > 0)
                move->switchover_usec = MIN(report->switchover_usec, move->duration_usec);
        if (!report->stopped)
                downtime_arrived(agent, move, report->outage_usec);

        if (move->state != MOVE_COMMITTING)
                handover_enter(agent, move, MOVE_COMMITTING);
        handover_explain(move,
                         !report->stopped                   ? REFUSAL_NONE
                         : report->refusal == REFUSAL_STALE ? REFUSAL_STALE
                                                            : REFUSAL_FAILED,
                         "%s",
                         strempty(report->detail));
        if (!report->stopped && reason_info(move->reason)->older_qemu == OLDER_QEMU_LAST_RESORT &&
            move->offer->last_resort)
                handover_explain(
                        move, REFUSAL_NONE, "Only %s could take it, and its QEMU is older.", move->peer);
}

static void on_report(Agent *agent, Move *move, const Report *report) {
        MoveProgress *progress = move->progress;
        Error why;

        /* The target keeps no durable record of a refusal, so a refusal may be a late message from before
         * it agreed to the transfer. */
        bool dropped = report->target_state == TARGET_DROPPED && report->begun;

        if (progress->edited && report->edits == edits_digest(progress->edited))
                progress->edits_arrived = true;
        progress->target_edited |= report->edits != 0;
        if (progress->target_state == TARGET_ARRIVED || progress->target_state == TARGET_DROPPED)
                return;

        progress->unrecorded = report->target_state == TARGET_UNKNOWN ||
                               (report->target_state == TARGET_DROPPED && !dropped);
        if (report->target_state == TARGET_ARRIVED)
                on_arrived(agent, move, report);
        else if (dropped || (progress->unrecorded && move->state == MOVE_ABORTING)) {
                progress->target_state = TARGET_DROPPED;
                move->taken = move->taken || report->taken;
                error_format(&why, "%s gave the move up: %s", move->peer, strempty(report->detail));
                source_fail(move,
                            report->refusal == REFUSAL_STALE ? REFUSAL_STALE : REFUSAL_FAILED,
                            why.message);
        } else if (report->target_state == TARGET_READY && report->stopped && move->state == MOVE_LOADING &&
                   (!progress->restored || task_in(progress->succeeded, TASK_OBSERVE))) {
                move->taken = report->taken;
                source_withdraw(move,
                                report->taken ? "took charge of the target's copy"
                                              : "destroyed the target's copy");
        } else if (report->target_state == TARGET_LOADED && move->state == MOVE_LOADING &&
                   !move->may_have_run)
                source_commit(agent, move, true);
        else if (report->target_state == TARGET_IN_DOUBT && move->state == MOVE_COMMITTING && !move->fresh)
                handover_unsettle(agent,
                                  move,
                                  "The VM ended here, and nothing shows that this move ended it. %s holds a "
                                  "paused copy, which may be stale.",
                                  move->peer);
}

void source_report(Agent *agent, Peer *peer, const Report *report) {
        Move *move = agent_move(agent, report->move_id);
        bool settled = report->target_state == TARGET_ARRIVED || report->target_state == TARGET_DROPPED;

        if (move && (move->incoming || !streq(move->peer, peer->name))) {
                if (!move->incoming)
                        offer_alternate_report(agent, move, peer, report);
                return;
        }

        if (move && move->state != MOVE_DONE) {
                move->progress->heard_usec = agent->now_usec;
                agent->mover_wake_usec = 0;
                copied_disks_note_findings(move, report);
                if (move->state < MOVE_TRANSFERRING)
                        offer_report(agent, move, report);
                else if (move_is_delegated(move))
                        delegate_report(move, report);
                else
                        on_report(agent, move, report);
                return;
        }

        /* The target keeps its record until told, so that it can answer a source that has restarted. */
        if (report->target_state == TARGET_UNKNOWN || (settled && !report->begun) || agent->store_error ||
            (move && move_is_open(move)))
                return;

        OrderStep step = STEP_FORGET;
        if (move && !settled && move->outcome != OUTCOME_MOVED)
                step = move->fresh && move->resolved && move->refusal == REFUSAL_UNREACHABLE ? STEP_COMMIT
                                                                                             : STEP_ABORT;
        source_send(agent, move ? move : &(Move){ .id = report->move_id, .peer = peer->name }, step);
}

static Move *outgoing_move(const Agent *agent, const char *vm_id) {
        Move *move = agent_open_move(agent, vm_id);

        return move && !move->incoming && move->state != MOVE_DONE ? move : NULL;
}

void source_migrated_out(Agent *agent, const char *vm_id) {
        Move *move = outgoing_move(agent, vm_id);

        if (move && move->state == MOVE_TRANSFERRING && move_is_live(move) &&
            task_in(move->progress->running, TASK_TRANSFER)) {
                move->migrated = true;
                agent->mover_wake_usec = 0;
        }
}

bool source_vm_gone(Agent *agent, const char *vm_id, Ending ending, usec_t at_usec) {
        Move *move = outgoing_move(agent, vm_id);

        agent->mover_wake_usec = 0;
        if (!move || move->state < MOVE_TRANSFERRING || move->state >= MOVE_RETURNING)
                return false;

        MoveProgress *progress = move->progress;
        progress->gone_usec = progress->gone ? MIN(progress->gone_usec, at_usec) : at_usec;
        progress->gone = true;
        progress->repeat_usec = 0;
        downtime_source_gone(move, at_usec);

        /* Of larsd's own transfer this proves nothing: the migration may have been somebody else's. */
        if (move_is_delegated(move) && ending == ENDING_MIGRATED)
                move->migrated = true;
        return !move_is_live(move) || move->migrated || ending == ENDING_MIGRATED;
}

void source_vm_seen(Agent *agent, const VmInfo *info) {
        Move *move = outgoing_move(agent, info->id);

        if (!move)
                return;
        agent->mover_wake_usec = 0;

        /* If the operator has paused it, the target must learn that before the migration ends. */
        if (info->paused && !move->paused && move->state == MOVE_TRANSFERRING)
                move->progress->repeat_usec = 0;

        /* Somebody has started the VM since it was saved, so the image is stale. */
        if (!move_is_live(move) && move->progress->gone && info->move_id != move->id &&
            !move->may_have_run) {
                move->may_have_run = true;
                handover_persist(agent, move);
        }
}

void source_resolve(Agent *agent, Move *move, bool keep) {
        move->resolved = true;
        if (move->state == MOVE_ABORTING || move->progress->target_state == TARGET_ARRIVED) {
                agent->mover_wake_usec = 0;
                return;
        }

        /* A VM that won't load is left defined, for the operator to start. */
        if (keep && move->state == MOVE_RETURNING)
                move->may_have_run = true;
        /* So is one that may have run on the target, since its image would then be stale. */
        if (keep && move->state == MOVE_COMMITTING && (!move->fresh || move->progress->unrecorded))
                move->keep_off = true;
        move->fresh = !keep;
        move->taken = move->taken && !keep;
        handover_enter(agent, move, keep ? MOVE_RETURNING : MOVE_COMMITTING);
        if (keep)
                handover_explain(move, REFUSAL_FAILED, "The operator kept the VM on this host.");
}
