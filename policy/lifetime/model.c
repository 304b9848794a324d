/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Counts each VM's life into its cohorts, predicts from their tables, and stores and shares them. */

#include "policy/lifetime/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/alloc.h"
#include "policy/lifetime/hash-index.h"

/* The age assumed for a VM whose birth isn't known. Short-lived VMs have gone by then, so such a VM adds
 * nothing to the bins of young ones. */
#define UNKNOWN_AGE_USEC (100 * USEC_PER_DAY)
/* The longest that a merge waits for new exits, once a cohort has many. */
#define MERGE_WAIT_USEC USEC_PER_HOUR
#define LAST_USE_MAX 4096
#define CACHE_LINE_BYTES 64
/* Workloads change over months. */
#define HALF_LIFE_USEC (60 * USEC_PER_DAY)
#define FADE_EVERY_USEC USEC_PER_DAY

struct LifetimeModel {
        GPtrArray *cohorts; /* Cohort */
        GHashTable *cohorts_by_name;
        GPtrArray *unstored; /* Cohort: those that have lost a VM since lifetime_model_store() */
        GPtrArray *watched_vms;
        HashIndex running; /* Cohort: those with a VM that runs here */
        PeerEvidence *peers;
        GHashTable *last_use; /* of each VM that has gone, by its id, until its exit is known */
        Hazard common;        /* of all VMs */
        uint64_t revision;    /* counts the merges */
        usec_t faded_usec;
        bool one_curve;
};

static const char *const use_cohorts[] = {
        [CPU_USE_IDLE] = "use:idle",
        [CPU_USE_LIGHT] = "use:light",
        [CPU_USE_HEAVY] = "use:heavy",
};

/* Returns whether the change shifts a cohort that runs here. */
static bool on_peer_row(void *userdata, uint64_t hash, const Evidence *old, const Evidence *row) {
        LifetimeModel *model = userdata;
        Cohort *cohort = hash_index_get(&model->running, hash);
        if (!cohort)
                return false;

        cohort_replace_peer_row(cohort, old, row);
        return cohort_has_shifted(cohort);
}

LifetimeModel *lifetime_model_new(void) {
        LifetimeModel *model = new0(LifetimeModel, 1);

        model->cohorts = g_ptr_array_new();
        model->cohorts_by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, cohort_free);
        model->unstored = g_ptr_array_new();
        model->watched_vms = g_ptr_array_new();
        model->last_use = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        model->peers = peer_evidence_new(on_peer_row, model);
        hazard_of_all(&(LifeTable){ 0 }, &model->common);
        return model;
}

void lifetime_model_free(LifetimeModel *model) {
        peer_evidence_free(model->peers);
        hash_index_clear(&model->running);
        g_ptr_array_unref(model->watched_vms);
        g_ptr_array_unref(model->unstored);
        g_ptr_array_unref(model->cohorts);
        g_hash_table_unref(model->cohorts_by_name);
        g_hash_table_unref(model->last_use);
        free(model);
}

void lifetime_model_use_one_curve(LifetimeModel *model, bool one_curve) {
        model->one_curve = one_curve;
}

static Cohort *ensure_cohort(LifetimeModel *model, const char *name) {
        Cohort *cohort = g_hash_table_lookup(model->cohorts_by_name, name);

        if (!cohort) {
                cohort = cohort_new(name);
                g_ptr_array_add(model->cohorts, cohort);
                g_hash_table_insert(model->cohorts_by_name, cohort->name, cohort);
        }
        return cohort;
}

typedef struct CohortNames {
        const char *of[COHORT_LEVEL_COUNT]; /* NULL where a VM has none */
        char shape[COHORT_NAME_MAX];
        char group[COHORT_NAME_MAX];
        char declared_group[COHORT_NAME_MAX];
} CohortNames;

static bool is_declared(CohortLevel level) {
        return level >= COHORT_LEVEL_DECLARED;
}

