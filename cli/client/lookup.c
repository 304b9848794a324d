/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Searches the fleet for a host, a VM or a move. */

#include "cli/client/lookup.h"

#include <errno.h>

#include "base/alloc.h"
#include "cli/client/locate.h"
#include "policy/records/vm.h"

int connect_to_host(sd_bus *bus, const char *host, sd_bus **ret, Error *error) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;

        int r = fleet_query_open(bus, host, &fleet, error);
        return r < 0 ? r : client_open_route(queried_host_route(fleet->hosts->pdata[0]), ret, error);
}

static int reconnect(sd_bus **bus, const QueriedHost *host, Error *error) {
        sd_bus *other;

        int r = client_open_route(queried_host_route(host), &other, error);
        if (r < 0)
                return r;

        sd_bus_flush_close_unref(*bus);
        *bus = other;
        return 0;
}

/* --- A VM --- */

ShownHolding *last_holding(sd_bus *bus, const char *peer, const char *vm) {
        _cleanup_list_ GPtrArray *entries = NULL;

        (void) client_history(bus, "ListHoldings", peer, &shown_holding_schema, 0, &entries, NULL);
        LIST_FOREACH(const ShownHolding, entry, entries)
                if (vm_is_called(entry->name, entry->vm_id, vm) && isempty(entry->recovered_on))
                        return record_ref(entry);
        return NULL;
}

/* The local host comes first in a map. */
static HostMap *map_of(const FleetQuery *fleet) {
        HostMap *map = host_map_new();

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                if (!host->error && isempty(queried_host_route(host)))
                        (void) host_map_add(map, host->name);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                (void) host_map_add(map, host->name);

        LIST_FOREACH(const QueriedHost, host, fleet->hosts) {
                MappedHost *mapped = host_map_find(map, host->name);

                if (host->error)
                        continue;
                set_string(&mapped->route, queried_host_route(host));
                host_map_set_neighbours(map, mapped, host->shown->peer_names);
        }
        return map;
}

static int search(const FleetQuery *fleet, const VmQuery *query, Location *ret, Error *error) {
        _cleanup_host_map_ HostMap *map = map_of(fleet);

        return locate_vm(fleet->bus, map, query, NULL, ret, error);
}

static int explain_rivals(const GPtrArray *presences, const char *name, Error *error) {
        _cleanup_free_ char *holders = presences_to_string(presences);

        return error_set(error,
                         -ENOTUNIQ,
                         "%zu hosts have a VM \"%s\". Choose one with --host: %s.",
                         list_length(presences),
                         name,
                         holders);
}

/* Returns -ENOENT, with no error set, if no host is known to have it. */
static int find_holder(const FleetQuery *fleet, const VmQuery *query, QueriedHost **ret, Error *error) {
        Location location;

        int r = search(fleet, query, &location, error);
        if (r < 0)
                return r;

        _cleanup_list_ GPtrArray *presences = location.presences;
        if (location.kind == LOCATION_ABSENT || location.kind == LOCATION_UNCERTAIN)
                return -ENOENT;
        if (location.kind == LOCATION_AMBIGUOUS)
                return explain_rivals(presences, query->name, error);

        const Presence *presence = presences->pdata[0];
        if (location.kind == LOCATION_SILENT_RIVAL)
                return error_set(error,
                                 -ENOTUNIQ,
                                 "%s, which doesn't answer, had another VM called \"%s\". Choose "
                                 "one with --host, or give its UUID.",
                                 presence->host,
                                 query->name);

        /* An agent whose libvirt is silent can still take a command. */
        QueriedHost *host = fleet_query_find_host(fleet, presence->host);
        if (!host || host->error ||
            (location.kind == LOCATION_SILENT && !streq(host->shown->state, "unknown")))
                return error_set(error,
                                 -EHOSTDOWN,
                                 "%s had \"%s\" when it was last heard from, and doesn't answer%s%s",
                                 presence->host,
                                 query->name,
                                 host && host->error ? ": " : ".",
                                 host ? strempty(host->error) : "");
        *ret = host;
        return 0;
}

/* While libvirt doesn't answer, this host may have a VM that its agent doesn't know of. */
static int is_local_vm(sd_bus *bus, VmQuery query, Error *error) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        Location location;

        query.local_only = true;
        int r = fleet_query_open(bus, NULL, &fleet, error);
        if (r >= 0)
                r = search(fleet, &query, &location, error);
        if (r < 0)
                return r;

        _cleanup_list_ GPtrArray *presences = location.presences;
        LIST_FOREACH(const Presence, presence, presences)
                if (presence->first_hand && (!query.source_first || presence->state != PRESENCE_ARRIVING))
                        return true;
        if (streq(((const QueriedHost *) fleet->hosts->pdata[0])->shown->state, "unknown"))
                return error_set(
                        error,
                        -EIO,
                        "libvirt doesn't answer, so \"%s\" may be on this host. If it is on another, "
                        "name that with --host.",
                        query.name);
        return false;
}

