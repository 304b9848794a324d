/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Has a VM's manager move it, and watches the result. */

#include "policy/move/delegate.h"

#include "policy/host/annotations.h"
#include "policy/move/handover.h"
#include "policy/move/script.h"
#include "policy/move/source.h"
#include "policy/move/target.h"

/* How long a VM that has left the source has to turn up. A manager may stop it here and start it there. */
#define ARRIVAL_USEC (2 * USEC_PER_MINUTE)

/* --- The source --- */

static void finish(Agent *agent, Move *move, Outcome outcome) {
        source_send(agent, move, move->progress->target_state == TARGET_ARRIVED ? STEP_FORGET : STEP_ABORT);
        move->duration_usec = usec_sub(agent->now_usec, move->started_usec);
        source_finish(agent, move, outcome);
}

static void begin(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;

        if (progress->write_error)
                handover_explain(
                        move, REFUSAL_FAILED, "The journal can't be written: %s", progress->write_error);
        else if (progress->gone || isempty(agent->settings->move_command))
                handover_explain(move, REFUSAL_STALE, "The VM or MoveCommand= has gone.");
        else {
                if (move->durable) {
                        progress->commanded = true;
                        script_run_move_command(agent, move);
                }
                return;
        }
        finish(agent, move, OUTCOME_CANCELLED);
}

static void give_up_here(Agent *agent, Move *move) {
        if (move->progress->target_state == TARGET_ARRIVED)
                handover_explain(move,
                                 REFUSAL_FAILED,
                                 "The VM is active both here and on %s. Have %s stop one of the two.",
                                 move->peer,
                                 move->offer->manager);
        else if (!move->progress->cancelled)
                handover_explain(move,
                                 REFUSAL_FAILED,
                                 "%s didn't move the VM within MoveTimeout=. It still runs here.",
                                 move->offer->manager);
        finish(agent, move, OUTCOME_FAILED);
}

static void give_up_gone(Agent *agent, Move *move) {
        handover_explain(move,
                         move->migrated ? REFUSAL_FAILED : REFUSAL_STALE,
                         "The VM has %s, and %s didn't see it arrive. Ask %s where it is.",
                         move->migrated ? "left this host" : "stopped here",
                         move->peer,
                         move->offer->manager);
        finish(agent, move, move->migrated ? OUTCOME_FAILED : OUTCOME_STOPPED);
}

static void advance_source(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;
        bool here = agent_vm(agent, move->vm_id), arrived = progress->target_state == TARGET_ARRIVED;
        usec_t deadline_usec = usec_add(progress->entered_usec, agent->settings->move_timeout_usec);

        /* After a restart the command may have run, so it isn't run again. */
        if (!progress->commanded && !progress->restored)
                begin(agent, move);
        else if (agent->host_up && !here && arrived) {
                handover_explain(move, REFUSAL_NONE, "%s moved it.", move->offer->manager);
                finish(agent, move, OUTCOME_MOVED);
        } else if (agent->host_up && !here) {
                if (handover_due(agent, MAX(progress->gone_usec, progress->entered_usec) + ARRIVAL_USEC))
                        give_up_gone(agent, move);
        } else if (agent->host_up &&
                   ((progress->cancelled && !arrived) || handover_due(agent, deadline_usec)))
                give_up_here(agent, move);

        /* The repeated order renews the booking. */
        if (move->state != MOVE_DONE && handover_send_due(agent, move))
                source_send(agent, move, STEP_BEGIN);
}

void delegate_commanded(Move *move, const char *failure) {
        if (!failure || move->state != MOVE_TRANSFERRING)
                return;

        move->progress->cancelled = true;
        handover_explain(move, REFUSAL_FAILED, "MoveCommand= failed. %s", failure);
}

void delegate_report(Move *move, const Report *report) {
        if (report->target_state == TARGET_ARRIVED)
                move->progress->target_state = TARGET_ARRIVED;
}

/* --- The target --- */

static void advance_target(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        bool here = agent_vm(agent, move->vm_id);

        if (here && (progress->copy.state == COPY_RUNNING ||
                     (progress->copy.state == COPY_PAUSED && move->paused))) {
                annotations_arrived(agent, move);
                target_finish(agent, move, OUTCOME_MOVED);
        } else if (progress->step == STEP_ABORT || progress->forgotten || progress->write_error ||
                   (!here && handover_due(agent, progress->heard_usec + LEASE_USEC))) {
                handover_explain(move, REFUSAL_FAILED, "%s didn't bring the VM here.", move->offer->manager);
                target_finish(agent, move, OUTCOME_FAILED);
        } else if (here)
                handover_task(agent, move, TASK_OBSERVE);
}

void delegate_advance(Agent *agent, Move *move) {
        if (move->incoming)
                advance_target(agent, move);
        else
                advance_source(agent, move);
}
