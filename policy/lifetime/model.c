/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "policy/lifetime/kind.h"

/* Past the age by which short-lived VMs have gone, so that such a VM teaches young bins nothing. */
#define UNKNOWN_AGE_USEC (100 * USEC_PER_DAY)
/* Adding up 64 peers' tallies is the dearest part of a prediction, so it waits until this share of a kind's
 * exits is new, or for an hour. */
#define MERGE_NEWS_SHARE 0.03
#define MERGE_WAIT_USEC USEC_PER_HOUR
#define LAST_USE_MAX 4096
#define CACHE_LINE_BYTES 64

static const char *const use_kinds[] = {
        [USE_IDLE] = "use:idle",
        [USE_LIGHT] = "use:light",
        [USE_HEAVY] = "use:heavy",
};

static void kind_free(void *pointer) {
        Kind *kind = pointer;

        record_unref(kind->shared);
        list_clear(&kind->heard);
        free(kind->merged);
        free(kind->name);
        free(kind);
}

Model *model_new(void) {
        Model *model = new0(Model, 1);

        model->kinds = g_ptr_array_new();
        model->kinds_by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, kind_free);
        model->unstored = g_ptr_array_new();
        model->subjects = g_ptr_array_new();
        model->last_use = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        hazard_prior(&model->common);
        return model;
}

void model_free(Model *model) {
        for (size_t peer = 0; peer < model->n_peers; peer++)
                model_forget_peer(model, peer);
        g_free(model->peers);
        hash_index_clear(&model->running);
        g_ptr_array_unref(model->subjects);
        g_ptr_array_unref(model->unstored);
        g_ptr_array_unref(model->kinds);
        g_hash_table_unref(model->kinds_by_name);
        g_hash_table_unref(model->last_use);
        free(model);
}

void model_use_one_curve(Model *model, bool one_curve) {
        model->one_curve = one_curve;
}

Kind *model_kind(Model *model, const char *name) {
        Kind *kind = g_hash_table_lookup(model->kinds_by_name, name);

        if (!kind) {
                kind = new0(Kind, 1);
                kind->name = xstrdup(name);
                g_ptr_array_add(model->kinds, kind);
                g_hash_table_insert(model->kinds_by_name, kind->name, kind);
        }
        return kind;
}

typedef struct KindNames {
        const char *of[LEVEL_COUNT]; /* NULL where a VM has none */
        char shape[KIND_NAME_MAX];
        char group[KIND_NAME_MAX];
} KindNames;

static void name_kinds(Resources size, const char *group, Use use, KindNames *ret) {
        (void) snprintf(ret->shape,
                        KIND_NAME_MAX,
                        "shape:%" PRIu64 ":%" PRIu64,
                        size.vcpus,
                        size.memory_bytes / MIB);
        (void) snprintf(ret->group, KIND_NAME_MAX, "group:%s", strempty(group));
        text_repair_utf8(ret->group);

        ret->of[LEVEL_ALL] = "all";
        ret->of[LEVEL_SHAPE] = ret->shape;
        ret->of[LEVEL_USE] = use_kinds[use];
        ret->of[LEVEL_GROUP] = isempty(group) ? NULL : ret->group;
}

double life_age_seconds(const Life *life, usec_t at_usec) {
        usec_t age_usec = usec_sub(at_usec, life->born_usec);

        return usec_to_seconds(life->age_known ? age_usec : usec_add(age_usec, UNKNOWN_AGE_USEC));
}

static void count_subject(Subject *subject, usec_t until_usec) {
        if (until_usec <= subject->counted_usec)
                return;

        double from_age = life_age_seconds(subject->life, subject->counted_usec);
        double to_age = life_age_seconds(subject->life, until_usec);

        for (Level level = 0; level < LEVEL_COUNT; level++) {
                Kind *kind = subject->kinds[level];

                if (!kind)
                        continue;
                tally_expose(&kind->own,
                             kind->restored_usec > subject->counted_usec
                                     ? life_age_seconds(subject->life, kind->restored_usec)
                                     : from_age,
                             to_age);
                kind->used_usec = MAX(kind->used_usec, until_usec);
        }
        subject->counted_usec = until_usec;
}

