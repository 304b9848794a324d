/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The target while its copy of the VM arrives. */

#include "policy/move/target-receive.h"

#include "base/alloc.h"
#include "policy/host/ownership.h"
#include "policy/move/handover.h"
#include "policy/move/target-copy.h"
#include "policy/move/target-drop.h"

/* How often the source's libvirtd is asked about its copy, while ours is whole and no commit comes. */
#define ASK_PEER_USEC USEC_PER_SEC

static void receive_migration(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        const Observation *copy = &progress->copy;

        if (copy->state == COPY_ABSENT && copy->marked && copy_has_gone_on(copy)) {
                handover_enter(agent, move, MOVE_ADOPTING);
                return;
        }
        if (stamped_state(move) == COPY_ABSENT &&
            (progress->step == STEP_COMMIT ||
             (copy->marked && !copy_is_active(copy) && !stop_was_requested(copy->stop)))) {
                target_drop_vanished(agent, move, "No whole copy of the VM is left here.");
                return;
        }

        if (stamped_state(move) == COPY_PAUSED &&
            handover_due(agent, progress->issued_usec[TASK_OBSERVE_PEER] + ASK_PEER_USEC))
                handover_task(agent, move, TASK_OBSERVE_PEER);
        handover_task(agent, move, TASK_OBSERVE);
}

/* A copy that crashed is loaded again, but not one that somebody has ended. */
void target_load(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        _cleanup_free_ char *why = xstrdup(progress->task_error);

        if (progress->copy.state == COPY_ARRIVING) /* somebody's migration, which may yet fail */
                handover_task(agent, move, TASK_OBSERVE);
        else if (target_is_taken(move) || stop_was_requested(progress->copy.stop))
                target_drop_for_operator(agent, move);
        else if (task_in(progress->failed, TASK_LOAD))
                target_drop(agent, move, why);
        else if (!progress->restored || ownership_is_certain(agent, move->vm_id))
                /* If both ends of the move died, the VM may have been recovered on a third host. */
                handover_task(agent, move, TASK_LOAD);
}

static void create_disks(Agent *agent, Move *move) {
        _cleanup_free_ char *why = xstrdup(move->progress->task_error);

        if (!task_in(move->progress->failed, TASK_CREATE_DISKS))
                handover_task(agent, move, TASK_CREATE_DISKS);
        else if (move->progress->restored)
                target_drop_vanished(agent, move, why); /* the files may be long past being empty */
        else
                target_drop(agent, move, why);
}

void target_advance_receiving(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        CopyState state = stamped_state(move);

        if (state == COPY_PAUSED && progress->step == STEP_COMMIT)
                handover_unsettle(agent,
                                  move,
                                  "The VM ended on %s, and nothing shows that this move ended it. The copy "
                                  "here is paused, and may be stale.",
                                  move->peer);

        if (state == COPY_RUNNING) /* resumed before a crash, or by hand */
                handover_enter(agent, move, MOVE_ADOPTING);
        else if (progress->step == STEP_ABORT)
                target_drop(agent, move, "The source aborted the move.");
        else if (progress->forgotten && state == COPY_ABSENT)
                target_drop_forgotten(agent, move);
        else if (!move->durable && !progress->restored && progress->target_state < TARGET_READY) {
                if (progress->write_error)
                        target_drop(agent, move, "Its journal can't be written.");
        } else if (target_lacks_disks(move) && state == COPY_ABSENT && progress->step == STEP_BEGIN)
                create_disks(agent, move);
        else if (move_is_live(move))
                receive_migration(agent, move);
        else if (progress->step == STEP_COMMIT && state == COPY_ABSENT)
                target_drop(agent, move, "No copy of the VM is left here.");
        else if (progress->step == STEP_LOAD && state == COPY_ABSENT && !target_loaded_copy_was_ended(move))
                target_load(agent, move);
        else
                handover_task(agent, move, TASK_OBSERVE);
}

/* What the source's libvirtd says, after the copy here was seen to be whole. Both libvirtds remember how
 * many bytes their last migration sent, which tells this one from any that followed it. */
void target_observed_source(Agent *agent, Move *move, const Observation *source) {
        const MoveProgress *progress = move->progress;

        if (source->state == COPY_RUNNING)
                target_drop(agent, move, "The VM runs on at the source.");
        else if (source->state == COPY_ABSENT && source->stop == STOP_MIGRATED && source->bytes > 0 &&
                 stamped_state(move) == COPY_PAUSED && source->bytes == progress->copy.bytes)
                handover_enter(agent, move, MOVE_ADOPTING);
}
