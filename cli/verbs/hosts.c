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

static char *describe_troubles(const ShownHost *host, const GPtrArray *duplicates) {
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

static void add_host(Listing *listing, const Member *member, const GPtrArray *duplicates) {
        const ShownHost *host = member->host;
        const Decision *decision = list_first(member->records);

        if (member->error) {
                listing_add(listing,
                            member->name,
                            member->sleeper ? member->sleeper->power : "unreachable",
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
        _cleanup_free_ char *troubles = describe_troubles(host, duplicates);
        listing_add(listing,
                    member->name,
                    host->state,
                    host->mode,
                    FORMAT_NUMBER(host->vm_count),
                    vcpus,
                    memory,
                    host->vm_count > 0 ? FORMAT_SECONDS(host->price_seconds) : "",
                    decision && host->vm_count > 0 ? name_of(&verdict_names, (int) decision->verdict) : "",
                    troubles);
}

static json_object *hosts_to_json(const Survey *survey) {
        json_object *array = json_object_new_array();

        LIST_FOREACH(const Member, member, survey->members) {
                json_object *json = member->error ? json_object_new_object() : record_to_json(member->host);

                json_object_object_add(json, "name", json_object_new_string(member->name));
                json_object_object_add(json, "up", json_object_new_boolean(!member->error));
                json_object_object_add(json, "error", json_object_new_string(strempty(member->error)));
                if (member->sleeper)
                        json_object_object_add(
                                json, "power", json_object_new_string(member->sleeper->power));
                if (!member->error)
                        json_object_object_add(
                                json, "decision", record_to_json(list_first(member->records)));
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
        _cleanup_survey_ Survey *survey = NULL;
        Options options;
        Error error;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;
        if (client_open(&bus, &error) < 0 || survey_open(bus, SURVEY_ALL, &survey, &error) < 0)
                return print_error("%s", error.message);

        survey_ask(survey, "GetDecision", NULL);
        if (options.json) {
                print_json(hosts_to_json(survey));
                return survey_finish(survey);
        }

        _cleanup_list_ GPtrArray *duplicates = survey_duplicates(survey);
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
        LIST_FOREACH(const Member, member, survey->members)
                add_host(listing, member, duplicates);
        listing_print(listing);
        LIST_FOREACH(const Duplicate, duplicate, duplicates)
                print_alert("Duplicate", "%s", strempty(duplicate->detail));
        return survey_finish(survey);
}

/* What this host's agent remembers of the peers that can't be asked. */
static void report_last_holders(sd_bus *bus, const Survey *survey, const char *name) {
        LIST_FOREACH(const Member, member, survey->members) {
                _cleanup_list_ GPtrArray *entries = NULL;

                if (member->error)
                        (void) client_history(
                                bus, "ListHoldings", member->name, &roster_entry_schema, 0, &entries, NULL);
                LIST_FOREACH(const RosterEntry, holding, entries)
                        if (streq(holding->name, name) ||
                            g_ascii_strcasecmp(strempty(holding->vm_id), name) == 0)
                                print_error(
                                        "%s held it when it was last heard from; see \"larsctl held %s\".",
                                        member->name,
                                        member->name);
        }
}

static json_object *places_to_json(const Survey *survey, const ShownHost *here) {
        json_object *array = json_object_new_array();

        LIST_FOREACH(const Member, member, survey->members)
                LIST_FOREACH(const ShownVm, vm, member->records) {
                        _cleanup_free_ char *uri = member_uri(member, here);
                        json_object *json = json_object_new_object();

                        json_object_object_add(json, "host", json_object_new_string(member->name));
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
        _cleanup_survey_ Survey *survey = NULL;
        _cleanup_record_ ShownHost *here = NULL;
        Options options;
        Member *first;
        Error error;
        size_t count = 0;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;
        if (client_open(&bus, &error) < 0 || client_host(bus, &here, &error) < 0 ||
            survey_open(bus, SURVEY_ALL, &survey, &error) < 0)
                return print_error("%s", error.message);

        const char *name = options.arguments[0];
        if (survey_find_vm(survey, name, false, &first, &error) < 0) {
                print_error("%s", error.message);
                survey_finish(survey);
                report_last_holders(bus, survey, name);
                return EXIT_FAILURE;
        }

        if (options.json)
                print_json(places_to_json(survey, here));
        LIST_FOREACH(const Member, member, survey->members) {
                count += list_length(member->records);
                if (member->records && !options.json) {
                        _cleanup_free_ char *uri = member_uri(member, here);

                        print_line("%s", uri);
                }
        }
        survey_finish(survey);
        if (count > 1)
                return print_error("%zu hosts run a VM \"%s\"; --json gives their UUIDs.", count, name);
        return EXIT_SUCCESS;
}
