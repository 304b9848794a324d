/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The target's half of a move: takes in the source's orders and libvirt's reports, and advances the move
 * by its state. */

#include "policy/move/target.h"

#include "policy/host/annotations.h"
#include "policy/move/booking.h"
#include "policy/move/delegate.h"
#include "policy/move/downtime.h"
#include "policy/move/handover.h"
#include "policy/move/mover.h"
#include "policy/move/target-adopt.h"
#include "policy/move/target-drop.h"
#include "policy/move/target-receive.h"
#include "policy/move/target-report.h"

void target_finish(Agent *agent, Move *move, Outcome outcome) {
        if (move->started_usec > 0)
                move->duration_usec = usec_sub(agent->now_usec, move->started_usec);
        if (outcome == OUTCOME_MOVED)
                downtime_arrived(agent, move, 0);
        handover_finish(agent, move, outcome);
}

void target_observed(Agent *agent, Move *move, const TaskResult *result) {
        MoveProgress *progress = move->progress;

        if (result->kind != TASK_OBSERVE_PEER)
                progress->was_whole |= result->copy.defined || result->copy.state == COPY_PAUSED ||
                                       result->copy.state == COPY_RUNNING;

        if (result->kind == TASK_PROBE)
                booking_probed(agent, move, result);
        else if (result->kind == TASK_OBSERVE_PEER && move->state == MOVE_RECEIVING)
                target_observed_source(agent, move, &result->copy);
        else if (result->kind == TASK_EDIT && isempty(result->error)) {
                progress->edits_arrived = true;
                progress->target_state = TARGET_UNKNOWN;
        } else if (result->kind != TASK_OBSERVE_PEER && stamped_state(move) == COPY_RUNNING)
                progress->resumed = true;
}

/* Somebody else's copy may have come since the last observation. */
void target_finish_without_copy(Agent *agent, Move *move, Outcome outcome) {
        _cleanup_record_ VmInfo *info = TAKE_PTR(move->progress->info);
        bool foreign = info &&
                       (copy_is_active(&move->progress->copy) || info->move_id != move->id || info->leaving);

        target_finish(agent, move, outcome);
        if (foreign)
                mover_vm_seen(agent, info, 0);
}

/* Repeats here the edits that were made on the source. It tries once for each order that brings them, but
 * not while a later move has charge of the VM. */
static void make_edits(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;

        if (!progress->edits_wanted || move->outcome != OUTCOME_MOVED ||
            task_in(progress->running, TASK_EDIT))
                return;

        const Move *later = agent_open_move(agent, move->vm_id);
        if (later && later->started_usec > 0) {
                progress->edits_wanted = false;
                return;
        }
        handover_task(agent, move, TASK_EDIT);
        progress->edits_wanted = !task_in(progress->running, TASK_EDIT);
}

void target_advance(Agent *agent, Move *move) {
        if (move->state == MOVE_PROBING || move->state == MOVE_BOOKED)
                booking_advance(agent, move);
        else if (move->state == MOVE_RECEIVING && move_is_delegated(move))
                delegate_advance(agent, move);
        else if (move->state == MOVE_RECEIVING)
                target_advance_receiving(agent, move);
        else if (move->state == MOVE_ADOPTING)
                target_advance_adopting(agent, move);
        else if (move->state == MOVE_DROPPING)
                target_advance_dropping(agent, move);
        else
                make_edits(agent, move);
        target_report_if_due(agent, move);
}