void model_count(Model *model, usec_t now_usec) {
        LIST_FOREACH(const Subject, subject, model->subjects)
                __builtin_prefetch(subject->life);
        LIST_FOREACH(Subject, subject, model->subjects)
                count_subject(subject, now_usec);
}

static void add_up(const Kind *kind, const GPtrArray *heard, Tally *ret) {
        /* The rows lie all over memory, and waiting for each in turn takes longer than adding it. */
        LIST_FOREACH(const Evidence, row, heard)
                for (size_t offset = 0; offset < sizeof(Tally); offset += CACHE_LINE_BYTES)
                        __builtin_prefetch((const char *) &row->tally + offset);

        *ret = kind ? kind->own : (Tally){ 0 };
        LIST_FOREACH(const Evidence, row, heard)
                tally_add_peer(ret, &row->tally);
}

static void merge(Model *model, Kind *kind, usec_t now_usec) {
        if (!kind->merged)
                kind->merged = new0(Tally, 1);
        add_up(kind, kind->heard, kind->merged);

        kind->merged_exits = tally_exits(kind->merged);
        kind->merged_usec = now_usec;
        kind->news = 0;
        kind->revision = ++model->revision;

        if (streq(kind->name, "all")) {
                hazard_prior(&model->common);
                hazard_refine(&model->common, kind->merged);
        }
}

static void predict(const Model *model, const Tally *const tallies[static LEVEL_COUNT], Hazard *ret) {
        Hazard common = model->common;

        if (tallies[LEVEL_ALL]) {
                hazard_prior(&common);
                hazard_refine(&common, tallies[LEVEL_ALL]);
        }
        *ret = common;
        if (model->one_curve)
                return;

        hazard_refine(ret, tallies[LEVEL_SHAPE]);
        /* Use cuts across shapes, so it scales a shape's hazard as it scales everyone's. */
        if (tallies[LEVEL_USE]) {
                Hazard by_use = common;

                hazard_refine(&by_use, tallies[LEVEL_USE]);
                for (size_t bin = 0; bin < AGE_BINS; bin++)
                        ret->rate[bin] *= by_use.rate[bin] / common.rate[bin];
        }
        if (tallies[LEVEL_GROUP])
                hazard_refine(ret, tallies[LEVEL_GROUP]);
}

bool kind_has_shifted(const Kind *kind) {
        return kind->news > kind->merged_exits * MERGE_NEWS_SHARE;
}

static bool merge_is_due(const Kind *kind, const Life *life, usec_t now_usec) {
        if (!kind->merged || kind_has_shifted(kind))
                return true;

        /* A VM's survival is news too, at a pace that slows as it ages. */
        usec_t wait_usec = kind->merged_exits * MERGE_NEWS_SHARE > 1
                                   ? MERGE_WAIT_USEC
                                   : usec_from_seconds(life_age_seconds(life, now_usec) / 4);
        return now_usec > usec_add(kind->merged_usec, wait_usec);
}

static void merge_kinds(Model *model, const Subject *subject, usec_t now_usec) {
        for (Level level = 0; level < LEVEL_COUNT; level++)
                if (subject->kinds[level] && merge_is_due(subject->kinds[level], subject->life, now_usec))
                        merge(model, subject->kinds[level], now_usec);
}

static void renew(const Model *model, Subject *subject) {
        const Tally *tallies[LEVEL_COUNT] = { 0 };
        uint64_t revision = 0;

        for (Level level = 0; level < LEVEL_COUNT; level++)
                if (subject->kinds[level]) {
                        tallies[level] = subject->kinds[level]->merged;
                        revision = MAX(revision, subject->kinds[level]->revision);
                }
        tallies[LEVEL_ALL] = NULL; /* model->common is made from it already */
        if (revision != subject->revision)
                predict(model, tallies, &subject->hazard);
        subject->revision = revision;
}

void model_update(Model *model, usec_t now_usec) {
        model_count(model, now_usec);
        LIST_FOREACH(Subject, subject, model->subjects)
                merge_kinds(model, subject, now_usec);
        LIST_FOREACH(Subject, subject, model->subjects)
                renew(model, subject);
}

