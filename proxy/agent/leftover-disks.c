/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Collects the answers of the hosts' ListLeftovers. */

#include "proxy/agent/leftover-disks.h"

#include "base/alloc.h"
#include "cli/client/host-call.h"
#include "dbus/records/shown-leftover.h"
#include "policy/records/leftover.h"
#include "proxy/agent/bus.h"
#include "proxy/agent/host-watch.h"

/* The hosts' libvirt has just answered, so an agent that is slow is probably only busy. */
#define LEFTOVERS_PATIENCE_USEC (5 * USEC_PER_SEC)

static char *entry_new(const char *host, const char *file) {
        return g_strconcat(host, " ", file, NULL);
}

/* One that is in use or has changed is somebody's volume again. */
static bool is_old_copy(const ShownLeftover *leftover) {
        return streq(leftover->kind, name_of(&leftover_kind_names, LEFTOVER_DISK)) &&
               (streq(leftover->state, name_of(&leftover_state_names, LEFTOVER_UNUSED)) ||
                streq(leftover->state, name_of(&leftover_state_names, LEFTOVER_UNKNOWN)));
}

GHashTable *leftover_disks_of(const GPtrArray *hosts) {
        GHashTable *disks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        usec_t until_usec = g_get_monotonic_time() + LEFTOVERS_PATIENCE_USEC;
        _cleanup_host_map_ HostMap *map = NULL;
        _cleanup_agent_bus_ sd_bus *bus = NULL;
        Error error;

        if (hosts->len == 0 || host_watch_map(&map, &error) < 0 || agent_bus_borrow(&bus, &error) < 0)
                return disks;

        g_autoptr(GPtrArray) calls = g_ptr_array_new_with_free_func(host_call_free);
        LIST_FOREACH(const char, name, hosts) {
                const MappedHost *host = host_map_find(map, name);
                bool answers = host && host->route && !host->agent_down;

                g_ptr_array_add(calls,
                                answers ? host_call_new(bus, host->route, "ListLeftovers", NULL) : NULL);
        }
        while (host_calls_open(calls) > 0 && (usec_t) g_get_monotonic_time() < until_usec)
                host_calls_wait(bus, calls, until_usec);

        LIST_FOREACH(const HostCall, call, calls)
                LIST_FOREACH(const ShownLeftover, leftover, call ? call->records : NULL)
                        if (is_old_copy(leftover))
                                g_hash_table_add(disks, entry_new(hosts->pdata[call_index], leftover->path));
        return disks;
}

/* Until its host has looked at it, a leftover goes by the name in its VM's XML, which may be "pool/name". */
bool leftover_disks_have(
        GHashTable *disks, const char *host, const char *pool, const char *name, const char *key) {
        g_autofree char *in_pool = g_strconcat(pool, "/", name, NULL);
        g_autofree char *by_name = entry_new(host, in_pool), *by_path = entry_new(host, key);

        return g_hash_table_contains(disks, by_name) || g_hash_table_contains(disks, by_path);
}
