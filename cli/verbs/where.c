/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl where: prints the libvirt URI of the host that runs a VM, or that has it shut off. */

#include "base/alloc.h"
#include "cli/client/client.h"
#include "cli/client/dormant.h"
#include "cli/client/lookup.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"

static bool arg_dormant;

/* Names each unreachable peer that had the VM when this host last heard from it. */
static void report_last_holders(sd_bus *bus, const FleetQuery *fleet, const char *name) {
        LIST_FOREACH(const QueriedHost, host, fleet->hosts) {
                _cleanup_record_ ShownHolding *entry =
                        host->error ? last_holding(bus, host->name, name) : NULL;

                if (entry)
                        print_error("%s held it when it was last heard from; see \"larsctl held %s\".",
                                    host->name,
                                    host->name);
        }
}

static json_object *locations_to_json(const FleetQuery *fleet, const ShownHost *here, bool dormant) {
        json_object *array = json_object_new_array();

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const ShownVm, vm, host->records) {
                        _cleanup_free_ char *uri = queried_host_uri(host, here);
                        json_object *json = json_object_new_object();

                        json_object_object_add(json, "host", json_object_new_string(host->name));
                        json_object_object_add(json, "uri", json_object_new_string(uri));
                        json_object_object_add(json, "dormant", json_object_new_boolean(dormant));
                        json_object_object_add(json, "vm", record_to_json(vm));
                        json_object_array_add(array, json);
                }
        return array;
}

static int run(Invocation *invocation, Error *error) {
        FleetQuery *fleet = invocation->fleet;
        _cleanup_record_ ShownHost *here = NULL;
        QueriedHost *first;
        size_t count = 0;

        int r = client_host(invocation->bus, &here, error);
        if (r < 0)
                return r;

        const char *name = invocation->arguments[0];
        bool runs = fleet_query_find_vm(fleet, name, false, &first, error) >= 0;
        if (!runs && !(arg_dormant && ask_for_dormant_vm(fleet, name))) {
                print_error("%s %s",
                            error->message,
                            arg_dormant ? "None of that name is shut off or saved either."
                                        : "--dormant also finds a VM that is shut off or saved.");
                fleet_query_finish(fleet);
                report_last_holders(invocation->bus, fleet, name);
                return EXIT_FAILURE;
        }

        if (invocation->json)
                print_json(locations_to_json(fleet, here, !runs));
        LIST_FOREACH(const QueriedHost, host, fleet->hosts) {
                count += list_length(host->records);
                if (host->records && !invocation->json) {
                        _cleanup_free_ char *uri = queried_host_uri(host, here);

                        print_line("%s", uri);
                }
        }
        fleet_query_finish(fleet);
        if (count > 1)
                return print_error("%zu hosts %s a VM \"%s\"; --json gives their UUIDs.",
                                   count,
                                   runs ? "run" : "have",
                                   name);
        return EXIT_SUCCESS;
}

static const char description[] =
        "Print the libvirt URI of the host that runs a VM, given by name or UUID:\n\n"
        "  virsh -c \"$(larsctl where web)\" console web\n\n"
        "If VMs on several hosts have the name, it prints a line for each, and fails.";

static const VerbOption options[] = {
        FLAG_OPTION("dormant", &arg_dormant, "If it runs nowhere, find it where it is shut off or saved"),
        { 0 },
};

const Verb verb_where = {
        .name = "where",
        .summary = "Print the libvirt URI of the host that runs a VM",
        .description = description,
        .arguments = "VM",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = options,
        .needs = NEEDS_FLEET,
        .run = run,
};
