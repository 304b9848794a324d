/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Finds the fleet's hosts, and sends them questions in parallel through the local agent's AskHost method. */

#include "cli/client/fleet.h"

#include <errno.h>

#include "base/alloc.h"
#include "cli/client/aliases.h"
#include "cli/client/host-call.h"
#include "cli/print/text.h"
#include "cli/util/exit-status.h"
#include "cli/util/suggest.h"
#include "policy/host/duplicates.h"

/* A host whose link to this one is cut may still be reached through another. */
#define ROUTES_MAX 3

static const char *route_of(const QueriedHost *host) {
        return host->routes->pdata[host->route];
}

static void take_answer(QueriedHost *host, HostCall *call) {
        list_clear(&host->records);
        host->records = TAKE_PTR(call->records);
        if (!call->error)
                return;

        /* Keep the first error: it is from the shortest route, which the operator can act on. */
        if (!host->error)
                host->error = TAKE_PTR(call->error);
        host->lacks_method = call->lacks_method;
        /* Try the next route only if a link was down. A host that hangs would time out on each. */
        if (!host->lacks_method || !host->shown)
                host->route = call->unreachable ? host->route + 1 : ROUTES_MAX;
}

static void ask(const FleetQuery *fleet, const GPtrArray *hosts, const char *method, const char *subject) {
        g_autoptr(GPtrArray) calls = g_ptr_array_new_with_free_func(host_call_free);

        LIST_FOREACH(const QueriedHost, host, hosts) {
                HostCall *call = host_call_new(fleet->bus, route_of(host), method, subject);

                call->limit = fleet->limit;
                /* The agent filters a page by the subject after limiting it, so ask for full pages. */
                call->question->limit = subject ? 0 : MIN(fleet->limit, UINT32_MAX);
                call->question->since_usec = host->since_usec;
                g_ptr_array_add(calls, call);
        }

        while (host_calls_open(calls) > 0)
                host_calls_wait(fleet->bus, calls, USEC_INFINITY);
        LIST_FOREACH(HostCall, call, calls)
                take_answer(hosts->pdata[call_index], call);
}

void fleet_query_ask(FleetQuery *fleet, const char *method, const char *subject) {
        _cleanup_list_ GPtrArray *asked = g_ptr_array_new();

        LIST_FOREACH(QueriedHost, host, fleet->hosts) {
                list_clear(&host->records);
                if (!host->error && !host->skipped)
                        g_ptr_array_add(asked, host);
        }
        ask(fleet, asked, method, subject);
}

void fleet_query_ask_leniently(FleetQuery *fleet, const char *method) {
        fleet_query_ask(fleet, method, NULL);
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                queried_host_forgive(host);
}

int fleet_query_ask_one(FleetQuery *fleet,
                        QueriedHost *host,
                        const char *method,
                        const char *subject,
                        GPtrArray **ret,
                        Error *error) {
        _cleanup_list_ GPtrArray *asked = g_ptr_array_new();

        list_clear(&host->records);
        g_ptr_array_add(asked, host);
        if (!host->error)
                ask(fleet, asked, method, subject);
        if (host->error)
                return error_set(error, -EIO, "%s", host->error);

        *ret = TAKE_PTR(host->records);
        return 0;
}

int fleet_query_ask_latest(
        FleetQuery *fleet, const char *method, uint64_t limit, GPtrArray **ret, Error *error) {
        fleet->limit = limit;
        return fleet_query_ask_one(fleet, fleet->hosts->pdata[0], method, NULL, ret, error);
}

static void queried_host_free(void *pointer) {
        QueriedHost *host = pointer;

        free(host->name);
        free(host->aliases);
        free(host->error);
        record_unref(host->shown);
        record_unref(host->asleep);
        list_clear(&host->records);
        g_ptr_array_unref(host->routes);
        free(host);
}

static QueriedHost *add_host(FleetQuery *fleet, const char *name) {
        QueriedHost *host = new0(QueriedHost, 1);

        host->name = xstrdup(name);
        host->routes = g_ptr_array_new_with_free_func(free);
        g_ptr_array_add(fleet->hosts, host);
        return host;
}

