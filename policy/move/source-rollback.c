/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The source rolls a failed or withdrawn move back: it makes the VM whole here again, and has the target
 * drop its copy. */

#include "policy/move/source-rollback.h"

#include "policy/host/ownership.h"
#include "policy/move/edits.h"
#include "policy/move/handover.h"
#include "policy/move/mover.h"
#include "policy/move/source.h"

/* How long a look at the target's libvirt may delay the VM's return. */
#define TARGET_LOOK_USEC (5 * USEC_PER_SEC)

/* How long a target that is connected may take to drop its copy, before the VM returns regardless. */
#define DROP_USEC (10 * USEC_PER_SEC)

/* Whether this move has given the VM up here. Without the hook a migration does that as it ends. */
static bool is_retired(const Move *move) {
        const Observation *copy = &move->progress->copy;

        return copy->retired || (copy->marked && move->migrated && !move_is_guarded(move));
}

/* Whether the VM had a definition here that somebody other than larsd has removed. */
static bool was_undefined(const Move *move) {
        const Observation *copy = &move->progress->copy;

        return move->offer->manifest->persistent && !copy->defined && !is_retired(move);
}

/* Whether this move saved the VM or shut it down, and nobody has touched it since. */
static bool can_load(const Move *move) {
        const Observation *copy = &move->progress->copy;

        if (move_is_live(move) || move->keep_off || move->taken || move->may_have_run || was_undefined(move))
                return false;
        if (copy->superseded || copy->has_run || !copy->marked)
                return false;
        if (move->estimate.mechanism == MECHANISM_RESTART)
                return copy->stop == STOP_SHUTDOWN || !stop_was_requested(copy->stop);
        return copy->image && (copy->stop == STOP_SAVED || !stop_was_requested(copy->stop));
}

/* With no definition here, only the target can tell that the VM never ran there, unless this agent has
 * followed the move all along and knows that it sent no commit. */
static bool needs_target(const Move *move) {
        const MoveProgress *progress = move->progress;

        if (progress->target_state == TARGET_DROPPED || move->resolved || progress->copy.defined)
                return false;
        return is_retired(move) ||
               (progress->restored && progress->copy.state == COPY_ABSENT && can_load(move));
}

/* A transient VM that stops in larsd's hands is left where the operator can start it. So is one that was
 * asked to shut down and hasn't, since it still may. */
static bool transient_needs_definition(const Move *move) {
        const Observation *copy = &move->progress->copy;

        if (copy_is_active(copy))
                return move->estimate.mechanism == MECHANISM_RESTART && copy->original && copy->marked;
        if (copy->superseded || !copy->marked)
                return false;
        if (move_is_live(move))
                return move->migrated;
        return copy->stop != STOP_DESTROYED && copy->stop != STOP_MIGRATED;
}

/* libvirt resumes a guest whose migration fails, even one that somebody paused meanwhile. But if it failed
 * while the agent was down, the guest may have been at work for hours, and is left running. */
static bool must_stay_paused(const Move *move) {
        const MoveProgress *progress = move->progress;
        bool watched_migration = !progress->restored || progress->convergence.bytes > 0;

        return move->paused && move_is_live(move) && watched_migration;
}

void source_plan_adoption(const Move *move, Task *task) {
        const Observation *copy = &move->progress->copy;
        const VmManifest *manifest = task->edited ? task->edited : task->manifest;
        bool elsewhere =
                !copy_is_active(copy) && (move->taken || (copy->stop == STOP_MIGRATED && !move->migrated));

        if (!copy->defined && !elsewhere)
                task->define = manifest->persistent
                                       ? move->resolved || (is_retired(move) && !copy->superseded)
                                       : !task->manifest->persistent && transient_needs_definition(move);

        /* Undefining the VM has turned autostart off, and so has a move without the hook. But a VM that
         * somebody has brought back since it was undefined is as they want it. */
        bool brought_back = copy->superseded || (copy_is_active(copy) && copy->move_id != move->id);
        bool turned_off = is_retired(move) ? !brought_back : copy->marked && !move_is_guarded(move);
        task->autostart = manifest->autostart && !elsewhere && (task->define || turned_off);
        task->keep_definition =
                !copy->defined && !task->define && !copy_is_active(copy) &&
                (move->taken || is_retired(move) || (task->manifest->persistent && !copy->marked));
        task->keep_definition |= move->resolved && !isempty(task->manifest->snapshots);
        task->keep_paused = must_stay_paused(move);
}

