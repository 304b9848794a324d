/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Searches the fleet for a host, a VM or a move. */

#include "cli/client/lookup.h"

#include <errno.h>

#include "base/alloc.h"
#include "dbus/records/query.h"
#include "policy/records/roster.h"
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

/* A host of the first release has no GetDormantVM, but it keeps its peers' copies of its roster up to date.
 * It can still be asked other things. */
static void answer_from_roster(sd_bus *bus, QueriedHost *host, const char *name) {
        _cleanup_record_ ShownHolding *entry = last_holding(bus, host->name, name);

        queried_host_forgive(host);
        if (!entry || entry->running)
                return;

        ShownVm *vm = record_new(&shown_vm_schema);
        *vm = (ShownVm){ .id = xstrdup(entry->vm_id), .name = xstrdup(entry->name), .persistent = true };
        list_append(&host->records, vm);
}

bool ask_for_dormant_vm(FleetQuery *fleet, const char *name) {
        bool found = false;

        fleet_query_ask(fleet, "GetDormantVM", name);
        LIST_FOREACH(QueriedHost, host, fleet->hosts) {
                if (host->lacks_method && !strchr(queried_host_route(host), ROUTE_SEPARATOR[0]))
                        answer_from_roster(fleet->bus, host, name);
                found |= host->records != NULL;
        }
        return found;
}

/* Which host a command on a VM is for. */
typedef enum VmLookup {
        LOOKUP_RUNNING, /* the one that runs it */
        LOOKUP_ANY,     /* likewise, or else the one that has it shut off or saved */
        LOOKUP_SOURCE,  /* likewise, but the one that it is leaving comes before this host */
} VmLookup;

/* How a host has a VM. Of several hosts, a command is for the one that comes last here. */
typedef enum Presence {
        PRESENCE_NONE,
        PRESENCE_DORMANT,
        PRESENCE_ARRIVING,
        PRESENCE_ACTIVE, /* or on its way out, for which it may have been saved or shut down */
} Presence;

typedef struct Sighting {
        Presence presence;
        char vm_id[ROSTER_ID_BYTES_MAX + 1];
} Sighting;

static void note(Sighting *sighting, Presence presence, const char *vm_id) {
        sighting->presence = presence;
        (void) g_strlcpy(sighting->vm_id, strempty(vm_id), sizeof(sighting->vm_id));
}

/* Returns a Sighting for each of the query's hosts, which the caller frees. */
static Sighting *look_for_vm(FleetQuery *fleet, const char *name, VmLookup lookup) {
        Sighting *sightings = new0(Sighting, fleet->hosts->len);
        QueriedHost **hosts = (QueriedHost **) fleet->hosts->pdata;

        fleet_query_ask(fleet, "GetVM", name);
        for (size_t i = 0; i < fleet->hosts->len; i++)
                LIST_FOREACH(const ShownVm, vm, hosts[i]->records)
                        note(&sightings[i], PRESENCE_ACTIVE, vm->id);

        fleet_query_ask(fleet, "ListOpenMoves", NULL);
        for (size_t i = 0; i < fleet->hosts->len; i++)
                LIST_FOREACH(const ShownMove, move, hosts[i]->records)
                        if (!move->trial && vm_is_called(move->vm_name, move->vm_id, name))
                                note(&sightings[i],
                                     move->incoming ? PRESENCE_ARRIVING : PRESENCE_ACTIVE,
                                     move->vm_id);

        bool seen = false;
        for (size_t i = 0; i < fleet->hosts->len; i++)
                seen |= sightings[i].presence != PRESENCE_NONE;
        if (lookup == LOOKUP_RUNNING || seen)
                return sightings;

        (void) ask_for_dormant_vm(fleet, name);
        for (size_t i = 0; i < fleet->hosts->len; i++)
                LIST_FOREACH(const ShownVm, vm, hosts[i]->records)
                        note(&sightings[i], PRESENCE_DORMANT, vm->id);
        return sightings;
}

/* A host that doesn't answer is judged by its last roster. The VM that was found may have come from there
 * since, but another of the same name may be the one that is meant. */
