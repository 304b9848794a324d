/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "policy/lifetime/file.h"

#include "base/alloc.h"

#define CAPACITY_MIN 16

/* An item lies in the first place from its hash on that was free. Some place always is. */
static Filed *place_of(const File *file, uint64_t hash) {
        size_t mask = file->capacity - 1, i = hash & mask;

        while (file->places[i].item && file->places[i].hash != hash)
                i = (i + 1) & mask;
        return &file->places[i];
}

void *file_get(const File *file, uint64_t hash) {
        return file->count > 0 ? place_of(file, hash)->item : NULL;
}

static void grow(File *file) {
        File old = *file;

        file->capacity = old.capacity > 0 ? 2 * old.capacity : CAPACITY_MIN;
        file->places = new0(Filed, file->capacity);
        for (size_t i = 0; i < old.capacity; i++)
                if (old.places[i].item)
                        *place_of(file, old.places[i].hash) = old.places[i];
        free(old.places);
}

void file_put(File *file, uint64_t hash, void *item) {
        if (file->count >= file->capacity / 4 * 3)
                grow(file);

        Filed *place = place_of(file, hash);
        file->count += !place->item;
        *place = (Filed){ hash, item };
}

void file_remove(File *file, uint64_t hash) {
        size_t mask = file->capacity - 1, hole = (size_t) (place_of(file, hash) - file->places);

        /* An item that had to pass over the hole moves back into it. */
        for (size_t i = (hole + 1) & mask; file->places[i].item; i = (i + 1) & mask)
                if (((i - file->places[i].hash) & mask) >= ((i - hole) & mask)) {
                        file->places[hole] = file->places[i];
                        hole = i;
                }
        file->places[hole] = (Filed){ 0 };
        file->count--;
}

void file_clear(File *file) {
        free(file->places);
        *file = (File){ 0 };
}
