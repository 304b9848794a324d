/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The set of suspects, which all clients share. */

#include "proxy/hosts/suspects.h"

#include "base/alloc.h"
#include "base/log.h"
#include "proxy/hosts/threads.h"

static GMutex lock;
static GHashTable *suspects;

void suspects_add(const char *host) {
        HOLD_LOCK(&lock);

        if (!suspects)
                suspects = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        if (g_hash_table_add(suspects, xstrdup(host)))
                log_warning("libvirt on %s doesn't answer. Calls no longer wait for it.", host);
}

void suspects_clear(const char *host) {
        HOLD_LOCK(&lock);

        if (suspects && g_hash_table_remove(suspects, host))
                log_info("libvirt on %s answers again.", host);
}

bool is_suspect(const char *host) {
        HOLD_LOCK(&lock);

        return suspects && g_hash_table_contains(suspects, host);
}