static void explain_stopped(Move *move) {
        const Observation *copy = &move->progress->copy;
        const VmManifest *edited = move->progress->edited;
        const char *image = strempty(move->offer->manifest->image_path);
        bool explained = move->refusal == REFUSAL_STALE;

        if (!explained && move_is_live(move) && !move->migrated)
                handover_explain(move, REFUSAL_STALE, "The VM stopped during its migration.");
        else if (!explained && !move->taken)
                handover_explain(move, REFUSAL_FAILED, "The VM's process ended during the handover.");

        if (copy->defined)
                handover_remark(move,
                                move->taken || (copy->stop == STOP_MIGRATED && !move->migrated)
                                        ? "It is still defined on this host; don't start it here while it "
                                          "runs elsewhere."
                                        : "It is defined on this host, and larsd hasn't started it.");
        if (copy->image && edited && edits_replace_disk(move->offer->manifest, edited))
                handover_remark(move,
                                "Its memory was saved to %s, but don't restore that: the VM has been given "
                                "another disk since, as by a snapshot, and would write to the old one.",
                                image);
        else if (copy->image)
                handover_remark(move,
                                "Its memory was saved to %s. That image is kept, but restore it only if the "
                                "VM hasn't run since, and still has the same disks.",
                                image);
        else if (move->estimate.mechanism == MECHANISM_SUSPEND && !copy->superseded)
                handover_remark(move, "No whole image of it was found; remove any %s.", image);
}

static void returned(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        const Observation *copy = &progress->copy;
        bool active = copy_is_active(copy);

        /* The move holds the VM's room until the inventory does. */
        if (active && !agent_vm(agent, move->vm_id) &&
            !handover_due(agent, progress->issued_usec[TASK_ADOPT] + UNSETTLED_AFTER_USEC))
                return;

        handover_settle(move);
        if (move->estimate.mechanism == MECHANISM_SUSPEND && copy->state == COPY_RUNNING)
                mover_set_guest_clock(agent, move->vm_id);
        if (active)
                source_fail(move, REFUSAL_FAILED, "The move was interrupted.");
        else
                explain_stopped(move);

        if (!active && (copy->stop != STOP_MIGRATED || move->migrated))
                move->outcome = OUTCOME_STOPPED;
        else
                move->outcome = move->refusal == REFUSAL_STALE ? OUTCOME_CANCELLED : OUTCOME_FAILED;
        handover_enter(agent, move, MOVE_ABORTING);
}

/* Somebody may have resumed the target's copy while its agent is away. Returns true if the VM may run here.
 */
static bool target_is_clear(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;

        if (progress->target_state == TARGET_DROPPED || move->resolved)
                return true;

        /* Its copy may hold locks on the disks, and libvirt gives them back to root as it destroys a copy.
         */
        const Peer *target = agent_peer(agent, move->peer);
        if (target && target->up && !progress->unrecorded &&
            !handover_due(agent, progress->entered_usec + DROP_USEC))
                return false;

        if (progress->target.state == COPY_RUNNING)
                handover_unsettle(
                        agent, move, "The VM runs on %s, so larsd doesn't start it here.", move->peer);
        else if (task_in(progress->issued, TASK_OBSERVE_PEER) &&
                 (!task_in(progress->running, TASK_OBSERVE_PEER) ||
                  handover_due(agent, progress->issued_usec[TASK_OBSERVE_PEER] + TARGET_LOOK_USEC)))
                return true;

        if (!task_in(progress->issued, TASK_OBSERVE_PEER) ||
            handover_due(agent, progress->issued_usec[TASK_OBSERVE_PEER] + TARGET_LOOK_USEC))
                handover_task(agent, move, TASK_OBSERVE_PEER);
        return false;
}

