/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Rows, or kinds, by the hash of the kind's name. Most rows that a peer sends are never asked for, so filing
 * one has to be cheap. This table touches one cache line for it, where a GHashTable touches five. */

#include "base/macro.h"

typedef struct HashIndexSlot {
        uint64_t hash;
        void *item; /* NULL in a free place */
} HashIndexSlot;

/* A zeroed HashIndex is empty. */
typedef struct HashIndex {
        HashIndexSlot *slots;
        uint32_t capacity; /* 0, or a power of two */
        uint32_t count;
} HashIndex;

/* Gives NULL if there is none. */
void *hash_index_get(const HashIndex *index, uint64_t hash);
/* Takes the place of any item with that hash. */
void hash_index_put(HashIndex *index, uint64_t hash, void *item);
/* The item must be there. */
void hash_index_remove(HashIndex *index, uint64_t hash);
void hash_index_clear(HashIndex *index);
