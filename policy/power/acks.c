/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps each peer's latest consent to this host's attempt to sleep. */

#include "policy/power/acks.h"

#include "base/alloc.h"

struct SleepAcks {
        GHashTable *by_peer; /* PowerMessage */
};

SleepAcks *acks_new(void) {
        SleepAcks *acks = new0(SleepAcks, 1);

        acks->by_peer = g_hash_table_new_full(g_str_hash, g_str_equal, free, record_unref);
        return acks;
}

void acks_free(SleepAcks *acks) {
        g_hash_table_unref(acks->by_peer);
        free(acks);
}

void acks_put(SleepAcks *acks, const char *peer, const PowerMessage *ack) {
        g_hash_table_insert(acks->by_peer, xstrdup(peer), record_ref(ack));
}

const PowerMessage *acks_get(const SleepAcks *acks, const char *peer) {
        return g_hash_table_lookup(acks->by_peer, peer);
}

void acks_remove(SleepAcks *acks, const char *peer) {
        g_hash_table_remove(acks->by_peer, peer);
}

void acks_clear(SleepAcks *acks) {
        g_hash_table_remove_all(acks->by_peer);
}
