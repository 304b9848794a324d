/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How evidence reaches the store and the peers, and how it is kept within bounds. A host passes on only what
 * it observed itself, and a newer copy replaces the older, so nothing counts twice. */

#include <math.h>

#include "base/alloc.h"
#include "policy/lifetime/kind.h"

/* Workloads change over months. */
#define HALF_LIFE_USEC (60 * USEC_PER_DAY)
#define FADE_EVERY_USEC USEC_PER_DAY
/* Peers get a new copy of a row that has faded to this share. */
#define FADED_SHARE 0.7
/* What a peer's row counts for, in exits, when it holds no new exit. */
#define NEWS_OF_SURVIVAL 0.25
/* Keeps a message near 32 KiB. */
#define ROWS_PER_MESSAGE 64

DEFINE_SCHEMA(evidence_schema,
              Evidence,
              STRING_FIELD("Kind", Evidence, cohort),
              U64_FIELD("UntilUSec", Evidence, until_usec),
              DOUBLES_FIELD("Exits", Evidence, table.exits),
              DOUBLES_FIELD("SecondsAtRisk", Evidence, table.seconds));

DEFINE_SCHEMA(evidence_message_schema,
              EvidenceMessage,
              LIST_FIELD("Rows", EvidenceMessage, rows, evidence_schema));

static bool row_is_sane(const Evidence *row) {
        return !isempty(row->cohort) && strlen(row->cohort) < COHORT_NAME_MAX &&
               life_table_is_sane(&row->table);
}

void lifetime_model_restore(LifetimeModel *model, const Evidence *row) {
        if (!row_is_sane(row))
                return;

        Cohort *cohort = lifetime_model_cohort(model, row->cohort);
        cohort->own = row->table;
        cohort->restored_usec = cohort->used_usec = row->until_usec;
        record_assign(&cohort->shared, row);
}

static Evidence *row_of(const Cohort *cohort, usec_t now_usec) {
        Evidence *row = record_new(&evidence_schema);

        row->cohort = xstrdup(cohort->name);
        row->until_usec = MAX(now_usec, cohort->restored_usec);
        row->table = cohort->own;
        return row;
}

void lifetime_model_store(LifetimeModel *model, usec_t now_usec, Actions *actions) {
        if (model->unstored->len == 0)
                return;

        lifetime_model_count(model, now_usec);
        LIST_FOREACH(Cohort, cohort, model->unstored) {
                _cleanup_record_ Evidence *row = row_of(cohort, now_usec);

                actions_store(actions, TABLE_EVIDENCE, cohort->name, row, false, 0);
                cohort->unstored = false;
        }
        g_ptr_array_set_size(model->unstored, 0);
}

/* Collects rows for one peer, or for all, into messages of a bounded size. */
typedef struct Post {
        Actions *actions;
        const char *peer;
        EvidenceMessage *message;
} Post;

static void post_flush(Post *post) {
        if (post->message)
                actions_send(post->actions, post->peer, post->message);
        record_unref(TAKE_PTR(post->message));
}

