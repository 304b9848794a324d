/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The target resumes its copy, and makes it a VM of this host. */

#include "policy/move/target-adopt.h"

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/host/inventory.h"
#include "policy/move/handover.h"
#include "policy/move/mover.h"
#include "policy/move/target-copy.h"
#include "policy/move/target-drop.h"
#include "policy/move/target-receive.h"
#include "policy/move/target.h"

void target_plan_adoption(const Move *move, Task *task) {
        const Observation *copy = &move->progress->copy;
        bool own = copy->marked || stamped_state(move) != COPY_ABSENT;
        bool stays = copy_is_active(copy) || copy->stop != STOP_MIGRATED;

        /* If the definition that came with the copy is gone, somebody has removed it. A transient VM that
         * crashed is left where the operator can start it. */
        if (own && stays && !move_is_live(move))
                task->define = task->manifest->persistent
                                       ? !copy->was_defined
                                       : !copy_is_active(copy) && !stop_was_requested(copy->stop);
        task->autostart = own && stays && task->manifest->autostart;
        task->keep_definition = move->resolved && !isempty(task->manifest->snapshots);
}

static void explain_stopped(const Agent *agent, Move *move, const Observation *copy) {
        if (copy->stop == STOP_MIGRATED)
                handover_explain(move,
                                 REFUSAL_STALE,
                                 "Somebody migrated the VM on from %s as it arrived.",
                                 agent->name);
        else if (stop_was_requested(copy->stop))
                handover_explain(move,
                                 REFUSAL_STALE,
                                 "Somebody stopped the VM as it arrived on %s, and larsd leaves it so.",
                                 agent->name);
        else
                handover_explain(move,
                                 REFUSAL_FAILED,
                                 "The VM stopped just after it arrived on %s%s.",
                                 agent->name,
                                 copy->defined ? ", and is defined there" : "");
        if (copy->image)
                handover_remark(move,
                                "Its memory was saved to %s. That image is kept, but restore it only if the "
                                "VM hasn't run since.",
                                move->offer->manifest->image_path);
}

static void enter_inventory(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        const VmManifest *manifest = move->offer->manifest;
        _cleanup_record_ VmInfo *info = record_copy(progress->info);

        /* libvirt's own report of the VM may be on its way still. */
        if (!info && !progress->gone) {
                info = record_new(&vm_info_schema);
                *info = (VmInfo){ .id = xstrdup(manifest->vm_id),
                                  .name = xstrdup(manifest->name),
                                  .size = manifest->size,
                                  .persistent = manifest->persistent };
        }
        if (info) {
                info->move_id = 0;
                info->paused = progress->copy.state == COPY_PAUSED;
                inventory_adopt(agent, info, move);
        }
}

/* A VM that was saved on the source has arrived only once it is saved here. */
static void finish_saving(Agent *agent, Move *move) {
        Error why;

        Outcome outcome = annotations_arrival_outcome(agent, move->vm_id, &why);
        if (outcome == OUTCOME_PENDING)
                return;
        handover_explain(move, outcome == OUTCOME_MOVED ? REFUSAL_NONE : REFUSAL_FAILED, "%s", why.message);
        target_finish(agent, move, outcome);
}

static void hand_over(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;

        if (!copy_is_active(&progress->copy)) {
                explain_stopped(agent, move, &progress->copy);
                target_finish_without_copy(agent, move, OUTCOME_STOPPED);
                return;
        }

        if (move->offer->manifest->persistent && !progress->copy.defined)
                handover_remark(move, "Somebody undefined the VM on %s as it arrived.", agent->name);
        enter_inventory(agent, move);
        if (progress->copy.state == COPY_RUNNING &&
            (move->estimate.mechanism == MECHANISM_SUSPEND ||
             (move->annotations && move->annotations->saved && reason_info(move->reason)->starts_vm)))
                mover_set_guest_clock(agent, move->vm_id);
        progress->handed_over = true;
        finish_saving(agent, move);
}

/* From here on the image is stale, and the journal must know that. */
static void note_has_run(Agent *agent, Move *move) {
        if (move->may_have_run)
                return;
        move->may_have_run = true;
        handover_persist(agent, move);
}

/* The source has committed, and no copy of this move's is active here. */
static void adopt_absent(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        const Observation *copy = &progress->copy;
        bool touched = move->may_have_run || progress->resumed || target_is_taken(move);

        if (move_is_live(move) && !touched && !copy->defined && !copy->started) {
                /* The source has taken somebody else's migration for this one. */
                move->taken = true;
                handover_enter(agent, move, MOVE_DROPPING);
                handover_explain(
                        move, REFUSAL_STALE, "The VM never came, so somebody has migrated it elsewhere.");
        } else if (move_is_live(move) && !touched && !copy->defined)
                target_drop_vanished(agent, move, "No whole copy of the VM is left here.");
        else if (!move_is_live(move) && touched && !(move->may_have_run && move->durable))
                note_has_run(agent, move); /* before ADOPT removes the mark that shows it */
        else if (move_is_live(move) || touched || stop_was_requested(copy->stop))
                handover_task(agent, move, TASK_ADOPT);
        else if (!copy->marked)
                target_drop_for_operator(agent, move);
        else
                target_load(agent, move);
}

void target_advance_adopting(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        CopyState state = stamped_state(move);
        bool live = move_is_live(move);
        bool known = state != COPY_UNKNOWN && state != COPY_ARRIVING;
        bool needs_resume =
                state == COPY_PAUSED && !move->paused && !progress->resumed && !(live && move->may_have_run);

        /* While this agent was away, the operator may have taken a saved VM back on the source. */
        bool allowed = live || progress->step == STEP_COMMIT;

        if (progress->handed_over)
                finish_saving(agent, move);
        else if (task_in(progress->succeeded, TASK_ADOPT))
                hand_over(agent, move);
        else if (live && (needs_resume || (!move->paused && !progress->restored && !progress->resumed &&
                                           progress->issued == 0)))
                handover_task(agent, move, TASK_RESUME); /* the guest stands still: no write or look first */
        else if (known && !move->may_have_run && !live && state != COPY_RUNNING &&
                 progress->step == STEP_ABORT)
                target_drop(agent, move, "The source aborted the move.");
        else if (!move->may_have_run && state == COPY_ABSENT && progress->forgotten &&
                 !progress->copy.marked)
                target_drop_forgotten(agent, move);
        else if (!known || (!allowed && (needs_resume || (state != COPY_RUNNING && !move->may_have_run))))
                handover_task(agent, move, TASK_OBSERVE);
        else if (state == COPY_ABSENT)
                adopt_absent(agent, move);
        else if (!move->may_have_run)
                note_has_run(agent, move); /* before the guest runs */
        else if (move->durable)
                handover_task(agent, move, needs_resume ? TASK_RESUME : TASK_ADOPT);
}