bool queried_host_is_called(const QueriedHost *host, const char *name) {
        return g_ascii_strcasecmp(host->name, name) == 0 ||
               (host->shown && g_ascii_strcasecmp(strempty(host->shown->name), name) == 0);
}

QueriedHost *fleet_query_find_host(const FleetQuery *fleet, const char *name) {
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                if (!host->skipped && queried_host_is_called(host, name))
                        return host;

        g_autofree char *alias = g_ascii_strdown(name, -1);
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                if (!host->skipped && host->aliases && text_has_word(host->aliases, alias))
                        return host;
        return NULL;
}

static void add_alias(QueriedHost *host, const char *name) {
        g_autofree char *alias = g_ascii_strdown(name, -1);

        if (host->aliases && text_has_word(host->aliases, alias))
                return;

        _cleanup_free_ char *earlier = TAKE_PTR(host->aliases);
        host->aliases = xasprintf("%s%s%s", strempty(earlier), earlier ? " " : "", alias);
}

static QueriedHost *find_known(GHashTable *known, const char *name) {
        g_autofree char *key = g_ascii_strdown(strempty(name), -1);

        return g_hash_table_lookup(known, key);
}

/* Adds the host's peers, with routes through it. `known` maps lower-case names to QueriedHosts. */
static void add_peers_of(FleetQuery *fleet, GHashTable *known, const QueriedHost *host) {
        g_auto(GStrv) names = g_strsplit(strempty(host->shown->peer_names), " ", -1);
        const char *route = route_of(host);

        for (char **name = names; *name && fleet->hosts->len < FLEET_HOSTS_MAX; name++) {
                char *key = g_ascii_strdown(*name, -1);
                QueriedHost *peer = g_hash_table_lookup(known, key);

                if (!peer)
                        peer = add_host(fleet, *name);
                g_hash_table_insert(known, key, peer);
                if (!peer->shown && peer->routes->len < ROUTES_MAX)
                        g_ptr_array_add(
                                peer->routes,
                                xasprintf("%s%s%s", route, isempty(route) ? "" : ROUTE_SEPARATOR, *name));
        }

        _cleanup_list_ GPtrArray *aliases = host_aliases(host->shown);
        LIST_FOREACH(const HostAlias, alias, aliases) {
                QueriedHost *peer = find_known(known, alias->own);

                if (peer)
                        add_alias(peer, alias->listed);
        }
}

static void accept_host(FleetQuery *fleet, GHashTable *known, QueriedHost *queried, ShownHost *host) {
        char *key = g_ascii_strdown(strempty(host->name), -1);
        const QueriedHost *same_name = g_hash_table_lookup(known, key);

        /* Two peers may list one host under different names. It is asked only once. */
        queried->skipped =
                same_name && same_name->shown && streq(same_name->shown->host_uuid, host->host_uuid);
        queried->shown = record_ref(host);
        set_string(&queried->error, NULL);
        if (same_name)
                free(key);
        else
                g_hash_table_insert(known, key, queried);
        add_peers_of(fleet, known, queried);
}

static bool is_untried(const QueriedHost *host) {
        return !host->shown && host->route < host->routes->len;
}

/* Leaves out the entry `double_entry`, which is the same host as `kept`. */
static void merge_into(QueriedHost *kept, QueriedHost *double_entry) {
        g_auto(GStrv) aliases = g_strsplit(strempty(double_entry->aliases), " ", -1);

        for (char **alias = aliases; *alias; alias++)
                add_alias(kept, *alias);
        add_alias(kept, double_entry->name);
        double_entry->skipped = true;
}

/* An agent names a peer by its alias if it has never heard from it, or is of larsd 0.1.0. So a host may have
 * been found under an alias, or under both names. Hosts that share their own name keep the listed ones. */