static void post_add(Post *post, const Evidence *row) {
        if (!post->message)
                post->message = record_new(&evidence_message_schema);
        list_append(&post->message->rows, record_ref(row));
        if (list_length(post->message->rows) == ROWS_PER_MESSAGE)
                post_flush(post);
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

static void forget_idle_cohorts(LifetimeModel *model, usec_t now_usec, Post *post) {
        while (model->cohorts->len > IDLE_COHORTS_MAX) {
                Cohort *oldest = NULL;
                size_t n_idle = 0;

                LIST_FOREACH(Cohort, cohort, model->cohorts)
                        if (cohort->n_vms == 0) {
                                n_idle++;
                                if (!oldest || cohort->used_usec < oldest->used_usec)
                                        oldest = cohort;
                        }
                if (n_idle <= IDLE_COHORTS_MAX)
                        return;

                oldest->own = (LifeTable){ 0 };
                _cleanup_record_ Evidence *blank = row_of(oldest, now_usec);
                post_add(post, blank);
                actions_store(post->actions, TABLE_EVIDENCE, blank->cohort, NULL, false, 0);
                g_ptr_array_remove(model->cohorts, oldest);
                g_hash_table_remove(model->cohorts_by_name, blank->cohort);
        }
}

static bool has_news(const Cohort *cohort) {
        if (!cohort->changed && cohort->n_vms == 0)
                return false;
        if (!cohort->shared)
                return life_table_has_outgrown(&cohort->own, &(LifeTable){ 0 });
        return life_table_has_outgrown(&cohort->own, &cohort->shared->table) ||
               (cohort->changed &&
                life_table_weight(&cohort->own) < FADED_SHARE * life_table_weight(&cohort->shared->table));
}

void lifetime_model_share(LifetimeModel *model, usec_t now_usec, Actions *actions) {
        Post post = { actions };

        lifetime_model_store(model, now_usec, actions);
        lifetime_model_count(model, now_usec);
        fade(model, now_usec);
        forget_idle_cohorts(model, now_usec, &post);

        LIST_FOREACH(Cohort, cohort, model->cohorts) {
                if (has_news(cohort)) {
                        record_unref(cohort->shared);
                        cohort->shared = row_of(cohort, now_usec);
                        actions_store(actions, TABLE_EVIDENCE, cohort->name, cohort->shared, false, 0);
                        post_add(&post, cohort->shared);
                }
                cohort->changed = false;
        }
        post_flush(&post);
}

void lifetime_model_introduce(const LifetimeModel *model, const char *peer, Actions *actions) {
        Post post = { actions, peer };

        LIST_FOREACH(const Cohort, cohort, model->cohorts)
                if (cohort->shared)
                        post_add(&post, cohort->shared);
        post_flush(&post);
}

GPtrArray *lifetime_model_heard_of(const LifetimeModel *model, const char *name) {
        GPtrArray *heard = g_ptr_array_new();
        uint64_t hash = text_hash(name);

        for (size_t peer = 0; peer < model->n_peers; peer++) {
                Evidence *row = hash_index_get(&model->peers[peer], hash);

                if (row)
                        g_ptr_array_add(heard, row);
        }
        return heard;
}

/* A peer's row takes the place of its older one; either may be NULL. Returns whether that is news of a kind
 * that runs here. */
static bool hear(LifetimeModel *model, uint64_t hash, const Evidence *old, const Evidence *row) {
        Cohort *cohort = hash_index_get(&model->running, hash);
        if (!cohort)
                return false;

        if (old)
                g_ptr_array_remove_fast(cohort->heard, (void *) old);
        if (row) {
                double exits = life_table_exits(&row->table) - (old ? life_table_exits(&old->table) : 0);

                g_ptr_array_add(cohort->heard, (void *) row);
                cohort->news += fmax(fabs(exits), NEWS_OF_SURVIVAL);
        } else
                cohort->news = INFINITY;
        return cohort_has_shifted(cohort);
}

static bool take_row(LifetimeModel *model, HashIndex *index, const Evidence *row) {
        uint64_t hash = text_hash(row->cohort);
        Evidence *old = hash_index_get(index, hash);
        bool blank = life_table_is_blank(&row->table);

        if (old ? row->until_usec < old->until_usec : blank || index->count >= PEER_COHORTS_MAX)
                return false;

        bool news = hear(model, hash, old, blank ? NULL : row);
        if (blank)
                hash_index_remove(index, hash);
        else
                hash_index_put(index, hash, record_ref(row));
        record_unref(old);
        return news;
}

bool lifetime_model_receive(LifetimeModel *model, size_t peer, const EvidenceMessage *message) {
        bool news = false;

        if (peer >= model->n_peers)
                model->peers = g_renew(HashIndex, model->peers, peer + 1);
        while (peer >= model->n_peers)
                model->peers[model->n_peers++] = (HashIndex){ 0 };

        LIST_FOREACH(const Evidence, row, message->rows)
                if (row && row_is_sane(row))
                        news |= take_row(model, &model->peers[peer], row);
        return news;
}

void lifetime_model_forget_peer(LifetimeModel *model, size_t peer) {
        if (peer >= model->n_peers)
                return;

        HashIndex *index = &model->peers[peer];
        for (size_t i = 0; i < index->capacity; i++) {
                Evidence *row = index->slots[i].item;

                if (!row)
                        continue;
                (void) hear(model, index->slots[i].hash, row, NULL);
                record_unref(row);
        }
        hash_index_clear(index);
}
