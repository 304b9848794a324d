/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The Kaplan-Meier estimate of how long VMs live. */

#include "sim/history/survival.h"

#include <math.h>

#include "base/alloc.h"

/* What happens to a VM at an age. Events at the same age count in this order, so that a VM that migrates
 * then is at risk once, not twice. */
typedef enum AgeEventKind {
        AGE_EVENT_EXIT,
        AGE_EVENT_LEAVE,
        AGE_EVENT_ENTER,
} AgeEventKind;

typedef struct AgeEvent {
        usec_t age_usec;
        AgeEventKind kind;
} AgeEvent;

typedef struct SurvivalGroup {
        const char *name;
        GArray *events;
        GHashTable *ids;
        size_t n_exits;
} SurvivalGroup;

static SurvivalGroup *group_new(const char *name) {
        SurvivalGroup *group = new0(SurvivalGroup, 1);

        *group = (SurvivalGroup){ name,
                                  g_array_new(false, false, sizeof(AgeEvent)),
                                  g_hash_table_new(g_str_hash, g_str_equal) };
        return group;
}

static void group_free(void *pointer) {
        SurvivalGroup *group = pointer;

        g_array_unref(group->events);
        g_hash_table_unref(group->ids);
        free(group);
}

static void curve_free(void *pointer) {
        SurvivalCurve *curve = pointer;

        g_array_unref(curve->points);
        free(curve);
}

/* A VM is at risk only at the ages at which it was observed. Counting the earlier ages of one that was old
 * when first seen would overstate survival. */
static void group_add(SurvivalGroup *group, const Life *life, TimeSpan stay) {
        bool exited = life->ending == ENDING_EXITED && life->left_usec == stay.until_usec;
        AgeEvent events[] = { { stay.from_usec - life->born_usec, AGE_EVENT_ENTER },
                              { stay.until_usec - life->born_usec,
                                exited ? AGE_EVENT_EXIT : AGE_EVENT_LEAVE } };

        g_array_append_vals(group->events, events, ELEMENTSOF(events));
        g_hash_table_add(group->ids, life->vm_id);
        group->n_exits += exited;
}

static int compare_events(const void *left, const void *right) {
        const AgeEvent *a = left, *b = right;

        if (a->age_usec != b->age_usec)
                return a->age_usec < b->age_usec ? -1 : 1;
        return (int) a->kind - (int) b->kind;
}

/* A VM that is started again is another life under the same id. */
static size_t group_size(const SurvivalGroup *group) {
        return MAX(g_hash_table_size(group->ids), group->n_exits);
}

static int compare_groups(const void *left, const void *right) {
        const SurvivalGroup *a = *(const SurvivalGroup *const *) left,
                            *b = *(const SurvivalGroup *const *) right;

        if (group_size(a) != group_size(b))
                return group_size(a) > group_size(b) ? -1 : 1;
        return strcmp(a->name, b->name);
}

static SurvivalCurve *curve_of(const SurvivalGroup *group) {
        SurvivalCurve *curve = new0(SurvivalCurve, 1);
        double at_risk = 0, share = 1;

        *curve = (SurvivalCurve){ .group = group->name,
                                  .n_vms = group_size(group),
                                  .n_exits = group->n_exits,
                                  .points = g_array_new(false, false, sizeof(SurvivalStep)) };
        g_array_sort(group->events, compare_events);
        ARRAY_FOREACH(const AgeEvent, event, group->events) {
                curve->oldest_seconds = usec_to_seconds(event->age_usec);
                if (event->kind == AGE_EVENT_EXIT) {
                        share *= 1 - 1 / at_risk;
                        g_array_append_vals(
                                curve->points, &(SurvivalStep){ curve->oldest_seconds, share }, 1);
                }
                at_risk += event->kind == AGE_EVENT_ENTER ? 1 : -1;
        }
        return curve;
}

GPtrArray *survival_curves(const FleetHistory *history, size_t n_groups) {
        g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func(group_free);
        g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
        GPtrArray *curves = g_ptr_array_new_with_free_func(curve_free);
        SurvivalGroup *all = group_new(NULL);

        LIST_FOREACH(const HostHistory, host, history->hosts)
                LIST_FOREACH(const Life, life, host->lives) {
                        TimeSpan stay = fleet_history_stay(history, life);

                        if (!life->age_known || stay.from_usec >= stay.until_usec ||
                            stay.from_usec < life->born_usec)
                                continue;
                        group_add(all, life, stay);
                        if (isempty(life->group))
                                continue;
                        if (!g_hash_table_contains(by_name, life->group)) {
                                g_ptr_array_add(groups, group_new(life->group));
                                g_hash_table_insert(by_name, life->group, groups->pdata[groups->len - 1]);
                        }
                        group_add(g_hash_table_lookup(by_name, life->group), life, stay);
                }

        g_ptr_array_add(curves, curve_of(all));
        group_free(all);
        g_ptr_array_sort(groups, compare_groups);
        for (size_t i = 0; i < MIN(groups->len, n_groups); i++)
                g_ptr_array_add(curves, curve_of(groups->pdata[i]));
        return curves;
}

double survival_median_seconds(const SurvivalCurve *curve) {
        /* A product of fractions can miss one half by its last digit. */
        ARRAY_FOREACH(const SurvivalStep, point, curve->points)
                if (point->share < 0.5 + 1e-9)
                        return point->age_seconds;
        return INFINITY;
}
