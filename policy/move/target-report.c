/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tells the source how a move stands on the target. */

#include "policy/move/target-report.h"

#include "base/alloc.h"
#include "policy/move/edits.h"
#include "policy/move/handover.h"
#include "policy/move/target-copy.h"

static TargetState final_state(const Move *move) {
        if (move->outcome == OUTCOME_POSSIBLE)
                return TARGET_POSSIBLE;
        return move->outcome == OUTCOME_MOVED || move->outcome == OUTCOME_STOPPED ? TARGET_ARRIVED
                                                                                  : TARGET_DROPPED;
}

TargetState target_state_to_report(const Move *move) {
        const MoveProgress *progress = move->progress;

        if (move->state == MOVE_DONE)
                return move_is_open(move) ? TARGET_UNKNOWN : final_state(move);
        if (move->state == MOVE_BOOKED && move->durable)
                return TARGET_BOOKED;
        if (move->state == MOVE_ADOPTING && !move_is_live(move) && progress->step != STEP_COMMIT)
                return TARGET_IN_DOUBT;
        if (move->state != MOVE_RECEIVING || !move->durable)
                return TARGET_UNKNOWN;
        /* Fetching a base can take long, and the source waits for as long as it hears from the target. */
        if (target_lacks_disks(move))
                return TARGET_BOOKED;
        if (stamped_state(move) != COPY_PAUSED)
                return TARGET_READY;
        if (progress->step == STEP_COMMIT)
                return TARGET_IN_DOUBT;
        return move_is_live(move) ? TARGET_READY : TARGET_LOADED;
}

void target_send_report(Agent *agent, const Move *move, TargetState target_state) {
        _cleanup_record_ Report *report = record_new(&report_schema);
        bool ended = move->state == MOVE_RECEIVING && target_loaded_copy_was_ended(move);

        *report = (Report){
                .move_id = move->id,
                .target_state = target_state,
                .refusal = move->refusal,
                .detail = move->state == MOVE_DONE ? xstrdup(move->detail) : NULL,
                .begun = move->started_usec > 0,
                .stopped = move->outcome == OUTCOME_STOPPED || ended,
                .edits = move->progress && move->progress->edits_arrived
                                 ? edits_digest(move->progress->edited)
                                 : 0,
                .taken = move->taken || (ended && target_is_taken(move)),
                .bytes = move->bytes,
                .switchover_usec = move->switchover_usec,
                .outage_usec = move->downtime_usec,
                .findings = move->progress ? move->progress->findings : (TargetFindings){ 0 },
        };
        report->findings.overlays = true;
        actions_send(agent->actions, move->peer, report);
}

void target_report_if_due(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;
        TargetState target_state = target_state_to_report(move);

        if (target_state == TARGET_UNKNOWN)
                return;

        bool repeated = move->started_usec > 0 && !move->acknowledged && handover_send_due(agent, move);
        if (repeated || target_state != progress->target_state)
                target_send_report(agent, move, target_state);
        progress->target_state = target_state;
}
