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
              STRING_FIELD("Kind", Evidence, kind),
              U64_FIELD("UntilUSec", Evidence, until_usec),
              DOUBLES_FIELD("Exits", Evidence, tally.exits),
              DOUBLES_FIELD("SecondsAtRisk", Evidence, tally.seconds));

DEFINE_SCHEMA(evidence_message_schema,
              EvidenceMessage,
              LIST_FIELD("Rows", EvidenceMessage, rows, evidence_schema));

static bool row_is_sane(const Evidence *row) {
        return !isempty(row->kind) && strlen(row->kind) < KIND_NAME_MAX && tally_is_sane(&row->tally);
}

void model_restore(Model *model, const Evidence *row) {
        if (!row_is_sane(row))
                return;

        Kind *kind = model_kind(model, row->kind);
        kind->own = row->tally;
        kind->restored_usec = kind->used_usec = row->until_usec;
        record_assign(&kind->shared, row);
}

static Evidence *row_of(const Kind *kind, usec_t now_usec) {
        Evidence *row = record_new(&evidence_schema);

        row->kind = xstrdup(kind->name);
        row->until_usec = MAX(now_usec, kind->restored_usec);
        row->tally = kind->own;
        return row;
}

void model_store(Model *model, usec_t now_usec, Actions *actions) {
        if (model->unstored->len == 0)
                return;

        model_count(model, now_usec);
        LIST_FOREACH(Kind, kind, model->unstored) {
                _cleanup_record_ Evidence *row = row_of(kind, now_usec);

                actions_store(actions, TABLE_EVIDENCE, kind->name, row, false, 0);
                kind->unstored = false;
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

static void fade(Model *model, usec_t now_usec) {
        if (model->faded_usec == 0)
                model->faded_usec = now_usec;
        if (now_usec < model->faded_usec + FADE_EVERY_USEC)
                return;

        double factor = exp2(-(double) (now_usec - model->faded_usec) / (double) HALF_LIFE_USEC);
        LIST_FOREACH(Kind, kind, model->kinds) {
                tally_scale(&kind->own, factor);
                kind->changed = true;
        }
        model->faded_usec = now_usec;
}

static void forget_idle_kinds(Model *model, usec_t now_usec, Post *post) {
        while (model->kinds->len > IDLE_KINDS_MAX) {
                Kind *oldest = NULL;
                size_t n_idle = 0;

                LIST_FOREACH(Kind, kind, model->kinds)
                        if (kind->n_subjects == 0) {
                                n_idle++;
                                if (!oldest || kind->used_usec < oldest->used_usec)
                                        oldest = kind;
                        }
                if (n_idle <= IDLE_KINDS_MAX)
                        return;

                oldest->own = (Tally){ 0 };
                _cleanup_record_ Evidence *blank = row_of(oldest, now_usec);
                post_add(post, blank);
                actions_store(post->actions, TABLE_EVIDENCE, blank->kind, NULL, false, 0);
                g_ptr_array_remove(model->kinds, oldest);
                g_hash_table_remove(model->kinds_by_name, blank->kind);
        }
}

static bool has_news(const Kind *kind) {
        if (!kind->changed && kind->n_subjects == 0)
                return false;
        if (!kind->shared)
                return tally_has_outgrown(&kind->own, &(Tally){ 0 });
        return tally_has_outgrown(&kind->own, &kind->shared->tally) ||
               (kind->changed &&
                tally_weight(&kind->own) < FADED_SHARE * tally_weight(&kind->shared->tally));
}

void model_share(Model *model, usec_t now_usec, Actions *actions) {
        Post post = { actions };

        model_store(model, now_usec, actions);
        model_count(model, now_usec);
        fade(model, now_usec);
        forget_idle_kinds(model, now_usec, &post);

        LIST_FOREACH(Kind, kind, model->kinds) {
                if (has_news(kind)) {
                        record_unref(kind->shared);
                        kind->shared = row_of(kind, now_usec);
                        actions_store(actions, TABLE_EVIDENCE, kind->name, kind->shared, false, 0);
                        post_add(&post, kind->shared);
                }
                kind->changed = false;
        }
        post_flush(&post);
}

void model_introduce(const Model *model, const char *peer, Actions *actions) {
        Post post = { actions, peer };

        LIST_FOREACH(const Kind, kind, model->kinds)
                if (kind->shared)
                        post_add(&post, kind->shared);
        post_flush(&post);
}

GPtrArray *model_heard_of(const Model *model, const char *name) {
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
static bool hear(Model *model, uint64_t hash, const Evidence *old, const Evidence *row) {
        Kind *kind = hash_index_get(&model->running, hash);
        if (!kind)
                return false;

        if (old)
                g_ptr_array_remove_fast(kind->heard, (void *) old);
        if (row) {
                double exits = tally_exits(&row->tally) - (old ? tally_exits(&old->tally) : 0);

                g_ptr_array_add(kind->heard, (void *) row);
                kind->news += fmax(fabs(exits), NEWS_OF_SURVIVAL);
        } else
                kind->news = INFINITY;
        return kind_has_shifted(kind);
}

static bool take_row(Model *model, HashIndex *file, const Evidence *row) {
        uint64_t hash = text_hash(row->kind);
        Evidence *old = hash_index_get(file, hash);
        bool blank = tally_is_blank(&row->tally);

        if (old ? row->until_usec < old->until_usec : blank || file->count >= PEER_KINDS_MAX)
                return false;

        bool news = hear(model, hash, old, blank ? NULL : row);
        if (blank)
                hash_index_remove(file, hash);
        else
                hash_index_put(file, hash, record_ref(row));
        record_unref(old);
        return news;
}

bool model_receive(Model *model, size_t peer, const EvidenceMessage *message) {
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

void model_forget_peer(Model *model, size_t peer) {
        if (peer >= model->n_peers)
                return;

        HashIndex *file = &model->peers[peer];
        for (size_t i = 0; i < file->capacity; i++) {
                Evidence *row = file->places[i].item;

                if (!row)
                        continue;
                (void) hear(model, file->places[i].hash, row, NULL);
                record_unref(row);
        }
        hash_index_clear(file);
}
