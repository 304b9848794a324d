/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps the lifetimes that each peer has observed, in a hash index. */

#include "policy/lifetime/peer-evidence.h"

#include "base/alloc.h"
#include "policy/lifetime/hash-index.h"

struct PeerEvidence {
        HashIndex *peers; /* Evidence, for each peer */
        size_t n_peers;
        PeerRowHandler handler;
        void *userdata;
};

PeerEvidence *peer_evidence_new(PeerRowHandler handler, void *userdata) {
        PeerEvidence *evidence = new0(PeerEvidence, 1);

        *evidence = (PeerEvidence){ .handler = handler, .userdata = userdata };
        return evidence;
}

void peer_evidence_free(PeerEvidence *evidence) {
        for (size_t peer = 0; peer < evidence->n_peers; peer++)
                peer_evidence_forget(evidence, peer);
        g_free(evidence->peers);
        free(evidence);
}

size_t peer_evidence_count(const PeerEvidence *evidence) {
        size_t count = 0;

        for (size_t peer = 0; peer < evidence->n_peers; peer++)
                count += evidence->peers[peer].count;
        return count;
}

GPtrArray *peer_evidence_of(const PeerEvidence *evidence, const char *cohort) {
        GPtrArray *rows = g_ptr_array_new();
        uint64_t hash = text_hash(cohort);

        for (size_t peer = 0; peer < evidence->n_peers; peer++)
                hash_index_prefetch(&evidence->peers[peer], hash);
        for (size_t peer = 0; peer < evidence->n_peers; peer++) {
                Evidence *row = hash_index_get(&evidence->peers[peer], hash);

                if (row)
                        g_ptr_array_add(rows, row);
        }
        return rows;
}

static bool take_row(PeerEvidence *evidence, HashIndex *index, const Evidence *row) {
        uint64_t hash = text_hash(row->cohort);

        /* The row is checked while its slot is fetched. */
        hash_index_prefetch(index, hash);
        if (!evidence_is_sane(row))
                return false;

        Evidence *old = hash_index_get(index, hash);
        bool blank = life_table_is_blank(&row->table);

        if (old ? row->until_usec < old->until_usec : blank || index->count >= PEER_COHORTS_MAX)
                return false;

        bool matters = evidence->handler(evidence->userdata, hash, old, blank ? NULL : row);
        if (blank)
                hash_index_remove(index, hash);
        else
                hash_index_put(index, hash, record_ref(row));
        record_unref(old);
        return matters;
}

bool peer_evidence_receive(PeerEvidence *evidence, size_t peer, const EvidenceMessage *message) {
        bool matters = false;

        if (peer >= evidence->n_peers)
                evidence->peers = g_renew(HashIndex, evidence->peers, peer + 1);
        while (peer >= evidence->n_peers)
                evidence->peers[evidence->n_peers++] = (HashIndex){ 0 };

        LIST_FOREACH(const Evidence, row, message->rows)
                if (row && row->cohort)
                        matters |= take_row(evidence, &evidence->peers[peer], row);
        return matters;
}

void peer_evidence_forget(PeerEvidence *evidence, size_t peer) {
        if (peer >= evidence->n_peers)
                return;

        HashIndex *index = &evidence->peers[peer];
        for (size_t i = 0; i < index->capacity; i++) {
                Evidence *row = index->slots[i].item;

                if (!row)
                        continue;
                (void) evidence->handler(evidence->userdata, index->slots[i].hash, row, NULL);
                record_unref(row);
        }
        hash_index_clear(index);
}
