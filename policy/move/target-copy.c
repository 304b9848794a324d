/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads the target's latest observation of its copy. */

#include "policy/move/target-copy.h"

#include "policy/move/handover.h"

bool copy_has_gone_on(const Observation *copy) {
        return copy->stop == STOP_MIGRATED || copy->stop == STOP_SAVED || copy->stop == STOP_SHUTDOWN;
}

bool target_is_taken(const Move *move) {
        const Observation *copy = &move->progress->copy;

        if (copy_is_active(copy))
                return copy->move_id != move->id;
        if (copy->has_run || copy->superseded || copy_has_gone_on(copy))
                return true;
        if (move->progress->was_dropping)
                return false;

        /* Somebody has deleted it. */
        if (!copy->defined && (move_is_live(move) ? copy->stop == STOP_DESTROYED : copy->was_defined))
                return true;

        /* The journal may come from a backup, and the VM may have arrived long ago. */
        return move->progress->restored && !copy->marked &&
               (copy->defined || stop_was_requested(copy->stop) ||
                (!move_is_live(move) && copy->stop != STOP_UNKNOWN));
}

bool target_loaded_copy_was_ended(const Move *move) {
        const Observation *copy = &move->progress->copy;

        return !move_is_live(move) && copy->state == COPY_ABSENT && copy->marked &&
               (target_is_taken(move) || stop_was_requested(copy->stop));
}

bool target_lacks_disks(const Move *move) {
        CopyState state = stamped_state(move);

        if (task_in(move->progress->succeeded, TASK_CREATE_DISKS) ||
            (state != COPY_ABSENT && state != COPY_UNKNOWN))
                return false;
        LIST_FOREACH(const Need, need, move->offer->manifest->needs)
                if (need_is_copied(need, move->offer->settings, move->estimate.mechanism))
                        return !move_is_delegated(move);
        LIST_FOREACH(const Need, need, move->progress->probed)
                if (need_may_be_fetched(need, move->offer->settings) && facts_have(need->found, FACT_FREE))
                        return true;
        /* A restarted agent doesn't know what it lacks, and the task looks again. */
        if (move->progress->restored && move->progress->step <= STEP_BEGIN)
                LIST_FOREACH(const Need, need, move->offer->manifest->needs)
                        if (need_may_be_fetched(need, move->offer->settings))
                                return true;
        return false;
}

bool target_may_have_used_disks(const Move *move) {
        const MoveProgress *progress = move->progress;

        /* libvirt destroys an arriving copy when the source's libvirtd dies, which looks as if somebody had
         * deleted the VM. A source that aborts the move by itself still has the VM. */
        bool was_cut_off = progress->step == STEP_ABORT && progress->copy.stop == STOP_DESTROYED &&
                           !progress->was_whole && !progress->restored;

        return move->may_have_run || (move->taken && !was_cut_off);
}