static void name_cohorts(Resources size, const char *group, CpuUse use, bool declared, CohortNames *ret) {
        (void) snprintf(ret->shape,
                        COHORT_NAME_MAX,
                        "shape:%" PRIu64 ":%" PRIu64,
                        size.vcpus,
                        size.memory_bytes / MIB);
        (void) snprintf(ret->group, COHORT_NAME_MAX, "group:%s", strempty(group));
        text_repair_utf8(ret->group);

        ret->of[COHORT_LEVEL_ALL] = "all";
        ret->of[COHORT_LEVEL_SHAPE] = ret->shape;
        ret->of[COHORT_LEVEL_USE] = use_cohorts[use];
        ret->of[COHORT_LEVEL_GROUP] = isempty(group) ? NULL : ret->group;
        ret->of[COHORT_LEVEL_DECLARED] = declared ? COHORT_DECLARED : NULL;
        ret->of[COHORT_LEVEL_DECLARED_GROUP] = NULL;
        if (declared && !isempty(group)) {
                (void) snprintf(ret->declared_group, COHORT_NAME_MAX, COHORT_DECLARED ":%s", group);
                text_repair_utf8(ret->declared_group);
                ret->of[COHORT_LEVEL_DECLARED_GROUP] = ret->declared_group;
        }
}

double life_age_seconds(const Life *life, usec_t at_usec) {
        usec_t age_usec = usec_sub(at_usec, life->born_usec);

        return usec_to_seconds(life->age_known ? age_usec : usec_add(age_usec, UNKNOWN_AGE_USEC));
}

DeclaredLife life_declared(const Life *life) {
        return (DeclaredLife){ life_age_seconds(life, life->declared.from_usec),
                               declaration_seconds(life->declared) };
}

static void count_vm(WatchedVm *watched, usec_t until_usec) {
        if (until_usec <= watched->counted_usec)
                return;

        double from_age = life_age_seconds(watched->life, watched->counted_usec);
        double to_age = life_age_seconds(watched->life, until_usec);

        for (CohortLevel level = 0; level < COHORT_LEVEL_COUNT; level++) {
                Cohort *cohort = watched->cohorts[level];

                if (!cohort)
                        continue;

                double first_age = cohort->restored_usec > watched->counted_usec
                                           ? life_age_seconds(watched->life, cohort->restored_usec)
                                           : from_age;
                if (is_declared(level)) {
                        DeclaredLife declared = life_declared(watched->life);

                        outcomes_expose(&cohort->own,
                                        declared,
                                        &watched->hazard,
                                        fmax(first_age, declared.from_age),
                                        to_age);
                } else
                        life_table_expose(&cohort->own, first_age, to_age);
                cohort->used_usec = MAX(cohort->used_usec, until_usec);
        }
        watched->counted_usec = until_usec;
}

static void count_time_at_risk(LifetimeModel *model, usec_t now_usec) {
        LIST_FOREACH(const WatchedVm, watched, model->watched_vms)
                __builtin_prefetch(watched->life);
        LIST_FOREACH(WatchedVm, watched, model->watched_vms)
                count_vm(watched, now_usec);
}

static void add_up(const Cohort *cohort, const GPtrArray *peer_rows, bool declared, LifeTable *ret) {
        /* The rows lie all over memory, and waiting for each in turn takes longer than adding it. */
        LIST_FOREACH(const Evidence, row, peer_rows)
                for (size_t offset = 0; offset < sizeof(LifeTable); offset += CACHE_LINE_BYTES)
                        __builtin_prefetch((const char *) &row->table + offset);

        *ret = cohort ? cohort->own : (LifeTable){ 0 };
        LIST_FOREACH(const Evidence, row, peer_rows)
                (declared ? outcomes_add_peer : life_table_add_peer)(ret, &row->table);
}

static void merge(LifetimeModel *model, Cohort *cohort, usec_t now_usec) {
        if (!cohort->merged)
                cohort->merged = new0(LifeTable, 1);
        add_up(cohort, cohort->peer_rows, cohort->declared, cohort->merged);

        cohort->merged_exits = cohort_exits(cohort, cohort->merged);
        cohort->merged_usec = now_usec;
        cohort->new_exits = 0;
        cohort->revision = ++model->revision;

        if (streq(cohort->name, "all"))
                hazard_of_all(cohort->merged, &model->common);
}

static void
predict(const LifetimeModel *model, const LifeTable *const tables[static COHORT_LEVEL_COUNT], Hazard *ret) {
        Hazard common = model->common;

        if (tables[COHORT_LEVEL_ALL])
                hazard_of_all(tables[COHORT_LEVEL_ALL], &common);
        *ret = common;
        if (model->one_curve)
                return;

        hazard_refine(ret, tables[COHORT_LEVEL_SHAPE]);
        /* CPU use isn't a subdivision of a shape, so it scales the shape's hazard by the factor by which
         * it scales that of all VMs. */
        if (tables[COHORT_LEVEL_USE]) {
                Hazard by_use = common;

                hazard_refine(&by_use, tables[COHORT_LEVEL_USE]);
                for (size_t bin = 0; bin < AGE_BINS; bin++)
                        ret->rate[bin] *= by_use.rate[bin] / common.rate[bin];
        }
        if (tables[COHORT_LEVEL_GROUP])
                hazard_refine(ret, tables[COHORT_LEVEL_GROUP]);
}

