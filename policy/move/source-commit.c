/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The source hands the VM over: its own copy has ended, and it waits for the target to confirm that it
 * has the VM. */

#include "policy/move/source-commit.h"

#include "policy/move/edits.h"
#include "policy/move/handover.h"
#include "policy/move/mover.h"
#include "policy/move/source.h"

/* How long a target has to make the edits. One of an earlier release never does. */
#define EDITS_TIMEOUT_USEC (10 * USEC_PER_SEC)

/* How long the target has to say what it holds, before a move whose copy ended unexplained is unsettled. */
#define DOUBT_USEC (10 * USEC_PER_SEC)

void source_commit(Agent *agent, Move *move, bool fresh) {
        move->fresh = fresh;
        if (!move_is_live(move)) {
                handover_enter(agent, move, MOVE_COMMITTING);
                return;
        }

        /* The guest stands still until this arrives, so it goes ahead of the write. */
        move->duration_usec = usec_sub(agent->now_usec, move->started_usec);
        source_send(agent, move, STEP_COMMIT);
        handover_enter(agent, move, MOVE_COMMITTING);
        (void) handover_send_due(agent, move);
}

static void take_back(Agent *agent, Move *move) {
        const Observation *copy = &move->progress->copy;

        if (!move->fresh && copy->state == COPY_ABSENT && copy->stop == STOP_MIGRATED)
                source_withdraw(move, "migrated the VM elsewhere");

        /* An operator who has given the VM up here may know that it runs on a third host. */
        move->keep_off = move->keep_off || !move->fresh || move->resolved;
        handover_enter(agent, move, MOVE_RETURNING);
}

void source_commit_observed(Agent *agent, Move *move, const TaskResult *result) {
        MoveProgress *progress = move->progress;
        const Observation *copy = &result->copy;

        if (result->kind != TASK_DISCARD || move_is_live(move) || move->resolved)
                return;

        if (!isempty(result->error) || copy->state == COPY_UNKNOWN)
                progress->may_be_retired = true;
        else if (copy->state == COPY_ABSENT && !copy->defined && !copy->superseded && !copy->retired &&
                 (progress->may_be_retired || !copy->marked)) {
                /* Nothing tells whether larsd has undefined it, or somebody else. */
                move->fresh = false;
                handover_persist(agent, move);
        }
}

void source_plan_discard(const Move *move, Task *task) {
        const MoveProgress *progress = move->progress;

        /* For as long as the VM can still stay here, any edit stops the discard and so keeps it here. */
        if (!move_is_live(move) && progress->target_state != TARGET_ARRIVED && !move->resolved)
                record_assign(&task->edited, NULL);
        task->keep_definition = task->edited && !progress->edits_arrived;
}

/* Returns a clause on what somebody has done that keeps the VM here, or NULL. */
static const char *interference(const Move *move) {
        const MoveProgress *progress = move->progress;
        const Observation *copy = &progress->copy;
        bool ending = move_is_live(move) && move->fresh && copy->original && copy->move_id == move->id;

        if ((copy_is_active(copy) && !ending) || copy->superseded ||
            (!move_is_live(move) && move->may_have_run))
                return source_restart_clause(move);
        if (move_is_live(move) || !move->fresh || copy->retired || move->resolved ||
            !task_in(progress->succeeded, TASK_DISCARD))
                return NULL;
        if (progress->edited)
                return edits_describe(move->offer->manifest, progress->edited);
        return copy->defined && !copy->marked ? "defined the VM again on this host" : NULL;
}

/* Returns true once the edits have arrived, or won't. */
static bool send_edits(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;

        if (!progress->edited || progress->edits_arrived || move->outcome != OUTCOME_MOVED ||
            !edits_can_travel(move->offer->manifest, progress->edited))
                return true;

        if (!progress->sent_edits) {
                progress->sent_edits = record_ref(progress->edited);
                progress->edits_usec = agent->now_usec;
                progress->send_usec = progress->sends = 0;
        }
        if (handover_due(agent, progress->edits_usec + EDITS_TIMEOUT_USEC))
                return true;
        source_repeat(agent, move, STEP_COMMIT);
        return false;
}

/* The pre-flight never saw these. */
static void remark_on_new_files(Move *move) {
        LIST_FOREACH(const Need, need, move->progress->edited->needs)
                if ((need_kind(need) == NEED_DISK || need_kind(need) == NEED_MEDIUM) &&
                    !needs_find(move->offer->manifest->needs, need_kind(need), need->name))
                        handover_remark(move,
                                        "Its definition now names %s, which larsd has NOT copied. Make sure "
                                        "that %s has it before the VM is next started.",
                                        strempty(need->name),
                                        move->peer);
}

