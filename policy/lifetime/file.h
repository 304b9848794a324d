/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Rows, or kinds, by the hash of the kind's name. Most rows that a peer sends are never asked for, so filing
 * one has to be cheap. This table touches one cache line for it, where a GHashTable touches five. */

#include "base/macro.h"

typedef struct Filed {
        uint64_t hash;
        void *item; /* NULL in a free place */
} Filed;

/* A zeroed File is empty. */
typedef struct File {
        Filed *places;
        uint32_t capacity; /* 0, or a power of two */
        uint32_t count;
} File;

/* Gives NULL if there is none. */
void *file_get(const File *file, uint64_t hash);
/* Takes the place of any item with that hash. */
void file_put(File *file, uint64_t hash, void *item);
/* The item must be there. */
void file_remove(File *file, uint64_t hash);
void file_clear(File *file);
