/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl hosts: lists every host of the fleet, with its load and what needs attention there. */

#include "cli/client/fleet.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/show/host.h"
#include "cli/verbs/verbs.h"
#include "policy/host/duplicates.h"

static bool has_copy(const Duplicate *duplicate, const char *host) {
        return text_has_word(duplicate->hosts, strempty(host));
}

static char *describe_warnings(const ShownHost *host, const GPtrArray *duplicates) {
        GString *text = g_string_new(NULL);

        LIST_FOREACH(const Duplicate, duplicate, duplicates)
                if (has_copy(duplicate, host->name))
                        g_string_append_printf(text, ", duplicate %s", strempty(duplicate->vm_name));
        if (host->unsettled_moves > 0)
                g_string_append_printf(text, ", %u unsettled", host->unsettled_moves);
        if (host->drain_blocked)
                g_string_append(text, ", drain blocked");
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

static int run(Invocation *invocation, _unused_ Error *error) {
        FleetQuery *fleet = invocation->fleet;

        fleet_query_ask(fleet, "GetDecision", NULL);
        if (invocation->json) {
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

static const char description[] =
        "List every host of the fleet. PRICE is the host time that it takes to empty one; the\n"
        "cheapest close first. \"larsctl status --host HOST\" says more about what needs attention.";

const Verb verb_hosts = {
        .name = "hosts",
        .summary = "List every host of the fleet",
        .description = description,
        .needs = NEEDS_FLEET,
        .flags = VERB_PAGER,
        .run = run,
};
