/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl hosts and larsctl where. */

#include <inttypes.h>

#include "base/alloc.h"
#include "cli/client/fleet.h"
#include "cli/command/options.h"
#include "cli/print/text.h"
#include "cli/show/host.h"
#include "cli/verbs/verbs.h"
#include "policy/host/duplicates.h"
#include "policy/move/message.h"

static bool has_copy(const Duplicate *duplicate, const char *host) {
        g_auto(GStrv) hosts = g_strsplit(strempty(duplicate->hosts), " ", -1);

        return g_strv_contains((const char *const *) hosts, strempty(host));
}

static char *describe_warnings(const ShownHost *host, const GPtrArray *duplicates) {
        GString *text = g_string_new(NULL);

        LIST_FOREACH(const Duplicate, duplicate, duplicates)
                if (has_copy(duplicate, host->name))
                        g_string_append_printf(text, ", duplicate %s", strempty(duplicate->vm_name));
        if (host->unsettled_moves > 0)
                g_string_append_printf(text, ", %u unsettled", host->unsettled_moves);
        if (host->fuse_blown || host->paused)
                g_string_append(text, host->fuse_blown ? ", fuse blown" : ", paused");
        LIST_FOREACH(const ShownProblem, lack, host->lacks)
                g_string_append_printf(text, ", lacks %s", strempty(lack->kind));
        return g_string_free(g_string_erase(text, 0, MIN(text->len, 2)), false);
}

static void add_host(Listing *listing, const QueriedHost *queried, const GPtrArray *duplicates) {
        const ShownHost *host = queried->shown;
        const Decision *decision = list_first(queried->records);

        if (queried->error) {
                listing_add(listing,
                            queried->name,
                            queried->asleep ? queried->asleep->power : "unreachable",
                            "",
                            "",
                            "",
                            "",
                            "",
                            "",
                            "");
                return;
        }

        _cleanup_free_ char *vcpus = describe_vcpus(host), *memory = describe_memory(host);
        _cleanup_free_ char *warnings = describe_warnings(host, duplicates);
        listing_add(listing,
                    queried->name,
                    host->state,
                    host->mode,
                    FORMAT_NUMBER(host->vm_count),
                    vcpus,
                    memory,
                    host->vm_count > 0 ? FORMAT_SECONDS(host->price_seconds) : "",
                    decision && host->vm_count > 0 ? name_of(&verdict_names, (int) decision->verdict) : "",
                    warnings);
}

static json_object *hosts_to_json(const FleetQuery *fleet) {
        json_object *array = json_object_new_array();

        LIST_FOREACH(const QueriedHost, host, fleet->hosts) {
                json_object *json = host->error ? json_object_new_object() : record_to_json(host->shown);

                json_object_object_add(json, "name", json_object_new_string(host->name));
                json_object_object_add(json, "up", json_object_new_boolean(!host->error));
                json_object_object_add(json, "error", json_object_new_string(strempty(host->error)));
                if (host->asleep)
                        json_object_object_add(json, "power", json_object_new_string(host->asleep->power));
                if (!host->error)
                        json_object_object_add(json, "decision", record_to_json(list_first(host->records)));
                json_object_array_add(array, json);
        }
        return array;
}

int verb_hosts(int argc, char **argv) {
        static const Usage usage = {
                .description = "List every host of the fleet. PRICE is the host time that it takes to empty "
                               "one; the\n"
                               "cheapest close first. \"larsctl status --host HOST\" says more about what "
                               "needs attention.",
                .options = OPTIONS_PAGER,
        };
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        Options options;
        Error error;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;
        if (client_open(&bus, &error) < 0 || fleet_query_open(bus, ALL_HOSTS, &fleet, &error) < 0)
                return print_error("%s", error.message);

        fleet_query_ask(fleet, "GetDecision", NULL);
        if (options.json) {
                print_json(hosts_to_json(fleet));
                return fleet_query_finish(fleet);
        }

        _cleanup_list_ GPtrArray *duplicates = fleet_query_duplicates(fleet);
        Listing *listing = listing_new("HOST",
                                       "*STATE",
                                       "MODE",
                                       ">VMS",
                                       ">VCPUS",
                                       ">MEMORY",
                                       ">PRICE",
                                       "*VERDICT",
                                       "!ATTENTION",
                                       NULL);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                add_host(listing, host, duplicates);
        listing_print(listing);
        LIST_FOREACH(const Duplicate, duplicate, duplicates)
                print_alert("Duplicate", "%s", strempty(duplicate->detail));
        return fleet_query_finish(fleet);
}

/* What this host's agent remembers of the peers that can't be asked. */
static void report_last_holders(sd_bus *bus, const FleetQuery *fleet, const char *name) {
        LIST_FOREACH(const QueriedHost, host, fleet->hosts) {
                _cleanup_list_ GPtrArray *entries = NULL;

                if (host->error)
                        (void) client_history(
                                bus, "ListHoldings", host->name, &roster_entry_schema, 0, &entries, NULL);
                LIST_FOREACH(const RosterEntry, holding, entries)
                        if (streq(holding->name, name) ||
                            g_ascii_strcasecmp(strempty(holding->vm_id), name) == 0)
                                print_error(
                                        "%s held it when it was last heard from; see \"larsctl held %s\".",
                                        host->name,
                                        host->name);
        }
}

static json_object *locations_to_json(const FleetQuery *fleet, const ShownHost *here) {
        json_object *array = json_object_new_array();

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const ShownVm, vm, host->records) {
                        _cleanup_free_ char *uri = queried_host_uri(host, here);
                        json_object *json = json_object_new_object();

                        json_object_object_add(json, "host", json_object_new_string(host->name));
                        json_object_object_add(json, "uri", json_object_new_string(uri));
                        json_object_object_add(json, "vm", record_to_json(vm));
                        json_object_array_add(array, json);
                }
        return array;
}

int verb_where(int argc, char **argv) {
        static const Usage usage = {
                "VM",
                1,
                1,
                "Print the libvirt URI of the host that runs a VM, given by name or UUID:\n\n"
                "  virsh -c \"$(larsctl where web)\" console web\n\n"
                "If VMs on several hosts have the name, it prints a line for each, and fails.",
        };
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        _cleanup_record_ ShownHost *here = NULL;
        Options options;
        QueriedHost *first;
        Error error;
        size_t count = 0;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;
        if (client_open(&bus, &error) < 0 || client_host(bus, &here, &error) < 0 ||
            fleet_query_open(bus, ALL_HOSTS, &fleet, &error) < 0)
                return print_error("%s", error.message);

        const char *name = options.arguments[0];
        if (fleet_query_find_vm(fleet, name, false, &first, &error) < 0) {
                print_error("%s", error.message);
                fleet_query_finish(fleet);
                report_last_holders(bus, fleet, name);
                return EXIT_FAILURE;
        }

        if (options.json)
                print_json(locations_to_json(fleet, here));
        LIST_FOREACH(const QueriedHost, host, fleet->hosts) {
                count += list_length(host->records);
                if (host->records && !options.json) {
                        _cleanup_free_ char *uri = queried_host_uri(host, here);

                        print_line("%s", uri);
                }
        }
        fleet_query_finish(fleet);
        if (count > 1)
                return print_error("%zu hosts run a VM \"%s\"; --json gives their UUIDs.", count, name);
        return EXIT_SUCCESS;
}
