/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Falsifies actions and observations, as each injected bug would. */

#include "tests/faults/bugs.h"

#include "policy/move/message.h"
#include "policy/recovery/message.h"
#include "tests/fleet/domain.h"

void bug_alter_event(InjectedBug bug, Event *event) {
        if (bug == BUG_FENCE_BELIEVED && event->kind == EVENT_FENCE_ENDED)
                event->name = NULL;
        if (bug == BUG_ROSTERS_IGNORED && event->kind == EVENT_ROSTER_ENTRY)
                event->record = NULL;
}

void bug_alter_actions(InjectedBug bug, Actions *actions) {
        for (size_t i = 0; bug != BUG_NONE && i < actions_count(actions); i++) {
                Action *action = &g_array_index(actions->items, Action, i);

                /* The model doesn't keep archived rows. */
                if (bug == BUG_BOOKING_NOT_WRITTEN && action->kind == ACTION_STORE &&
                    action->table == TABLE_MOVES)
                        action->archive |= ((const Move *) action->record)->incoming;

                if (bug == BUG_DISKS_NEVER_KEPT && action->kind == ACTION_TASK)
                        ((Task *) action->record)->keep_disks = false;
                if (bug == BUG_ALWAYS_FRESH && action->kind == ACTION_SEND &&
                    record_schema(action->record) == &order_schema) {
                        _cleanup_record_ Order *forged = record_copy(action->record);

                        forged->fresh = true;
                        record_assign(&action->record, forged);
                }
                if (bug == BUG_VOTES_IGNORED && action->kind == ACTION_SEND &&
                    record_schema(action->record) == &recovery_message_schema &&
                    ((const RecoveryMessage *) action->record)->step == RECOVERY_STEP_VOTE)
                        ((RecoveryMessage *) action->record)->refusal = REFUSAL_NONE;
        }
}

void bug_alter_observation(InjectedBug bug,
                           const Task *task,
                           Observation *observation,
                           VmManifest **edited) {
        if (bug == BUG_EDITS_OVERLOOKED && edited)
                record_unref(TAKE_PTR(*edited));
        if (task->incoming || observation->state != COPY_ABSENT)
                return;

        if (bug == BUG_ANY_STOP_IS_OURS || bug == BUG_JOURNAL_BELIEVED) {
                observation->migrated = task->mechanism == MECHANISM_LIVE && bug == BUG_ANY_STOP_IS_OURS;
                observation->stop = task->mechanism == MECHANISM_RESTART ? STOP_SHUTDOWN : STOP_SAVED;
        }
        if (bug == BUG_JOURNAL_BELIEVED) {
                observation->marked = true;
                observation->superseded = false;
        }
}

void bug_alter_leftover(InjectedBug bug, const Leftover *leftover, LeftoverFacts *facts) {
        if (bug == BUG_LEFTOVER_BELIEVED && !isempty(leftover->version))
                facts->version = leftover->version;
        if (bug == BUG_OVERLAYS_OVERLOOKED)
                facts->user = NULL;
}

void bug_on_notice(InjectedBug bug, TestDomain *domain, TestNotice notice) {
        if (bug == BUG_ARRIVES_UNPAUSED && notice == TEST_NOTICE_ARRIVED)
                test_domain_run(domain);
}