static void on_order(Agent *agent, Move *move, const Order *order) {
        MoveProgress *progress = move->progress;

        progress->heard_usec = agent->now_usec;
        agent->mover_wake_usec = 0;

        /* The transfer has ended since the last observation, so that is out of date. */
        if (move->state == MOVE_RECEIVING && order->step >= STEP_COMMIT && order->step > progress->step &&
            !progress->forgotten) {
                progress->stale = progress->running;
                progress->copy.state = COPY_UNKNOWN;
        }

        if (order->step == STEP_FORGET) {
                progress->forgotten = true;
                move->acknowledged = move->state == MOVE_DONE;
                return;
        }

        if (order->step == STEP_BEGIN) {
                progress->asked_usec = progress->step < STEP_BEGIN ? agent->now_usec : progress->asked_usec;
                progress->backlog = order->backlog;
                progress->backlog.margin = fmax(order->backlog.margin, 1);
        }
        if (order->step == STEP_COMMIT && order->annotations && move->state == MOVE_RECEIVING) {
                record_unref(move->annotations);
                move->annotations = annotations_unpack(agent, order->annotations);
        }

        if (order->edited && !record_equal(order->edited, progress->edited) && move->state == MOVE_DONE &&
            !task_in(progress->running, TASK_EDIT)) {
                record_assign(&progress->edited, order->edited);
                progress->edits_arrived = false;
        }
        progress->edits_wanted = order->edited && progress->edited && !progress->edits_arrived;

        /* Orders can overtake each other; their steps only rise. */
        progress->step = MAX(progress->step, order->step);
        if (move->state != MOVE_DONE)
                move->paused = move->paused || order->paused;
        downtime_ordered(agent, move, order);

        if (move->state == MOVE_RECEIVING && progress->step == STEP_COMMIT && order->step == STEP_COMMIT &&
            order->fresh && !move_is_delegated(move)) {
                handover_enter(agent, move, MOVE_ADOPTING);
        } else if (target_state_to_report(move) != TARGET_UNKNOWN &&
                   target_state_to_report(move) == progress->target_state &&
                   !(move->state == MOVE_BOOKED && order->step == STEP_BEGIN && progress->sends++ == 0))
                target_send_report(agent, move, progress->target_state);
}

void target_order(Agent *agent, const Peer *peer, const Order *order) {
        Move *move = agent_move(agent, order->move_id);

        if (order->move_id == 0 || order->step == STEP_UNKNOWN ||
            (move && (!move->incoming || !streq(move->peer, peer->name))))
                return;

        if (move)
                on_order(agent, move, order);
        else if (order->step == STEP_OFFER && order->offer)
                booking_offered(agent, peer, order);
        else if (order->step != STEP_FORGET && !agent->store_error)
                target_send_report(
                        agent, &(Move){ .id = order->move_id, .peer = peer->name }, TARGET_UNKNOWN);
}

static bool awaits_copy(const Move *move, const char *vm_id) {
        return move->incoming && move->started_usec > 0 && !move_is_delegated(move) &&
               streq(move->vm_id, vm_id);
}

bool target_claims_copy(Agent *agent, const VmInfo *info) {
        LIST_FOREACH(Move, move, agent->moves) {
                if (!awaits_copy(move, info->id))
                        continue;

                /* A copy can turn up after its move was aborted. */
                if (move->state == MOVE_DONE && move->outcome == OUTCOME_FAILED &&
                    info->move_id == move->id && !info->leaving) {
                        move->progress->was_dropping = true;
                        handover_enter(agent, move, MOVE_DROPPING);
                }
                if (move->state == MOVE_DONE || move->progress->handed_over)
                        continue;

                move->progress->was_whole |= info->persistent || info->move_id != move->id;
                record_assign(&move->progress->info, info);
                move->progress->gone = false;
                return true;
        }
        return false;
}

void target_copy_gone(Agent *agent, const char *vm_id) {
        LIST_FOREACH(Move, move, agent->moves)
                if (awaits_copy(move, vm_id)) {
                        record_assign(&move->progress->info, NULL);
                        move->progress->gone = true;
                }
}

void target_resolve(Agent *agent, Move *move, bool keep) {
        move->resolved = true;
        if (keep) {
                move->progress->step = STEP_COMMIT;
                handover_enter(agent, move, MOVE_ADOPTING);
        } else
                target_drop(agent, move, "The operator dropped the copy here.");
}
