/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Scores a target for the reasons that have no score of their own. */

#include "policy/reasons/score.h"

#include <math.h>

#include "policy/host/backoff.h"

/* Each penalty outweighs all smaller ones together, and the fit. */
#define CROWDED_PENALTY 1.0
#define CLOSED_PENALTY 2.0
#define EMPTY_PENALTY 4.0
#define TURN_TO_COME_PENALTY 8.0
#define SOFT_RULE_PENALTY 16.0
#define OLDER_QEMU_PENALTY 32.0
#define PAUSED_PENALTY 64.0
#define TURN_BEGUN_PENALTY 128.0

/* A roll will move the VM again from a host that it hasn't drained yet. One whose drain is just beginning
 * may not have said so itself. */
static double roll_penalty(const Roll *roll, const char *host) {
        TurnStage stage = roll_stage(roll, host);

        if (stage == TURN_WAITING)
                return TURN_TO_COME_PENALTY;
        return stage < TURN_UNDRAINING ? TURN_BEGUN_PENALTY : 0;
}

TargetScore score_with_fit(Plan *plan, const Target *target, const GPtrArray *vms, double fit) {
        double penalty = profile_of(target->peer)->crowded ? CROWDED_PENALTY : 0;

        penalty += roll_penalty(plan->agent->roll, agent_own_name(plan->agent, target->name));

        /* Only the operator's moves get this far. The host may well be paused because something is wrong
         * with it. */
        if (target->summary->halted)
                penalty += PAUSED_PENALTY;

        /* Only a fleet that is being packed minds another busy host. */
        if (plan->agent->settings->goal == GOAL_CONSOLIDATE &&
            target->free.vcpus == target->summary->room.vcpus)
                penalty += EMPTY_PENALTY;
        else if (target_is_closed(target))
                penalty += CLOSED_PENALTY;

        LIST_FOREACH(const Vm, vm, vms) {
                if (plan_check_soft_rules(plan, vm, target->peer, NULL) != REFUSAL_NONE)
                        penalty += SOFT_RULE_PENALTY;
                if (backoff_has_older_qemu(vm, target->name))
                        penalty += OLDER_QEMU_PENALTY;
        }

        /* Alternates share the first key, so a race between them opens no host needlessly. */
        return (TargetScore){ { floor(penalty / CLOSED_PENALTY), penalty + fit } };
}

TargetScore
score_default(Plan *plan, const Target *target, const GPtrArray *vms, _unused_ const void *data) {
        Resources room = target->summary->room, left = resources_sub(target->free, vms_size(vms));
        bool packs = plan->agent->settings->goal == GOAL_CONSOLIDATE;

        return score_with_fit(
                plan, target, vms, FIT_MAX * resources_load(packs ? left : resources_sub(room, left), room));
}