static void use_own_names(FleetQuery *fleet, GHashTable *known) {
        g_autoptr(GHashTable) shared = g_hash_table_new(NULL, NULL);

        LIST_FOREACH(QueriedHost, host, fleet->hosts) {
                QueriedHost *named = host->shown ? find_known(known, host->shown->name) : NULL;

                if (!named || named == host)
                        continue;
                if (!named->shown) {
                        merge_into(host, named);
                        g_hash_table_insert(known, g_ascii_strdown(named->name, -1), host);
                } else if (streq(named->shown->host_uuid, host->shown->host_uuid))
                        merge_into(named, host);
                else
                        g_hash_table_add(shared, named);
        }

        LIST_FOREACH(QueriedHost, host, fleet->hosts) {
                g_auto(GStrv) aliases = g_strsplit(host->skipped ? "" : strempty(host->aliases), " ", -1);

                for (char **alias = aliases; *alias; alias++) {
                        QueriedHost *listed = find_known(known, *alias);

                        if (listed && listed != host && !listed->shown)
                                listed->skipped = true;
                }
                if (host->shown && !isempty(host->shown->name) && !streq(host->name, host->shown->name) &&
                    find_known(known, host->shown->name) == host && !g_hash_table_contains(shared, host)) {
                        add_alias(host, host->name);
                        set_string(&host->name, host->shown->name);
                }
        }
}

/* Searches breadth-first from this host until `wanted` has answered, or with NULL until every host has been
 * tried. */
static void discover_hosts(FleetQuery *fleet, ShownHost *here, const char *wanted) {
        g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        QueriedHost *self = add_host(fleet, strempty(here->name));

        g_ptr_array_add(self->routes, xstrdup(client_route(fleet->bus)));
        accept_host(fleet, known, self, here);
        for (;;) {
                const QueriedHost *goal = wanted ? fleet_query_find_host(fleet, wanted) : NULL;
                _cleanup_list_ GPtrArray *asked = g_ptr_array_new();

                if (goal && (goal->shown || goal->route >= ROUTES_MAX))
                        break;
                LIST_FOREACH(QueriedHost, host, fleet->hosts)
                        if (is_untried(host) && (!goal || host == goal || !is_untried(goal)))
                                g_ptr_array_add(asked, host);
                if (asked->len == 0)
                        break;

                ask(fleet, asked, "GetHost", NULL);
                LIST_FOREACH(QueriedHost, host, asked)
                        if (host->records)
                                accept_host(fleet, known, host, host->records->pdata[0]);
        }
        use_own_names(fleet, known);
}

/* Asks the hosts that answered whether those that didn't are asleep. */
static void mark_sleeping_hosts(FleetQuery *fleet) {
        _cleanup_list_ GPtrArray *reachable = g_ptr_array_new();

        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                if (host->shown && !host->error)
                        g_ptr_array_add(reachable, host);
        if (reachable->len == fleet->hosts->len)
                return;

        LIST_FOREACH(QueriedHost, neighbour, reachable)
                list_clear(&neighbour->records);
        ask(fleet, reachable, "ListPeers", NULL);
        LIST_FOREACH(const QueriedHost, neighbour, reachable)
                LIST_FOREACH(const ShownHost, peer, neighbour->records) {
                        QueriedHost *host =
                                peer_is_away(peer) ? fleet_query_find_host(fleet, peer->name) : NULL;

                        if (host && host->error && !host->asleep) {
                                host->asleep = record_ref(peer);
                                free(host->error);
                                host->error = xasprintf("%s is %s.", host->name, peer->power);
                        }
                }
}

static int compare_names(const void *a, const void *b) {
        return strverscmp((*(QueriedHost *const *) a)->name, (*(QueriedHost *const *) b)->name);
}

static int keep_only(FleetQuery *fleet, const char *name, Error *error) {
        const QueriedHost *wanted = fleet_query_find_host(fleet, name);
        Suggestion suggestion = { name };

        if (wanted && wanted->error)
                return error_set(error, -EHOSTDOWN, "%s", wanted->error);
        LIST_FOREACH(QueriedHost, host, fleet->hosts) {
                suggestion_consider(&suggestion, host->name);
                host->skipped = host != wanted;
        }
        if (!wanted)
                return error_set(error,
                                 -ENOENT,
                                 "No host is called \"%s\". %s",
                                 name,
                                 suggestion_or(&suggestion, "\"larsctl hosts\" lists them."));
        return 0;
}

