/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Picks a target for each VM of a host that is to be emptied. */

#include "policy/reasons/consolidate/assignment.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/forecast.h"
#include "policy/fleet/summaries.h"
#include "policy/fleet/usable-room.h"

/* In the score of a target, beside the VM's misfit there, which is in hosts. */
#define OUTLIVED_WEIGHT 0.25
#define LATENESS_WEIGHT 0.5
#define CLOSED_TARGET_PENALTY 10
/* Fewer surplus hosts than this seldom move at the same moment, and each does best with the best target. */
#define CROWD_HOSTS 20

/* The data of the scorers below. */
typedef struct TargetFacts {
        const double *lateness;
        SizeMix mix;
} TargetFacts;

/* Returns, for each of the plan's targets, how late it is in the closing order, from 0
 * to under 1. It is negative for a host that closes before this one. */
static double *lateness_of_hosts(const Closing *closing) {
        double *lateness = new0(double, closing->plan->n_targets);

        LIST_FOREACH(const Target, host, closing->hosts)
                lateness[host - closing->plan->targets] = (double) host_index / closing->hosts->len;
        LIST_FOREACH(const Target, host, closing->spared)
                lateness[host - closing->plan->targets] = -1;
        return lateness;
}

/* A good fit keeps the usable gaps for other VMs. A host that the VM would outlive, or that is soon to
 * close, would have to move it again. */
static TargetScore score_best(Plan *plan, const Target *target, const GPtrArray *vms, const void *data) {
        const Vm *vm = vms->pdata[0];
        const Summary *summary = target->summary;
        const TargetFacts *facts = data;
        double lateness = facts->lateness[target - plan->targets], life = vm->forecast->median_seconds;
        double outlived = summary->exit_seconds < life ? 1 - summary->exit_seconds / life : 0;
        double score = misfit_of(&facts->mix, target, vm->life.size) + OUTLIVED_WEIGHT * outlived -
                       LATENESS_WEIGHT * lateness +
                       (summary->state == HOST_CLOSED ? CLOSED_TARGET_PENALTY : 0);

        return (TargetScore){ { lateness < 0 ? INFINITY : score, -lateness } };
}

/* First fit, as in closing_fits_on_the_others(). */
static TargetScore
score_latest(Plan *plan, const Target *target, _unused_ const GPtrArray *vms, const void *data) {
        double lateness = ((const TargetFacts *) data)->lateness[target - plan->targets];

        return (TargetScore){ { lateness < 0 ? INFINITY : -lateness } };
}

static Peer *
ask_model(const Closing *closing, LearnedPolicy *learned, const GPtrArray *vms, const TargetFacts *facts) {
        _cleanup_free_ double *scores = new0(double, closing->hosts->len);
        Plan *plan = closing->plan;

        LIST_FOREACH(const Target, host, closing->hosts)
                scores[host_index] = host->peer && plan_check(plan, vms, host->peer, NULL) == REFUSAL_NONE
                                             ? score_best(plan, host, vms, facts).keys[0]
                                             : INFINITY;
        return learned_choose_target(plan->agent, learned, closing->hosts, vms->pdata[0], scores);
}

/* Hosts that move at the same moment would all ask the best target, and most be refused. So in a crowd each
 * leaves those ahead of it the room that they will take. */
static void leave_room_to_crowd(const Closing *closing) {
        size_t n_surplus = 0;

        LIST_FOREACH(const Target, host, closing->hosts)
                n_surplus += host->eligibility == INELIGIBLE_SURPLUS;
        if (n_surplus < CROWD_HOSTS)
                return;

        LIST_FOREACH(const Target, host, closing->spared)
                if (host->peer)
                        (void) closing_fits_on_the_others(closing, host);
}

/* By the model if `learned` is given, else by `scorer`. The largest VMs choose first, while the gaps are
 * large. */
static bool assign(const Closing *closing, TargetScorer scorer, LearnedPolicy *learned) {
        Plan *plan = closing->plan;
        g_autoptr(GPtrArray) vms = vms_by_size(plan->agent), one = g_ptr_array_new();
        _cleanup_free_ double *lateness = lateness_of_hosts(closing);
        TargetFacts facts = { lateness, size_mix_of_fleet(plan->agent) };

        plan_reset(plan);
        if (scorer != score_latest)
                leave_room_to_crowd(closing);

        g_ptr_array_set_size(one, 1);
        LIST_FOREACH(Vm, vm, vms) {
                TargetChoice choice = { 0 };

                one->pdata[0] = vm;
                if (learned)
                        choice.peer = ask_model(closing, learned, one, &facts);
                else
                        (void) plan_choose(plan, one, scorer, &facts, &choice, NULL);
                if (!choice.peer)
                        return false;

                plan_assign(plan, vm, choice.peer);
        }
        return closing_keeps_spare_hosts(closing);
}

bool closing_assign_targets(Closing *closing) {
        /* The second way is the one by which the host was found to be surplus. */
        return assign(closing, score_best, NULL) || assign(closing, score_latest, NULL);
}

bool closing_assign_learned_targets(Closing *closing, LearnedPolicy *learned) {
        return assign(closing, NULL, learned);
}
