/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "policy/lifetime/hash-index.h"

#include "base/alloc.h"

#define CAPACITY_MIN 16

/* An item lies in the first place from its hash on that was free. Some place always is. */
static HashIndexSlot *place_of(const HashIndex *file, uint64_t hash) {
        size_t mask = file->capacity - 1, i = hash & mask;

        while (file->places[i].item && file->places[i].hash != hash)
                i = (i + 1) & mask;
        return &file->places[i];
}

void *hash_index_get(const HashIndex *file, uint64_t hash) {
        return file->count > 0 ? place_of(file, hash)->item : NULL;
}

static void grow(HashIndex *file) {
        HashIndex old = *file;

        file->capacity = old.capacity > 0 ? 2 * old.capacity : CAPACITY_MIN;
        file->places = new0(HashIndexSlot, file->capacity);
        for (size_t i = 0; i < old.capacity; i++)
                if (old.places[i].item)
                        *place_of(file, old.places[i].hash) = old.places[i];
        free(old.places);
}

void hash_index_put(HashIndex *file, uint64_t hash, void *item) {
        if (file->count >= file->capacity / 4 * 3)
                grow(file);

        HashIndexSlot *place = place_of(file, hash);
        file->count += !place->item;
        *place = (HashIndexSlot){ hash, item };
}

void hash_index_remove(HashIndex *file, uint64_t hash) {
        size_t mask = file->capacity - 1, hole = (size_t) (place_of(file, hash) - file->places);

        /* An item that had to pass over the hole moves back into it. */
        for (size_t i = (hole + 1) & mask; file->places[i].item; i = (i + 1) & mask)
                if (((i - file->places[i].hash) & mask) >= ((i - hole) & mask)) {
                        file->places[hole] = file->places[i];
                        hole = i;
                }
        file->places[hole] = (HashIndexSlot){ 0 };
        file->count--;
}

void hash_index_clear(HashIndex *file) {
        free(file->places);
        *file = (HashIndex){ 0 };
}