static int check_silent_hosts(const FleetQuery *fleet, const char *name, Sighting found, Error *error) {
        LIST_FOREACH(const QueriedHost, host, fleet->hosts) {
                _cleanup_record_ ShownHolding *entry =
                        host->error ? last_holding(fleet->bus, host->name, name) : NULL;

                if (!entry)
                        continue;
                if (found.presence == PRESENCE_NONE ||
                    (found.presence == PRESENCE_DORMANT && entry->running))
                        return error_set(error,
                                         -EHOSTDOWN,
                                         "%s had \"%s\" when it was last heard from, and doesn't answer: %s",
                                         host->name,
                                         name,
                                         host->error);
                if (!streq(entry->vm_id, found.vm_id) &&
                    (entry->running || found.presence == PRESENCE_DORMANT))
                        return error_set(error,
                                         -ENOTUNIQ,
                                         "%s, which doesn't answer, had another VM called \"%s\". Choose "
                                         "one with --host, or give its UUID.",
                                         host->name,
                                         name);
        }
        return 0;
}

/* Returns -ENOENT, with no error set, if no host has it. */
static int
find_holder(FleetQuery *fleet, const char *name, VmLookup lookup, QueriedHost **ret, Error *error) {
        _cleanup_free_ Sighting *sightings = look_for_vm(fleet, name, lookup);
        g_autoptr(GString) holders = g_string_new(NULL);
        size_t best = 0, count = 0;

        for (size_t i = 0; i < fleet->hosts->len; i++)
                if (sightings[i].presence > sightings[best].presence)
                        best = i;

        int r = check_silent_hosts(fleet, name, sightings[best], error);
        if (r < 0)
                return r;
        if (sightings[best].presence == PRESENCE_NONE)
                return -ENOENT;

        for (size_t i = 0; i < fleet->hosts->len; i++)
                if (sightings[i].presence == sightings[best].presence)
                        g_string_append_printf(holders,
                                               "%s%s (%s)",
                                               count++ > 0 ? ", " : "",
                                               ((const QueriedHost *) fleet->hosts->pdata[i])->name,
                                               sightings[i].vm_id);
        if (count > 1)
                return error_set(error,
                                 -ENOTUNIQ,
                                 "%zu hosts have a VM \"%s\". Choose one with --host: %s.",
                                 count,
                                 name,
                                 holders->str);

        *ret = fleet->hosts->pdata[best];
        return 0;
}

/* While libvirt doesn't answer, this host may have a VM that its agent doesn't know of. */
static int is_local_vm(sd_bus *bus, const char *name, VmLookup lookup, Error *error) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;

        int r = fleet_query_open(bus, NULL, &fleet, error);
        if (r < 0)
                return r;

        const QueriedHost *here = fleet->hosts->pdata[0];
        _cleanup_free_ Sighting *sighting = look_for_vm(fleet, name, lookup);
        if (lookup == LOOKUP_SOURCE ? sighting->presence == PRESENCE_ACTIVE
                                    : sighting->presence != PRESENCE_NONE)
                return true;
        if (here->error)
                return error_set(error, -EIO, "%s", here->error);
        if (streq(here->shown->state, "unknown"))
                return error_set(
                        error,
                        -EIO,
                        "libvirt doesn't answer, so \"%s\" may be on this host. If it is on another, "
                        "name that with --host.",
                        name);
        return false;
}

static int reconnect_to_holder(sd_bus **bus, const char *vm, VmLookup lookup, Error *error) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        QueriedHost *host = NULL;

        int r = is_local_vm(*bus, vm, lookup, error);
        if (r != 0)
                return MIN(r, 0);

        r = fleet_query_open(*bus, ALL_HOSTS, &fleet, error);
        if (r < 0)
                return r;

        /* A move that ends between two questions shows the VM twice, or not at all. */
        r = find_holder(fleet, vm, lookup, &host, error);
        if (r == -ENOTUNIQ || r == -ENOENT)
                r = find_holder(fleet, vm, lookup, &host, error);
        if (r == -ENOENT) {
                r = fleet_query_find_vm(fleet, vm, false, &host, error);
                (void) fleet_query_finish(fleet);
        }
        return r < 0 ? r : reconnect(bus, host, error);
}

int reconnect_for_running_vm(sd_bus **bus, const char *vm, Error *error) {
        return reconnect_to_holder(bus, vm, LOOKUP_RUNNING, error);
}

int reconnect_for_vm(sd_bus **bus, const char *vm, Error *error) {
        return reconnect_to_holder(bus, vm, LOOKUP_ANY, error);
}

int reconnect_for_moving_vm(sd_bus **bus, const char *vm, Error *error) {
        return reconnect_to_holder(bus, vm, LOOKUP_SOURCE, error);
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