static void predict_declared(const LifeTable *const tables[static COHORT_LEVEL_COUNT], DeclaredOdds *ret) {
        declared_prior(ret);
        for (CohortLevel level = COHORT_LEVEL_DECLARED; level < COHORT_LEVEL_COUNT; level++)
                if (tables[level])
                        declared_refine(ret, tables[level]);
}

static bool merge_is_due(const Cohort *cohort, const Life *life, usec_t now_usec) {
        if (!cohort->merged || cohort_has_shifted(cohort))
                return true;

        /* That a VM lives on is evidence too, and changes the prediction more slowly as the VM ages. */
        usec_t wait_usec = cohort->merged_exits * MERGE_NEW_SHARE > 1
                                   ? MERGE_WAIT_USEC
                                   : usec_from_seconds(life_age_seconds(life, now_usec) / 4);
        return now_usec > usec_add(cohort->merged_usec, wait_usec);
}

static void merge_cohorts(LifetimeModel *model, const WatchedVm *watched, usec_t now_usec) {
        for (CohortLevel level = 0; level < COHORT_LEVEL_COUNT; level++)
                if (watched->cohorts[level] &&
                    merge_is_due(watched->cohorts[level], watched->life, now_usec))
                        merge(model, watched->cohorts[level], now_usec);
}

static void renew(const LifetimeModel *model, WatchedVm *watched) {
        const LifeTable *tables[COHORT_LEVEL_COUNT] = { 0 };
        uint64_t revision = 0;

        for (CohortLevel level = 0; level < COHORT_LEVEL_COUNT; level++)
                if (watched->cohorts[level]) {
                        tables[level] = watched->cohorts[level]->merged;
                        revision = MAX(revision, watched->cohorts[level]->revision);
                }
        tables[COHORT_LEVEL_ALL] = NULL; /* model->common is made from it already */
        if (revision == watched->revision)
                return;

        predict(model, tables, &watched->hazard);
        if (tables[COHORT_LEVEL_DECLARED])
                predict_declared(tables, &watched->odds);
        watched->revision = revision;
}

void lifetime_model_update(LifetimeModel *model, usec_t now_usec) {
        count_time_at_risk(model, now_usec);
        LIST_FOREACH(WatchedVm, watched, model->watched_vms)
                merge_cohorts(model, watched, now_usec);
        LIST_FOREACH(WatchedVm, watched, model->watched_vms)
                renew(model, watched);
}

/* Fills in the cohort's table with the peers', whether or not one of its VMs runs here, and returns `ret`.
 * Returns NULL if there is no name. */
static const LifeTable *
look_up(const LifetimeModel *model, const CohortNames *names, CohortLevel level, LifeTable *ret) {
        if (!names->of[level])
                return NULL;

        const Cohort *cohort = g_hash_table_lookup(model->cohorts_by_name, names->of[level]);
        if (cohort && cohort->merged)
                *ret = *cohort->merged;
        else {
                g_autoptr(GPtrArray) peer_rows = peer_evidence_of(model->peers, names->of[level]);

                add_up(cohort, peer_rows, is_declared(level), ret);
        }
        return ret;
}

void lifetime_model_predict(const LifetimeModel *model, Resources size, const char *group, Hazard *ret) {
        const LifeTable *tables[COHORT_LEVEL_COUNT] = { 0 };
        LifeTable sums[COHORT_LEVEL_COUNT];
        CohortNames names;

        name_cohorts(size, group, CPU_USE_UNKNOWN, false, &names);
        for (CohortLevel level = 0; level < COHORT_LEVEL_COUNT; level++)
                tables[level] = look_up(model, &names, level, &sums[level]);
        predict(model, tables, ret);
}

void lifetime_model_predict_declared(const LifetimeModel *model, const char *group, DeclaredOdds *ret) {
        const LifeTable *tables[COHORT_LEVEL_COUNT] = { 0 };
        LifeTable sums[COHORT_LEVEL_COUNT];
        CohortNames names;

        name_cohorts((Resources){ 0 }, group, CPU_USE_UNKNOWN, true, &names);
        for (CohortLevel level = COHORT_LEVEL_DECLARED; level < COHORT_LEVEL_COUNT; level++)
                tables[level] = look_up(model, &names, level, &sums[level]);
        predict_declared(tables, ret);
}

