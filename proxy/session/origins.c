/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* A table in each session, of bounded size. */

#include "proxy/session/origins.h"

#include "base/alloc.h"
#include "proxy/hosts/threads.h"

/* Four times the volumes that libvirt lists at once. A client that has seen more starts afresh. */
#define ORIGINS_MAX 65536

typedef struct ObjectOrigin {
        OriginKind kind;
        char host[];
} ObjectOrigin;

void origin_note(ProxySession *session, const char *key, const char *host, OriginKind kind) {
        HOLD_LOCK(&session->lock);
        const ObjectOrigin *old = g_hash_table_lookup(session->origins, key);

        if (old && streq(old->host, host) && (old->kind == OBJECT_CREATED || old->kind == OBJECT_REBOUND))
                return;
        if (old && !streq(old->host, host) && kind == OBJECT_FOUND)
                kind = OBJECT_REBOUND;
        if (g_hash_table_size(session->origins) >= ORIGINS_MAX)
                g_hash_table_remove_all(session->origins);

        size_t size = strlen(host) + 1;
        ObjectOrigin *origin = xcalloc(1, sizeof(ObjectOrigin) + size);
        origin->kind = kind;
        memcpy(origin->host, host, size);
        g_hash_table_insert(session->origins, xstrdup(key), origin);
}

char *origin_of(ProxySession *session, const char *key, OriginKind *ret_kind) {
        HOLD_LOCK(&session->lock);
        const ObjectOrigin *origin = g_hash_table_lookup(session->origins, key);

        if (ret_kind)
                *ret_kind = origin ? origin->kind : OBJECT_FOUND;
        return origin ? xstrdup(origin->host) : NULL;
}
