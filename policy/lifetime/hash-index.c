/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A hash table with open addressing and linear probing. */

#include "policy/lifetime/hash-index.h"

#include "base/alloc.h"

#define CAPACITY_MIN 16

/* Returns the slot that holds `hash`, or the free one where it would go. The table is never full. */
static HashIndexSlot *slot_of(const HashIndex *index, uint64_t hash) {
        size_t mask = index->capacity - 1, i = hash & mask;

        while (index->slots[i].item && index->slots[i].hash != hash)
                i = (i + 1) & mask;
        return &index->slots[i];
}

void *hash_index_get(const HashIndex *index, uint64_t hash) {
        return index->count > 0 ? slot_of(index, hash)->item : NULL;
}

static void grow(HashIndex *index) {
        HashIndex old = *index;

        index->capacity = old.capacity > 0 ? 2 * old.capacity : CAPACITY_MIN;
        index->slots = new0(HashIndexSlot, index->capacity);
        for (size_t i = 0; i < old.capacity; i++)
                if (old.slots[i].item)
                        *slot_of(index, old.slots[i].hash) = old.slots[i];
        free(old.slots);
}

void hash_index_put(HashIndex *index, uint64_t hash, void *item) {
        if (index->count >= index->capacity / 4 * 3)
                grow(index);

        HashIndexSlot *slot = slot_of(index, hash);
        index->count += !slot->item;
        *slot = (HashIndexSlot){ hash, item };
}

void hash_index_remove(HashIndex *index, uint64_t hash) {
        size_t mask = index->capacity - 1, hole = (size_t) (slot_of(index, hash) - index->slots);

        /* An item that had to pass over the hole moves back into it. */
        for (size_t i = (hole + 1) & mask; index->slots[i].item; i = (i + 1) & mask)
                if (((i - index->slots[i].hash) & mask) >= ((i - hole) & mask)) {
                        index->slots[hole] = index->slots[i];
                        hole = i;
                }
        index->slots[hole] = (HashIndexSlot){ 0 };
        index->count--;
}

void hash_index_clear(HashIndex *index) {
        free(index->slots);
        *index = (HashIndex){ 0 };
}
