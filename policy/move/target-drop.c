/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The target gives a move up, and discards its copy. */

#include "policy/move/target-drop.h"

#include "policy/move/handover.h"
#include "policy/move/target-copy.h"
#include "policy/move/target.h"

void target_drop(Agent *agent, Move *move, const char *why) {
        handover_enter(agent, move, MOVE_DROPPING);
        handover_explain(move, REFUSAL_FAILED, "%s", why);
}

/* The copy may have been resumed unrecorded, by hand or just before a crash. If its disks were copied, they
 * then hold the only record of what the guest has written since. */
void target_drop_vanished(Agent *agent, Move *move, const char *why) {
        if (!move_is_live(move) || !move->offer->settings->copy_disks) {
                target_drop(agent, move, why);
                return;
        }

        move->may_have_run = true;
        handover_enter(agent, move, MOVE_DROPPING);
        handover_explain(move,
                         REFUSAL_FAILED,
                         "%s It may have run on %s, so any disks that were copied there are kept, and may "
                         "be newer than those on %s.",
                         why,
                         agent->name,
                         move->peer);
}

/* If the source finds its record again, in a backup, it must not bring the VM back by it. */
void target_drop_forgotten(Agent *agent, Move *move) {
        move->taken = true;
        target_drop_vanished(agent, move, "The source has no record of the move.");
}

void target_drop_for_operator(Agent *agent, Move *move) {
        move->taken = target_is_taken(move);
        handover_enter(agent, move, MOVE_DROPPING);
        handover_explain(move,
                         REFUSAL_STALE,
                         move->taken
                                 ? "Somebody has started or deleted the VM there, or taken it from there."
                                 : "Somebody has destroyed the copy there.");
}

/* Once it has begun to drop its copy, a move may see the traces of that and mistake them for somebody
 * else's. But a discard starts nothing, and what it ends was destroyed. */
static bool may_be_own_discard(const Move *move) {
        const Observation *copy = &move->progress->copy;

        return task_in(move->progress->issued, TASK_DISCARD) && !copy_is_active(copy) &&
               !(copy->superseded && copy->stop != STOP_DESTROYED);
}

void target_advance_dropping(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;
        const Observation *copy = &progress->copy;

        if (stamped_state(move) == COPY_RUNNING)
                handover_enter(agent, move, MOVE_ADOPTING);
        else if (task_in(progress->running, TASK_CREATE_DISKS))
                handover_task(agent, move, TASK_CANCEL);
        else if (copy->state == COPY_UNKNOWN)
                handover_task(agent, move, TASK_OBSERVE);
        else if (!move->taken && target_is_taken(move) && !may_be_own_discard(move)) {
                move->taken = true;
                handover_persist(agent, move);
        } else if (!task_in(progress->succeeded, TASK_DISCARD) || stamped_state(move) != COPY_ABSENT)
                handover_task(agent, move, TASK_DISCARD);
        else
                target_finish_without_copy(agent, move, OUTCOME_FAILED);
}
