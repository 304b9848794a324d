/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A hash table under a mutex, made when it is first written to. */

#include "base/string-cache.h"

#include "base/alloc.h"

char *string_cache_get(StringCache *cache, const char *key) {
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&cache->lock);

        return cache->table ? xstrdup(g_hash_table_lookup(cache->table, key)) : NULL;
}

void string_cache_put(StringCache *cache, const char *key, const char *value) {
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&cache->lock);

        if (!cache->table)
                cache->table = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        if (g_hash_table_size(cache->table) >= cache->capacity)
                g_hash_table_remove_all(cache->table);
        g_hash_table_insert(cache->table, xstrdup(key), xstrdup(value));
}
