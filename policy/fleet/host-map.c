/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps a client's list of hosts, and finds routes to those that aren't peers of the local one. */

#include "policy/fleet/host-map.h"

#include "base/alloc.h"

static void mapped_host_free(void *pointer) {
        MappedHost *host = pointer;

        free(host->name);
        free(host->uri);
        free(host->silence);
        free(host->route);
        free(host->detour);
        g_ptr_array_unref(host->neighbours);
        free(host);
}

HostMap *host_map_new(void) {
        HostMap *map = g_atomic_rc_box_new0(HostMap);

        map->hosts = g_ptr_array_new_with_free_func(mapped_host_free);
        map->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        return map;
}

HostMap *host_map_ref(HostMap *map) {
        return g_atomic_rc_box_acquire(map);
}

static void host_map_done(void *pointer) {
        HostMap *map = pointer;

        g_hash_table_unref(map->by_name);
        g_ptr_array_unref(map->hosts);
}

void host_map_unref(HostMap *map) {
        if (map)
                g_atomic_rc_box_release_full(map, host_map_done);
}

MappedHost *host_map_find(const HostMap *map, const char *name) {
        g_autofree char *key = g_ascii_strdown(strempty(name), -1);

        return g_hash_table_lookup(map->by_name, key);
}

MappedHost *host_map_add(HostMap *map, const char *name) {
        MappedHost *host = host_map_find(map, name);
        if (host)
                return host;

        host = new0(MappedHost, 1);
        *host = (MappedHost){ map->hosts->len, xstrdup(name), .neighbours = g_ptr_array_new() };
        g_ptr_array_add(map->hosts, host);
        g_hash_table_insert(map->by_name, g_ascii_strdown(name, -1), host);
        return host;
}

void host_map_set_neighbours(const HostMap *map, MappedHost *host, const char *names) {
        g_auto(GStrv) words = g_strsplit(strempty(names), " ", -1);

        for (char **word = words; *word; word++) {
                MappedHost *neighbour = host_map_find(map, *word);

                if (neighbour && neighbour != host)
                        g_ptr_array_add(host->neighbours, neighbour);
        }
}

bool mapped_host_has_neighbour(const MappedHost *a, const MappedHost *b) {
        return g_ptr_array_find(a->neighbours, b, NULL);
}

static bool can_forward(const MappedHost *host) {
        return host->route && !host->agent_down;
}

static char *route_through(const MappedHost *via, const MappedHost *host) {
        return isempty(via->route) ? xstrdup(host->name) : xasprintf("%s/%s", via->route, host->name);
}

/* Returns the host that leads to the most hosts without a route, or NULL if none leads to any. */
static const MappedHost *best_forwarder(const HostMap *map) {
        const MappedHost *best = NULL;
        size_t most = 0;

        LIST_FOREACH(const MappedHost, host, map->hosts) {
                size_t count = 0;

                if (can_forward(host))
                        LIST_FOREACH(const MappedHost, neighbour, host->neighbours)
                                count += !neighbour->route;
                if (count > most) {
                        best = host;
                        most = count;
                }
        }
        return best;
}

static bool passes_through(const MappedHost *host, const MappedHost *hop) {
        for (; host; host = host->via)
                if (host == hop)
                        return true;
        return false;
}

void host_map_find_routes(const HostMap *map) {
        MappedHost *local = map->hosts->pdata[0];

        local->route = xstrdup("");
        for (const MappedHost *via = local; via; via = best_forwarder(map))
                LIST_FOREACH(MappedHost, host, via->neighbours)
                        if (!host->route) {
                                host->route = route_through(via, host);
                                host->via = via;
                        }

        LIST_FOREACH(const MappedHost, other, map->hosts)
                LIST_FOREACH(MappedHost, host, other->neighbours)
                        if (!host->detour && host->via && can_forward(other) &&
                            !passes_through(other, host->via))
                                host->detour = route_through(other, host);
}

GPtrArray *host_map_roster_keepers(const HostMap *map, const MappedHost *host) {
        GPtrArray *keepers = g_ptr_array_new();
        int n_prompt = 0;

        LIST_FOREACH(MappedHost, keeper, map->hosts)
                if (keeper->route && !keeper->agent_down && mapped_host_has_neighbour(keeper, host))
                        g_ptr_array_insert(keepers, keeper->late ? -1 : n_prompt++, keeper);
        return keepers;
}