const Hazard *lifetime_model_common_hazard(const LifetimeModel *model) {
        return &model->common;
}

static void join(LifetimeModel *model, WatchedVm *watched, CohortLevel level, const char *name) {
        Cohort *cohort = watched->cohorts[level] = name ? ensure_cohort(model, name) : NULL;

        if (!cohort || cohort->n_vms++ > 0)
                return;
        cohort->peer_rows = peer_evidence_of(model->peers, name);
        hash_index_put(&model->running, text_hash(name), cohort);
}

static void mark_unstored(LifetimeModel *model, Cohort *cohort) {
        if (!cohort->unstored)
                g_ptr_array_add(model->unstored, cohort);
        cohort->unstored = cohort->changed = true;
}

static void leave(LifetimeModel *model, WatchedVm *watched, CohortLevel level) {
        Cohort *cohort = TAKE_PTR(watched->cohorts[level]);

        if (!cohort)
                return;
        mark_unstored(model, cohort);
        if (--cohort->n_vms > 0)
                return;

        hash_index_remove(&model->running, text_hash(cohort->name));
        list_clear(&cohort->peer_rows);
        free(TAKE_PTR(cohort->merged));
}

void lifetime_model_watch(LifetimeModel *model, WatchedVm *watched, const Life *life, usec_t now_usec) {
        CohortNames names;

        *watched = (WatchedVm){ .life = life, .counted_usec = life->arrived_usec };
        name_cohorts(life->size, life->group, CPU_USE_UNKNOWN, declaration_is_made(life->declared), &names);
        for (CohortLevel level = 0; level < COHORT_LEVEL_COUNT; level++)
                join(model, watched, level, names.of[level]);
        g_ptr_array_add(model->watched_vms, watched);

        merge_cohorts(model, watched, now_usec);
        renew(model, watched);
}

void lifetime_model_unwatch(LifetimeModel *model, WatchedVm *watched) {
        count_vm(watched, watched->life->left_usec);
        for (CohortLevel level = 0; level < COHORT_LEVEL_COUNT; level++)
                leave(model, watched, level);
        g_ptr_array_remove(model->watched_vms, watched);

        /* This is for lifetime_model_learn_exit(), and a VM that has moved away exits elsewhere. */
        if (watched->use == CPU_USE_UNKNOWN || watched->life->ending == ENDING_MIGRATED)
                return;
        if (g_hash_table_size(model->last_use) >= LAST_USE_MAX)
                g_hash_table_remove_all(model->last_use);
        g_hash_table_insert(model->last_use,
                            xstrdup(strempty(watched->life->vm_id)),
                            (void *) &use_cohorts[watched->use]);
}

void lifetime_model_set_use(LifetimeModel *model, WatchedVm *watched, CpuUse use, usec_t now_usec) {
        if (use == watched->use)
                return;

        count_vm(watched, now_usec);
        leave(model, watched, COHORT_LEVEL_USE);
        join(model, watched, COHORT_LEVEL_USE, use_cohorts[use]);
        watched->use = use;
        watched->revision = 0;
}

void lifetime_model_learn_exit(LifetimeModel *model, const Life *life) {
        const char *const *use_cohort = g_hash_table_lookup(model->last_use, strempty(life->vm_id));
        CohortNames names;

        name_cohorts(life->size,
                     life->group,
                     use_cohort ? (CpuUse) (use_cohort - use_cohorts) : CPU_USE_UNKNOWN,
                     declaration_is_made(life->declared),
                     &names);
        g_hash_table_remove(model->last_use, strempty(life->vm_id));

        for (CohortLevel level = 0; level < COHORT_LEVEL_COUNT; level++) {
                if (!names.of[level])
                        continue;

                Cohort *cohort = ensure_cohort(model, names.of[level]);
                double age = life_age_seconds(life, life->left_usec);
                if (is_declared(level))
                        outcomes_exit(&cohort->own, life_declared(life), age);
                else
                        life_table_exit(&cohort->own, age);
                cohort->used_usec = MAX(cohort->used_usec, life->left_usec);
                cohort->new_exits++;
                mark_unstored(model, cohort);
        }
}

/* --- Storing and sharing --- */

