/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A table of strings by their keys, which threads may share. It forgets them all when it is full. */

#include <glib.h>

/* Make it static, and set only `capacity`. */
typedef struct StringCache {
        size_t capacity;
        GMutex lock;
        GHashTable *table;
} StringCache;

/* Returns a copy of the value, or NULL if there is none. */
char *string_cache_get(StringCache *cache, const char *key);
void string_cache_put(StringCache *cache, const char *key, const char *value);