void model_predict(const Model *model, Resources size, const char *group, Hazard *ret) {
        const Tally *tallies[LEVEL_COUNT] = { 0 };
        Tally sums[LEVEL_COUNT];
        KindNames names;

        name_kinds(size, group, USE_UNKNOWN, &names);
        for (Level level = 0; level < LEVEL_COUNT; level++) {
                if (!names.of[level])
                        continue;

                const Kind *kind = g_hash_table_lookup(model->kinds_by_name, names.of[level]);
                if (kind && kind->merged)
                        sums[level] = *kind->merged;
                else {
                        g_autoptr(GPtrArray) heard = model_heard_of(model, names.of[level]);

                        add_up(kind, heard, &sums[level]);
                }
                tallies[level] = &sums[level];
        }
        predict(model, tallies, ret);
}

const Hazard *model_common_hazard(const Model *model) {
        return &model->common;
}

static void join(Model *model, Subject *subject, Level level, const char *name) {
        Kind *kind = subject->kinds[level] = name ? model_kind(model, name) : NULL;

        if (!kind || kind->n_subjects++ > 0)
                return;
        kind->heard = model_heard_of(model, name);
        hash_index_put(&model->running, text_hash(name), kind);
}

static void mark_ended(Model *model, Kind *kind) {
        if (!kind->unstored)
                g_ptr_array_add(model->unstored, kind);
        kind->unstored = kind->changed = true;
}

static void leave(Model *model, Subject *subject, Level level) {
        Kind *kind = TAKE_PTR(subject->kinds[level]);

        if (!kind)
                return;
        mark_ended(model, kind);
        if (--kind->n_subjects > 0)
                return;

        hash_index_remove(&model->running, text_hash(kind->name));
        list_clear(&kind->heard);
        free(TAKE_PTR(kind->merged));
}

void model_watch(Model *model, Subject *subject, const Life *life, usec_t now_usec) {
        KindNames names;

        *subject = (Subject){ .life = life, .counted_usec = life->arrived_usec };
        name_kinds(life->size, life->group, USE_UNKNOWN, &names);
        for (Level level = 0; level < LEVEL_COUNT; level++)
                join(model, subject, level, names.of[level]);
        g_ptr_array_add(model->subjects, subject);

        merge_kinds(model, subject, now_usec);
        renew(model, subject);
}

void model_unwatch(Model *model, Subject *subject) {
        count_subject(subject, subject->life->left_usec);
        for (Level level = 0; level < LEVEL_COUNT; level++)
                leave(model, subject, level);
        g_ptr_array_remove(model->subjects, subject);

        /* This is for model_learn_exit(), and a VM that has moved away exits elsewhere. */
        if (subject->use == USE_UNKNOWN || subject->life->ending == ENDING_MIGRATED)
                return;
        if (g_hash_table_size(model->last_use) >= LAST_USE_MAX)
                g_hash_table_remove_all(model->last_use);
        g_hash_table_insert(
                model->last_use, xstrdup(strempty(subject->life->vm_id)), (void *) &use_kinds[subject->use]);
}

void model_set_use(Model *model, Subject *subject, Use use, usec_t now_usec) {
        if (use == subject->use)
                return;

        count_subject(subject, now_usec);
        leave(model, subject, LEVEL_USE);
        join(model, subject, LEVEL_USE, use_kinds[use]);
        subject->use = use;
        subject->revision = 0;
}

void model_learn_exit(Model *model, const Life *life) {
        const char *const *use_kind = g_hash_table_lookup(model->last_use, strempty(life->vm_id));
        KindNames names;

        name_kinds(life->size, life->group, use_kind ? (Use) (use_kind - use_kinds) : USE_UNKNOWN, &names);
        g_hash_table_remove(model->last_use, strempty(life->vm_id));

        for (Level level = 0; level < LEVEL_COUNT; level++) {
                if (!names.of[level])
                        continue;

                Kind *kind = model_kind(model, names.of[level]);
                tally_exit(&kind->own, life_age_seconds(life, life->left_usec));
                kind->used_usec = MAX(kind->used_usec, life->left_usec);
                kind->news++;
                mark_ended(model, kind);
        }
}
