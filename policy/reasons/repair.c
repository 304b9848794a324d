/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Repairs a broken rule by a move. A hard rule is worth any cost. A soft one is worth a move if the VM will
 * live long enough for it to pay. */

#include <math.h>

#include "policy/fleet/profile.h"
#include "policy/reasons/state.h"
#include "policy/rules/rules.h"

/* A second in which a soft rule is broken counts as this much host time, up to the horizon. */
#define SOFT_RULE_WEIGHT 0.25

/* Of a group that is split, the smaller part moves. The larger does if that hasn't happened in this many
 * paces. */
#define LARGER_PART_PACES 32

static bool is_smaller_part(const Agent *agent, const char *group) {
        uint32_t here = 0;

        LIST_FOREACH(const Vm, vm, agent->vms)
                here += affinity_find(vm->settings->affinity, group, false) != NULL;
        LIST_FOREACH(const Peer, peer, agent->peers) {
                const AffinityRule *rule = affinity_find(profile_of(peer)->affinity, group, false);

                if (rule &&
                    (rule->count > here || (rule->count == here && strcmp(peer->name, agent->name) < 0)))
                        return true;
        }
        return false;
}

static bool has_turn(const Agent *agent, const Violation *breach) {
        return !breach->with || is_smaller_part(agent, breach->with) ||
               agent->now_usec >= agent->reasons->split_usec + LARGER_PART_PACES * planner_pace_usec(agent);
}

static Proposal motion_for(
        const Agent *agent, const Berths *berths, const Vm *vm, const Violation *breach, const Error *what) {
        Proposal motion = { .party = rules_party(agent, vm, !breach->hard) };
        Peer *targets[ALTERNATES_MAX + 2];
        Error obstacle = { "The others of its group are to join it here." };

        motion.cost_seconds = party_cost_seconds(agent, motion.party);
        motion.gain_seconds = party_lasting_seconds(agent, motion.party, NULL, NULL) *
                              (breach->hard ? 1 : SOFT_RULE_WEIGHT);

        bool possible = has_turn(agent, breach) &&
                        berths_rank(berths, motion.party, targets, &obstacle) == REFUSAL_NONE &&
                        (breach->hard ||
                         rules_prefer(agent, vm, targets[0], REASON_REPAIR, &obstacle) == REFUSAL_NONE);
        if (!possible)
                error_format(&motion.why, "%s %s stays: %s", what->message, vm->life.name, obstacle.message);
        else if (!breach->hard && motion.gain_seconds <= motion.cost_seconds)
                error_format(&motion.why,
                             "%s %s will probably end too soon for a move to pay.",
                             what->message,
                             vm->life.name);
        else {
                motion.target = targets[0];
                error_format(&motion.why,
                             "%s Moving %s to %s repairs that.",
                             what->message,
                             vm->life.name,
                             motion.target->name);
        }
        return motion;
}

/* The lowest is the best: one that can be made, then for a hard rule, then the cheapest. */
static bool is_better(const Proposal *motion, bool hard, const Proposal *best, bool best_hard) {
        if (!best->party || !motion->target != !best->target)
                return !best->party || motion->target;
        return hard != best_hard ? hard : motion->cost_seconds < best->cost_seconds;
}

static bool note_breaches(Agent *agent) {
        Reasons *reasons = agent->reasons;
        bool broken = false, split = false;

        LIST_FOREACH(const Vm, vm, agent->vms) {
                Violation breach = rules_violation(agent, vm, NULL);

                broken |= breach.broken;
                split |= breach.with != NULL;
        }
        if (!split || reasons->split_usec == 0)
                reasons->split_usec = split ? agent->now_usec : 0;
        return broken;
}

void repair_run(Agent *agent) {
        if (!note_breaches(agent)) {
                reasons_rest(agent, REASON_REPAIR);
                return;
        }

        /* Moves under way break ties for a moment, or mend them. */
        if (mover_outgoing(agent) > 0 || agent->n_bookings > 0 || !reasons_may_plan(agent, REASON_REPAIR))
                return;

        _cleanup_berths_ Berths berths = berths_of(agent, REASON_REPAIR);
        _cleanup_motion_ Proposal best = { 0 };
        bool best_hard = false;
        LIST_FOREACH(const Vm, vm, agent->vms) {
                Error what;
                Violation breach = rules_violation(agent, vm, &what);
                if (!breach.broken)
                        continue;

                _cleanup_motion_ Proposal motion = motion_for(agent, &berths, vm, &breach, &what);
                if (is_better(&motion, breach.hard, &best, best_hard)) {
                        motion_done(&best);
                        best = motion;
                        best_hard = breach.hard;
                        motion.party = NULL;
                }
        }
        reasons_decide(agent, REASON_REPAIR, &best);
}