void lifetime_model_restore(LifetimeModel *model, const Evidence *row) {
        if (!evidence_is_sane(row))
                return;

        Cohort *cohort = ensure_cohort(model, row->cohort);
        cohort->own = row->table;
        cohort->restored_usec = cohort->used_usec = row->until_usec;
        record_assign(&cohort->shared, row);
}

void lifetime_model_store(LifetimeModel *model, usec_t now_usec, Actions *actions) {
        if (model->unstored->len == 0)
                return;

        count_time_at_risk(model, now_usec);
        LIST_FOREACH(Cohort, cohort, model->unstored) {
                _cleanup_record_ Evidence *row = cohort_to_row(cohort, now_usec);

                actions_store(actions, TABLE_EVIDENCE, cohort->name, row, false, 0);
                cohort->unstored = false;
        }
        g_ptr_array_set_size(model->unstored, 0);
}

static void fade(LifetimeModel *model, usec_t now_usec) {
        if (model->faded_usec == 0)
                model->faded_usec = now_usec;
        if (now_usec < model->faded_usec + FADE_EVERY_USEC)
                return;

        double factor = exp2(-(double) (now_usec - model->faded_usec) / (double) HALF_LIFE_USEC);
        LIST_FOREACH(Cohort, cohort, model->cohorts) {
                life_table_scale(&cohort->own, factor);
                cohort->changed = true;
        }
        model->faded_usec = now_usec;
}

static void forget_idle_cohorts(LifetimeModel *model, bool declared, usec_t now_usec, EvidenceBatch *batch) {
        while (model->cohorts->len > IDLE_COHORTS_MAX) {
                Cohort *oldest = NULL;
                size_t n_idle = 0;

                LIST_FOREACH(Cohort, cohort, model->cohorts)
                        if (cohort->n_vms == 0 && cohort->declared == declared) {
                                n_idle++;
                                if (!oldest || cohort->used_usec < oldest->used_usec)
                                        oldest = cohort;
                        }
                if (n_idle <= IDLE_COHORTS_MAX)
                        return;

                oldest->own = (LifeTable){ 0 };
                _cleanup_record_ Evidence *blank = cohort_to_row(oldest, now_usec);
                evidence_batch_add(batch, blank);
                actions_store(batch->actions, TABLE_EVIDENCE, blank->cohort, NULL, false, 0);
                g_ptr_array_remove(model->cohorts, oldest);
                g_hash_table_remove(model->cohorts_by_name, blank->cohort);
        }
}

void lifetime_model_share(LifetimeModel *model, usec_t now_usec, Actions *actions) {
        EvidenceBatch batch = { actions };

        lifetime_model_store(model, now_usec, actions);
        count_time_at_risk(model, now_usec);
        fade(model, now_usec);
        forget_idle_cohorts(model, false, now_usec, &batch);
        forget_idle_cohorts(model, true, now_usec, &batch);

        LIST_FOREACH(Cohort, cohort, model->cohorts) {
                if (cohort_needs_sharing(cohort)) {
                        record_unref(cohort->shared);
                        cohort->shared = cohort_to_row(cohort, now_usec);
                        actions_store(actions, TABLE_EVIDENCE, cohort->name, cohort->shared, false, 0);
                        evidence_batch_add(&batch, cohort->shared);
                }
                cohort->changed = false;
        }
        evidence_batch_flush(&batch);
}

void lifetime_model_introduce(const LifetimeModel *model, const char *peer, Actions *actions) {
        EvidenceBatch batch = { actions, peer };

        LIST_FOREACH(const Cohort, cohort, model->cohorts)
                if (cohort->shared)
                        evidence_batch_add(&batch, cohort->shared);
        evidence_batch_flush(&batch);
}

bool lifetime_model_receive(LifetimeModel *model, size_t peer, const EvidenceMessage *message) {
        return peer_evidence_receive(model->peers, peer, message);
}

void lifetime_model_forget_peer(LifetimeModel *model, size_t peer) {
        peer_evidence_forget(model->peers, peer);
}

const Cohort *lifetime_model_cohort(const LifetimeModel *model, const char *name) {
        return g_hash_table_lookup(model->cohorts_by_name, name);
}

const PeerEvidence *lifetime_model_peer_evidence(const LifetimeModel *model) {
        return model->peers;
}

LifetimeModelSize lifetime_model_size(const LifetimeModel *model) {
        return (LifetimeModelSize){ model->cohorts->len,
                                    peer_evidence_count(model->peers),
                                    g_hash_table_size(model->last_use) };
}