static void finish_arrived(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;

        if (progress->edited && !progress->tidied)
                handover_remark(move,
                                progress->edits_arrived
                                        ? "Somebody %s as it left, and that was done on %s too."
                                        : "Somebody %s as it left, and larsd could NOT do that on %s. Do it "
                                          "again there.",
                                edits_describe(move->offer->manifest, progress->edited),
                                move->peer);
        else if ((progress->sent_edits || progress->target_edited) && !progress->tidied)
                handover_remark(
                        move,
                        "Somebody %s as it left and then took that back, which larsd could NOT do on %s.",
                        progress->sent_edits ? edits_describe(move->offer->manifest, progress->sent_edits)
                                             : "changed the VM",
                        move->peer);
        if (progress->edited && !progress->tidied)
                remark_on_new_files(move);
        if (progress->copy.defined)
                handover_remark(
                        move, "The VM has been used on %s since, so it is left defined there.", agent->name);
        source_send(agent, move, STEP_FORGET);

        /* libvirt may have yet to report its end. A copy that somebody has brought here since is another
         * matter. */
        if (agent_vm(agent, move->vm_id) && !progress->gone && !progress->restored &&
            !copy_is_active(&progress->copy))
                mover_vm_gone(agent, move->vm_id, ENDING_MIGRATED, 0);
        move->arrived = true;
        source_finish(agent, move, move->outcome);
}

/* Whether a DISCARD has done all that it may. */
static bool is_discarded(const Move *move) {
        const MoveProgress *progress = move->progress;
        const Observation *copy = &progress->copy;

        return task_in(progress->succeeded, TASK_DISCARD) && copy->state == COPY_ABSENT &&
               (copy->retired || !copy->marked || copy->superseded);
}

static void advance_arrived(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        bool active = task_in(progress->succeeded, TASK_DISCARD) && copy_is_active(&progress->copy);

        if (!send_edits(agent, move))
                return;

        if (is_discarded(move) || (active && move->resolved)) {
                finish_arrived(agent, move);
                return;
        }
        if (active)
                handover_unsettle(agent,
                                  move,
                                  "The VM is active here, although it was handed over to %s. If it is "
                                  "active there too, destroy one of the two. Then resolve this move.",
                                  move->peer);
        else if (progress->copy.defined && progress->edited && edits_have_snapshots(progress->edited))
                handover_unsettle(
                        agent,
                        move,
                        "The VM runs on %s, but somebody took a snapshot or checkpoint of it here as "
                        "it left. That is not valid, since the VM still writes to its old disks. "
                        "Delete it here with \"virsh snapshot-delete --metadata\" or \"virsh "
                        "checkpoint-delete --metadata\", and the move ends.",
                        move->peer);
        handover_task(agent, move, TASK_DISCARD);
}

static void await_target(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;

        if (progress->unrecorded)
                handover_unsettle(
                        agent,
                        move,
                        "%s has no record of the move, so one of the two databases may come from a "
                        "backup. larsd starts nothing. Look for the VM on all hosts.",
                        move->peer);
        else if (!move->fresh && handover_due(agent, progress->entered_usec + DOUBT_USEC))
                handover_unsettle(agent,
                                  move,
                                  "The VM is no longer active here, and nothing shows where it went. larsd "
                                  "starts nothing until %s says what it has.",
                                  move->peer);
        source_repeat(agent, move, STEP_COMMIT);
}

void source_advance_committing(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        const Peer *target = agent_peer(agent, move->peer);
        const char *clause = interference(move);

        if (progress->target_state == TARGET_ARRIVED) {
                advance_arrived(agent, move);
                return;
        }
        if (clause)
                source_withdraw(move, clause);

        /* The hook holds back a guarded VM, so its definition can wait here in case the VM never arrives.
         * Otherwise undefining comes after the write wherever a restart could take the VM back. */
        bool waits = !move->fresh || (move_is_live(move) && move_is_guarded(move) && !move->resolved);
        if (progress->target_state == TARGET_DROPPED && !move->fresh && progress->copy.state == COPY_UNKNOWN)
                handover_task(agent, move, TASK_OBSERVE);
        else if (clause || progress->target_state == TARGET_DROPPED) {
                if (!task_in(progress->running, TASK_DISCARD))
                        take_back(agent, move);
        } else if (!waits && !is_discarded(move)) {
                if (move->durable || move_is_live(move))
                        handover_task(agent, move, TASK_DISCARD);
                if (move_is_live(move))
                        await_target(agent, move);
        } else if (move->resolved && move->fresh && (progress->unrecorded || !(target && target->up))) {
                handover_explain(move,
                                 REFUSAL_UNREACHABLE,
                                 "The operator gave the VM up to %s, which doesn't confirm that it has it.",
                                 move->peer);
                source_finish(agent, move, OUTCOME_STOPPED);
        } else {
                if (waits)
                        handover_task(agent, move, TASK_OBSERVE);
                await_target(agent, move);
        }
}