static void await_target(Agent *agent, Move *move) {
        if (handover_due(agent, move->progress->entered_usec + DROP_USEC))
                handover_unsettle(
                        agent,
                        move,
                        "The VM may have been handed over already. larsd starts nothing until %s says "
                        "that it has no copy.",
                        move->peer);
        handover_task(agent, move, TASK_OBSERVE);
}

static void load(Agent *agent, Move *move) {
        const VmManifest *offered = move->offer->manifest, *edited = move->progress->edited;

        if (move->estimate.mechanism == MECHANISM_SUSPEND && edited && !edits_keep_memory(offered, edited)) {
                handover_unsettle(
                        agent,
                        move,
                        "Somebody %s while it was saved. %s, and it goes on here where it stopped. Or start "
                        "it, which loses its memory.",
                        edits_describe(offered, edited),
                        edits_replace_disk(offered, edited)
                                ? "Its memory belongs with the disks that it had before. Give it those "
                                  "again "
                                  "with \"virsh edit\""
                                : "libvirt restores it only under its old name. Rename it back");
                handover_task(agent, move, TASK_OBSERVE);
        } else if (target_is_clear(agent, move) && move->durable && ownership_is_certain(agent, move->vm_id))
                /* After a crash, only the journal tells this start from one by somebody else. */
                handover_task(agent, move, TASK_LOAD);
}

/* Whether it is this move that keeps the copy paused. */
static bool waits_for_resume(const Move *move) {
        const MoveProgress *progress = move->progress;
        CopyState state = stamped_state(move);

        if (move->paused || move->taken || progress->resumed)
                return false;
        if (progress->copy.original)
                return state == COPY_FROZEN && move->estimate.mechanism != MECHANISM_RESTART;
        return state == COPY_PAUSED && !move_is_live(move) && !move->keep_off;
}

void source_advance_returning(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;
        const Observation *copy = &progress->copy;
        bool cold = !move_is_live(move);

        /* The target's paused copy may hold locks on the disks. */
        if (cold || needs_target(move))
                source_repeat(agent, move, STEP_ABORT);
        if (stamped_state(move) == COPY_RUNNING && !copy->original)
                progress->resumed = true;

        if (copy->state == COPY_LEAVING && copy->original && move->resolved)
                handover_task(agent, move, TASK_CANCEL);
        else if (copy->state == COPY_UNKNOWN || copy->state == COPY_ARRIVING || copy->state == COPY_LEAVING)
                handover_task(agent, move, TASK_OBSERVE);
        else if (task_in(progress->succeeded, TASK_ADOPT))
                returned(agent, move);
        else if (needs_target(move))
                await_target(agent, move);
        else if (copy->state == COPY_ABSENT && can_load(move))
                load(agent, move);
        else if (cold && copy_is_active(copy) && !move->may_have_run) {
                /* From here on the image is stale, and the journal must know before the guest runs. */
                move->may_have_run = true;
                handover_persist(agent, move);
        } else if (!cold || move->durable)
                handover_task(agent, move, waits_for_resume(move) ? TASK_RESUME : TASK_ADOPT);
}

void source_advance_aborting(Agent *agent, Move *move) {
        if (move->progress->target_state != TARGET_DROPPED && !move->resolved) {
                source_repeat(agent, move, STEP_ABORT);
                return;
        }

        source_send(agent, move, move->progress->target_state == TARGET_DROPPED ? STEP_FORGET : STEP_ABORT);
        source_finish(agent, move, move->outcome);
}
