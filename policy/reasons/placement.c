/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Advice on where a new VM should start: NILAS and LAVA from Ling et al., "LAVA: Lifetime-Aware VM
 * Allocation with Learned Distributions and Adaptation to Mispredictions" (MLSys 2025), and plain packing.
 */

#include <math.h>

#include "policy/reasons/consolidate/state.h"

#define HOUR_SECONDS 3600.0

static const double nilas_bucket_hours[] = { 0, 0.5, 1, 1.5, 2, 3, 4, 6, 12, 24, 168 };

static const double class_limit_hours[] = {
        [CLASS_UNDER_1H] = 1,
        [CLASS_UNDER_10H] = 10,
        [CLASS_UNDER_100H] = 100,
        [CLASS_LONGER] = INFINITY,
};
/* A host takes its own class until it is this full. */
#define LAVA_FULL_LOAD 0.9
/* It rises a class when it outlives the limit of its own by this factor. */
#define LAVA_PATIENCE 1.1

static LifeClass class_of(double seconds) {
        LifeClass life_class = CLASS_UNDER_1H;

        while (life_class < CLASS_LONGER && seconds >= class_limit_hours[life_class] * HOUR_SECONDS)
                life_class++;
        return life_class;
}

static void set_class(Agent *agent, LifeClass life_class) {
        agent->planner->life_class = life_class;
        agent->planner->class_usec = agent->now_usec;
        LIST_FOREACH(const Vm, vm, agent->vms)
                vm->forecast->residual = true;
}

void placement_vm_added(Agent *agent, Vm *vm) {
        Planner *planner = agent->planner;

        vm->forecast->residual = !planner->recycling;
        if (list_length(agent->vms) > 1 || agent->settings->placement != PLACEMENT_LAVA)
                return;
        planner->recycling = false;
        set_class(agent, class_of(vm->forecast->median_seconds));
}

void placement_update_class(Agent *agent) {
        Planner *planner = agent->planner;
        double hours = usec_to_seconds(usec_sub(agent->now_usec, planner->class_usec)) / HOUR_SECONDS;
        bool residuals = false;

        if (agent->settings->placement != PLACEMENT_LAVA || list_length(agent->vms) == 0)
                return;

        LIST_FOREACH(const Vm, vm, agent->vms)
                residuals |= vm->forecast->residual;
        if (resources_load(agent->used, agent->room) > LAVA_FULL_LOAD)
                planner->recycling = true;

        if (!residuals)
                set_class(agent,
                          planner->life_class > CLASS_UNDER_1H ? planner->life_class - 1 : CLASS_UNDER_1H);
        else if (hours > LAVA_PATIENCE * class_limit_hours[planner->life_class])
                set_class(agent, planner->life_class + 1);
}

typedef struct Contender {
        const char *name;
        double keys[4]; /* lower is better, and the first counts most */
} Contender;

static double nilas_bucket(double life_seconds, double exit_seconds) {
        double pushed_hours = (life_seconds - exit_seconds) / HOUR_SECONDS;
        size_t bucket = 0;

        while (bucket + 1 < ELEMENTSOF(nilas_bucket_hours) && pushed_hours >= nilas_bucket_hours[bucket + 1])
                bucket++;
        return (double) bucket;
}

/* A gap on a host of the nearest higher class, else a host that is filling with this class, else any. */
static double lava_preference(double life_seconds, const Summary *summary) {
        LifeClass life_class = class_of(life_seconds);

        if (summary->recycling && summary->life_class > life_class)
                return summary->life_class - life_class;
        return CLASS_LONGER + (!summary->recycling && summary->life_class == life_class ? 1 : 2);
}

typedef struct Newcomer {
        Placement placement;
        Resources size;
        double life_seconds;
} Newcomer;

static void
consider(GArray *contenders, const Newcomer *vm, const char *name, const Summary *summary, double age) {
        if (summary->state == HOST_UNKNOWN || summary->state == HOST_MAINTENANCE ||
            !resources_fit(vm->size, summary_free_room(summary)))
                return;

        /* A closing on paper steers nothing. */
        bool closed = summary->state == HOST_CLOSED && summary->mode == MODE_ACT;
        Resources used = resources_add(resources_add(summary->used, summary->booked), vm->size);
        Contender contender = { name, { [3] = -resources_load(used, summary->room) } };

        if (summary->state == HOST_EMPTY)
                contender.keys[0] = 3;
        else if (closed) {
                contender.keys[0] = summary->emptying ? 2 : 1;
                contender.keys[1] = -summary->price_seconds;
        } else if (vm->placement != PLACEMENT_PACK) {
                contender.keys[1] =
                        vm->placement == PLACEMENT_LAVA ? lava_preference(vm->life_seconds, summary) : 0;
                contender.keys[2] = nilas_bucket(vm->life_seconds, fmax(summary->exit_seconds - age, 0));
        }
        g_array_append_val(contenders, contender);
}

static int compare_contenders(const void *left, const void *right) {
        const Contender *a = left, *b = right;

        for (size_t i = 0; i < ELEMENTSOF(a->keys); i++)
                if (a->keys[i] != b->keys[i])
                        return a->keys[i] < b->keys[i] ? -1 : 1;
        return strcmp(a->name, b->name);
}

static double predicted_life(const Planner *planner, usec_t now_usec, Resources size, const char *group) {
        Hazard hazard;

        if (planner->predictor.end_of)
                return usec_to_seconds(
                        usec_sub(planner->predictor.end_of(planner->predictor.userdata, NULL), now_usec));
        model_predict(planner->model, size, group, &hazard);
        return hazard_remaining(&hazard, 0, EXIT_QUANTILE);
}

size_t placement_rank_hosts(const Agent *agent,
                            usec_t now_usec,
                            Resources size,
                            const char *group,
                            const char **ret,
                            size_t limit) {
        g_autoptr(GArray) contenders = g_array_new(false, false, sizeof(Contender));
        Newcomer vm = { agent->settings->placement,
                        size,
                        predicted_life(agent->planner, now_usec, size, group) };
        Summary own = view_figures(agent);

        consider(contenders, &vm, agent->name, &own, usec_to_seconds(usec_sub(now_usec, agent->now_usec)));
        MEMBER_FOREACH(member, agent->planner)
        consider(contenders,
                 &vm,
                 member->name,
                 member->summary,
                 usec_to_seconds(usec_sub(now_usec, member->heard_usec)));
        g_array_sort(contenders, compare_contenders);

        size_t count = MIN(limit, contenders->len);
        for (size_t i = 0; i < count; i++)
                ret[i] = g_array_index(contenders, Contender, i).name;
        return count;
}

const char *placement_best_host(const Agent *agent, usec_t now_usec, Resources size, const char *group) {
        const char *best = NULL;

        placement_rank_hosts(agent, now_usec, size, group, &best, 1);
        return best;
}