int fleet_query_open(sd_bus *bus, const char *scope, FleetQuery **ret, Error *error) {
        _cleanup_fleet_query_ FleetQuery *fleet = new0(FleetQuery, 1);
        _cleanup_record_ ShownHost *here = NULL;

        *fleet = (FleetQuery){ bus, g_ptr_array_new_with_free_func(queried_host_free) };
        int r = client_host(bus, &here, error);
        if (r < 0)
                return r;

        const char *wanted = streq(scope, ALL_HOSTS) ? NULL : scope ? scope : strempty(here->name);
        discover_hosts(fleet, here, wanted);
        if (!wanted)
                mark_sleeping_hosts(fleet);
        r = wanted ? keep_only(fleet, wanted, error) : 0;
        if (r < 0)
                return r;

        for (size_t i = fleet->hosts->len; i > 0; i--)
                if (((QueriedHost *) fleet->hosts->pdata[i - 1])->skipped)
                        g_ptr_array_remove_index_fast(fleet->hosts, i - 1);
        g_ptr_array_sort(fleet->hosts, compare_names);
        *ret = TAKE_PTR(fleet);
        return 0;
}

char *shown_host_uri(const ShownHost *host, const ShownHost *here) {
        const char *uri = strempty(host->migration_uri);
        size_t length = strcspn(uri, "?");

        return streq(uri + length, strchr(strempty(here->migration_uri), '?')) ? xstrdup(uri)
                                                                               : g_strndup(uri, length);
}

const char *queried_host_route(const QueriedHost *host) {
        return route_of(host);
}

void queried_host_forgive(QueriedHost *host) {
        if (host->lacks_method && host->shown) {
                set_string(&host->error, NULL);
                host->lacks_method = false;
        }
}

void fleet_query_free(FleetQuery *fleet) {
        g_ptr_array_unref(fleet->hosts);
        free(fleet);
}

int fleet_query_find_vm(
        FleetQuery *fleet, const char *name, bool hosts_too, QueriedHost **ret, Error *error) {
        Suggestion suggestion = { name };
        bool complete = true;

        fleet_query_ask(fleet, "GetVM", name);
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                if (host->records) {
                        *ret = host;
                        return 0;
                }

        fleet_query_ask(fleet, "ListVMs", NULL);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts) {
                complete &= !host->error;
                if (hosts_too)
                        suggestion_consider(&suggestion, host->name);
                LIST_FOREACH(const ShownVm, vm, host->records)
                        suggestion_consider(&suggestion, vm->name);
        }

        const char *place = complete ? "any host" : "a host that answered";
        return error_set(error,
                         -ENOENT,
                         "No VM \"%s\" runs on %s. %s",
                         name,
                         fleet->hosts->len == 1 ? ((QueriedHost *) fleet->hosts->pdata[0])->name : place,
                         suggestion_or(&suggestion, "\"larsctl vms --all\" lists those that run."));
}

GPtrArray *fleet_query_duplicates(const FleetQuery *fleet) {
        g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
        GPtrArray *duplicates = NULL;

        LIST_FOREACH(const QueriedHost, host, fleet->hosts) {
                if (!host->shown)
                        continue;
                LIST_FOREACH(const Duplicate, duplicate, host->shown->duplicates)
                        if (g_hash_table_add(seen, (void *) strempty(duplicate->vm_id)))
                                list_append(&duplicates, record_ref(duplicate));
        }
        return duplicates;
}

json_object *fleet_query_to_json(const FleetQuery *fleet) {
        json_object *array = json_object_new_array();

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const void, record, host->records) {
                        json_object *json = record_to_json(record);

                        json_object_object_add(json, "host", json_object_new_string(host->name));
                        json_object_array_add(array, json);
                }
        return array;
}

int fleet_query_finish(const FleetQuery *fleet) {
        size_t missing = 0;

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                if (host->error && !host->asleep) {
                        bool named = g_str_has_prefix(host->error, host->name);

                        print_error("%s%s%s", named ? "" : host->name, named ? "" : ": ", host->error);
                        missing++;
                }
        if (missing == 0)
                return EXIT_SUCCESS;
        return missing < fleet->hosts->len ? EXIT_PARTIAL : EXIT_FAILURE;
}
