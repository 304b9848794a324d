/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl hosts: lists every host of the fleet, with its load and what needs attention there. */

#include <stdio.h>

#include "base/alloc.h"
#include "cli/client/attention.h"
#include "cli/client/fleet.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/show/attention.h"
#include "cli/show/host.h"
#include "cli/verbs/verbs.h"
#include "policy/host/duplicates.h"

static bool arg_verbose;

/* Returns a word or two for each kind of thing that needs attention there. */
static char *
describe_warnings(const QueriedHost *host, const GPtrArray *attention, const GPtrArray *duplicates) {
        g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(free);

        /* A duplicate's item names only the first of its hosts. */
        LIST_FOREACH(const Duplicate, duplicate, duplicates)
                if (text_has_word(duplicate->hosts, strempty(host->shown->name)))
                        g_ptr_array_add(words, xasprintf("duplicate %s", strempty(duplicate->vm_name)));
        LIST_FOREACH(const ShownAttention, item, attention) {
                if (!streq(item->host, host->shown->name) || streq(item->kind, "duplicate") ||
                    attention_severity(item) == SEVERITY_INFO)
                        continue;

                _cleanup_free_ char *kind = g_strdelimit(xstrdup(strempty(item->kind)), "-", ' ');
                if (!g_ptr_array_find_with_equal_func(words, kind, g_str_equal, NULL))
                        g_ptr_array_add(words, TAKE_PTR(kind));
        }
        g_ptr_array_add(words, NULL);
        return g_strjoinv(", ", (char **) words->pdata);
}

static void add_host(Listing *listing,
                     const QueriedHost *queried,
                     const GPtrArray *attention,
                     const GPtrArray *duplicates) {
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
        _cleanup_free_ char *warnings = describe_warnings(queried, attention, duplicates);
        listing_add(listing,
                    queried->name,
                    host->state,
                    host->mode,
                    FORMAT_NUMBER(host->vm_count),
                    vcpus,
                    memory,
                    decision && host->vm_count > 0 ? name_of(&verdict_names, (int) decision->verdict) : "",
                    warnings,
                    host->vm_count > 0 ? FORMAT_SECONDS(host->price_seconds) : "");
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

        _cleanup_list_ GPtrArray *duplicates = fleet_query_duplicates(fleet),
                                 *attention = attention_collect(fleet, NULL);
        Listing *listing = listing_new("HOST",
                                       "*STATE",
                                       "MODE",
                                       ">VMS",
                                       ">VCPUS",
                                       ">MEMORY",
                                       "*VERDICT",
                                       "!ATTENTION",
                                       arg_verbose ? ">PRICE" : NULL,
                                       NULL);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                add_host(listing, host, attention, duplicates);
        listing_print(listing);
        if (arg_verbose)
                print_paragraph(PRICE_LEGEND);

        putchar('\n');
        print_attention_headline(attention, "in the fleet");
        print_attention(attention, SIZE_MAX);
        return fleet_query_finish(fleet);
}

static const char description[] =
        "List every host of the fleet, and then what needs attention, with the command to run. A\n"
        "closed host asks for no new VMs. VERDICT says whether a host's VMs are to stay, to wait or to\n"
        "move so that it empties; \"larsctl why HOST\" gives the reason.";

static const VerbOption options[] = {
        FLAG_OPTION("verbose", &arg_verbose, "Also show what emptying each host would cost"),
        { 0 },
};

const Verb verb_hosts = {
        .name = "hosts",
        .summary = "List every host of the fleet",
        .description = description,
        .options = options,
        .needs = NEEDS_FLEET,
        .flags = VERB_PAGER,
        .run = run,
};
