/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Notes when a move's guest stops and when it runs again, and adds up the time between. */

#include "policy/move/downtime.h"

#include "policy/move/handover.h"

/* A guest that was paused, saved or shut off anyway loses no time to its move. */
static bool would_run(const Move *move) {
        return !move->paused && !(move->offer->manifest && move->offer->manifest->paused);
}

/* Any news of the stop may come late, so the earliest time counts. */
static void note_stopped(Move *move, usec_t at_usec) {
        if (would_run(move) && (move->stopped_usec == 0 || at_usec < move->stopped_usec))
                move->stopped_usec = MAX(at_usec, 1);
}

static void note_running(Move *move, usec_t at_usec) {
        if (move->stopped_usec > 0 && would_run(move))
                move->downtime_usec = usec_add(move->downtime_usec, usec_sub(at_usec, move->stopped_usec));
        move->stopped_usec = 0;
}

void downtime_vm_paused(Agent *agent, const char *vm_id, usec_t at_usec) {
        Move *move = agent_open_move(agent, vm_id);

        /* Whoever pauses a guest that is to shut down, it isn't the move. */
        if (move && move->state == MOVE_TRANSFERRING && move->estimate.mechanism != MECHANISM_RESTART)
                note_stopped(move, at_usec);
}

void downtime_vm_resumed(Agent *agent, const char *vm_id, usec_t at_usec) {
        Move *move = agent_open_move(agent, vm_id);

        if (move && move->state != MOVE_DONE)
                note_running(move, at_usec);
}

void downtime_source_gone(Move *move, usec_t at_usec) {
        if (move->state != MOVE_TRANSFERRING || move_is_delegated(move))
                return;

        if (move->estimate.mechanism == MECHANISM_RESTART)
                note_stopped(move, at_usec);
        else if (move->estimate.mechanism == MECHANISM_SUSPEND && move->stopped_usec == 0)
                note_stopped(move, move->started_usec); /* a save begins by pausing the guest */
}

void downtime_observed(const Agent *agent, Move *move, const TaskResult *result) {
        if (result->kind == TASK_OBSERVE_PEER || move->state == MOVE_DONE)
                return;

        /* The guest began to run at some time while this agent was away. */
        if (result->copy.state == COPY_RUNNING && move->progress->restored && result->kind != TASK_RESUME)
                move->stopped_usec = 0;

        /* An observation that began before the guest stopped may still show it running. */
        if (result->copy.state == COPY_RUNNING &&
            move->progress->issued_usec[result->kind] >= move->stopped_usec)
                note_running(move, agent->now_usec);
        else if (result->copy.state == COPY_ABSENT)
                downtime_source_gone(move, agent->now_usec);
        else if (result->copy.state == COPY_PAUSED && move->state == MOVE_RECEIVING && move_is_live(move))
                note_stopped(move, agent->now_usec); /* the commit may be delayed, or never come */
}

usec_t downtime_so_far_usec(const Agent *agent, const Move *move) {
        return move->stopped_usec > 0 ? MAX(usec_sub(agent->now_usec, move->stopped_usec), 1) : 0;
}

void downtime_ordered(const Agent *agent, Move *move, const Order *order) {
        /* Orders are repeated, even after the guest has begun to run here. */
        if (order->outage_usec == 0 || move->state == MOVE_DONE || move->downtime_usec > 0 ||
            move->progress->resumed)
                return;

        move->progress->outage_told = true;
        note_stopped(move, usec_sub(agent->now_usec, order->outage_usec));
}

void downtime_arrived(const Agent *agent, Move *move, usec_t reported_usec) {
        if (!would_run(move))
                move->downtime_usec = 0;
        else if (reported_usec > 0)
                move->downtime_usec = reported_usec;
        else if (!move_is_live(move))
                note_running(move, agent->now_usec);
        else if (!move->progress->outage_told || move->downtime_usec == 0)
                /* libvirt's figure makes up for the source's. It rests on both clocks, so it is bounded. */
                move->downtime_usec =
                        usec_add(move->downtime_usec, MIN(move->switchover_usec, move->duration_usec));
        move->stopped_usec = 0;
}