static int reconnect_to_holder(sd_bus **bus, const char *vm, VmQuery query, Error *error) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        QueriedHost *host = NULL;

        query.name = query.uuid = vm;
        query.thorough = true;
        int r = is_local_vm(*bus, query, error);
        if (r != 0)
                return MIN(r, 0);

        r = fleet_query_open(*bus, ALL_HOSTS, &fleet, error);
        if (r < 0)
                return r;

        r = find_holder(fleet, &query, &host, error);
        if (r == -ENOENT) {
                r = fleet_query_find_vm(fleet, vm, false, &host, error);
                (void) fleet_query_finish(fleet);
        }
        return r < 0 ? r : reconnect(bus, host, error);
}

int reconnect_for_running_vm(sd_bus **bus, const char *vm, Error *error) {
        return reconnect_to_holder(bus, vm, (VmQuery){ .ignore_dormant = true }, error);
}

int reconnect_for_vm(sd_bus **bus, const char *vm, Error *error) {
        return reconnect_to_holder(bus, vm, (VmQuery){ 0 }, error);
}

int reconnect_for_moving_vm(sd_bus **bus, const char *vm, Error *error) {
        return reconnect_to_holder(bus, vm, (VmQuery){ .source_first = true }, error);
}

/* --- A move --- */

static const ShownMove *find_move(const GPtrArray *moves, const char *id) {
        LIST_FOREACH(const ShownMove, move, moves)
                if (g_ascii_strcasecmp(strempty(move->id), id) == 0)
                        return move;
        return NULL;
}

/* Both ends of a move know it by one id, and "keep" on the wrong end runs the VM twice. So another host is
 * taken only if it is the one end that can be meant. */
static int check_end(const FleetQuery *fleet, const QueriedHost *host, const ShownMove *move, Error *error) {
        const QueriedHost *other = fleet_query_find_host(fleet, strempty(move->peer));
        const ShownMove *there = other ? find_move(other->records, move->id) : NULL;

        if (other && !other->error && !isempty(queried_host_route(other)) && !(there && there->unsettled))
                return 0;
        return error_set(error,
                         -ENOTUNIQ,
                         "The move of %s is unsettled on %s, and its other end is %s. Say with --host which "
                         "of them is to keep or drop the VM.",
                         strempty(move->vm_name),
                         host->name,
                         strempty(move->peer));
}

int reconnect_for_move(sd_bus **bus, const char *id, Error *error) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        _cleanup_list_ GPtrArray *moves = NULL;

        int r = client_list(*bus, "ListOpenMoves", NULL, &shown_move_schema, &moves, error);
        if (r < 0 || find_move(moves, id))
                return r;

        r = fleet_query_open(*bus, ALL_HOSTS, &fleet, error);
        if (r < 0)
                return r;

        fleet_query_ask(fleet, "ListOpenMoves", NULL);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts) {
                const ShownMove *move = find_move(host->records, id);

                if (move && move->unsettled) {
                        r = check_end(fleet, host, move, error);
                        return r < 0 ? r : reconnect(bus, host, error);
                }
        }

        /* The local agent says what is wrong with the id. */
        (void) fleet_query_finish(fleet);
        return 0;
}

/* --- Errors --- */

void explain_absent_vm(FleetQuery *fleet, const char *vm, Error *error) {
        LIST_FOREACH(const QueriedHost, host, fleet->hosts) {
                _cleanup_record_ ShownHolding *held =
                        host->error ? last_holding(fleet->bus, host->name, vm) : NULL;

                if (held) {
                        error_format(error,
                                     "%s was last %s on %s, which doesn't answer.",
                                     vm,
                                     held->running ? "running" : "shut off or saved",
                                     host->name);
                        return;
                }
        }

        fleet_query_ask(fleet, "GetDormantVM", vm);
        LIST_FOREACH(QueriedHost, host, fleet->hosts) {
                queried_host_forgive(host);
                if (!host->records)
                        continue;

                error_format(error, "%s doesn't run: it is shut off or saved on %s.", vm, host->name);
                LIST_FOREACH(const ShownVmNote, note, host->shown->put_away)
                        if (vm_is_called(note->vm_name, note->vm_id, vm))
                                error_format(error,
                                             "%s doesn't run: the drain of %s has stopped it, until "
                                             "\"larsctl undrain\" there.",
                                             vm,
                                             host->name);
        }
}

static void explain_unknown(sd_bus *bus, const char *vm, const char *host, Error *error) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        _cleanup_record_ ShownVm *shown = NULL;
        QueriedHost *queried;

        if (client_vm(bus, vm, &shown, NULL) >= 0)
                (void) fleet_query_open(bus, host, &fleet, error);
        else if (fleet_query_open(bus, ALL_HOSTS, &fleet, error) >= 0 &&
                 fleet_query_find_vm(fleet, vm, false, &queried, error) >= 0)
                error_format(error, "%s runs on %s, not on %s.", vm, queried->name, client_place(bus));
}

int explain_vm_error(sd_bus *bus, int r, const char *vm, const char *host, Error *error) {
        if (r == -ENOENT)
                explain_unknown(bus, vm, host, error);
        return r;
}
