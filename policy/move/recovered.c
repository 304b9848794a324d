/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Ends a move that this host's death cut short, once its VM has been recovered on another host. */

#include "policy/move/handover.h"
#include "policy/move/mover.h"
#include "policy/move/source.h"
#include "policy/move/target.h"

bool mover_end_recovered(Agent *agent, const Recovery *recovery) {
        Move *move = agent_open_move(agent, recovery->vm_id);

        if (!move)
                return true;

        /* Any other move ends by itself, and so does one that still has a copy to resume or to destroy. */
        const MoveProgress *progress = move->progress;
        if (move->state == MOVE_DONE || move->started_usec == 0 || !progress->restored ||
            progress->running || progress->info)
                return false;

        /* The other end must not bring the VM back either. */
        move->taken = true;
        handover_explain(move,
                         REFUSAL_STALE,
                         "%s died during the move, and the VM was recovered on %s.",
                         agent->name,
                         recovery->target);
        if (move->incoming)
                target_finish(agent, move, move->state == MOVE_ADOPTING ? OUTCOME_STOPPED : OUTCOME_FAILED);
        else
                source_finish(agent, move, OUTCOME_STOPPED);
        return false;
}
