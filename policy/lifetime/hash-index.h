/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A table of pointers by a 64-bit hash, for evidence and cohorts by their names. Most rows that a peer
 * sends are never asked for, so inserting one has to be cheap. This table touches one cache line for it,
 * where a GHashTable touches five. It doesn't own its items. */

#include "base/macro.h"

typedef struct HashIndexSlot {
        uint64_t hash;
        void *item; /* NULL in a free slot */
} HashIndexSlot;

/* A zero-initialised HashIndex is empty. */
typedef struct HashIndex {
        HashIndexSlot *slots;
        uint32_t capacity; /* 0, or a power of two */
        uint32_t count;
} HashIndex;

/* Returns the item with that hash, or NULL. */
void *hash_index_get(const HashIndex *index, uint64_t hash);

/* Starts to load the memory that a lookup of that hash will read. */
static inline void hash_index_prefetch(const HashIndex *index, uint64_t hash) {
        if (index->count > 0)
                __builtin_prefetch(&index->slots[hash & (index->capacity - 1)]);
}

/* Adds the item, in place of any other with that hash. */
void hash_index_put(HashIndex *index, uint64_t hash, void *item);
/* Removes the item with that hash, which must be there. */
void hash_index_remove(HashIndex *index, uint64_t hash);
/* Frees the slots, and leaves the index empty. */
void hash_index_clear(HashIndex *index);
