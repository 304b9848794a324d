/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The commands that read the agent's store: decisions, moves and held. */

#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "cli/client/fleet.h"
#include "cli/command/options.h"
#include "cli/print/text.h"
#include "cli/show/host.h"
#include "cli/util/suggest.h"
#include "cli/verbs/verbs.h"
#include "policy/move/message.h"

static int show_history(int argc,
                        char **argv,
                        const Usage *usage,
                        const char *method,
                        void (*print)(const GPtrArray *records)) {
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        _cleanup_list_ GPtrArray *records = NULL;
        Options options;
        Error error;

        if (!options_parse(argc, argv, usage, &options))
                return options.exit_status;
        if (client_open(&bus, &error) < 0 || fleet_query_open(bus, options.host, &fleet, &error) < 0)
                return print_error("%s", error.message);

        fleet->limit = options.limit;
        if (fleet_query_ask_one(fleet, fleet->hosts->pdata[0], method, NULL, &records, &error) < 0)
                return print_error("%s", error.message);

        if (options.json)
                return print_json(list_to_json(records));
        if (records)
                print(records);
        else
                print_line("No %s yet.", argv[0]);
        return EXIT_SUCCESS;
}

static void print_decisions(const GPtrArray *decisions) {
        Listing *listing = listing_new("TIME",
                                       "REASON",
                                       "TRIGGER",
                                       "*VERDICT",
                                       "MODEL",
                                       ">BENEFIT",
                                       ">COST",
                                       ">RISK",
                                       ">OPTIMAL",
                                       "OUTCOME",
                                       "EXPLANATION",
                                       NULL);

        LIST_FOREACH(const Decision, decision, decisions) {
                char probability[FORMAT_MAX];

                snprintf(probability, sizeof(probability), "%.0f%%", 100 * decision->probability);
                listing_add(listing,
                            FORMAT_TIMESTAMP(decision->time_usec),
                            name_of(&reason_names, (int) decision->reason),
                            name_of(&trigger_names, (int) decision->trigger),
                            name_of(&verdict_names, (int) decision->verdict),
                            decision->model_verdict,
                            FORMAT_SECONDS(decision->benefit_seconds),
                            FORMAT_SECONDS(decision->cost_seconds),
                            FORMAT_SECONDS(decision->risk_seconds),
                            probability,
                            decision->outcome,
                            decision->explanation);
        }
        listing_print(listing);
}

int verb_decisions(int argc, char **argv) {
        static const Usage usage = {
                .description = "List this host's decisions, newest first. One is kept whenever the verdict "
                               "changes. Benefit,\n"
                               "cost and risk are host time; OPTIMAL is the probability that the placement "
                               "still was.",
                .options = OPTIONS_LIMIT | OPTIONS_HOST | OPTIONS_PAGER,
        };

        return show_history(argc, argv, &usage, "ListDecisions", print_decisions);
}

int verb_moves(int argc, char **argv) {
        static const Usage usage = {
                .description = "List the moves to and from this host, newest first.",
                .options = OPTIONS_LIMIT | OPTIONS_HOST | OPTIONS_PAGER,
        };

        return show_history(argc, argv, &usage, "ListMoves", print_moves);
}

static int print_definition(const GPtrArray *entries, const char *peer, const char *name, bool json) {
        _cleanup_free_ char *otherwise = xasprintf("\"larsctl held %s\" lists those that it did.", peer);
        Suggestion suggestion = { name };

        LIST_FOREACH(const RosterEntry, holding, entries) {
                suggestion_consider(&suggestion, holding->name);
                if (!streq(holding->name, name) && g_ascii_strcasecmp(strempty(holding->vm_id), name) != 0)
                        continue;
                if (json)
                        return print_json(record_to_json(holding));
                if (isempty(holding->definition))
                        return print_error("%s never sent the definition of %s.", peer, name);

                print_document(holding->definition);
                return EXIT_SUCCESS;
        }
        return print_error("%s held no VM \"%s\". %s", peer, name, suggestion_or(&suggestion, otherwise));
}

/* A host that is no longer listed may still have holdings, so this is only asked when there are none. */
static int check_peer(sd_bus *bus, const char *name, Error *error) {
        _cleanup_list_ GPtrArray *peers = NULL;

        int r = client_list(bus, "ListPeers", NULL, &shown_peer_schema, &peers, error);
        if (r < 0)
                return r;

        Suggestion suggestion = { name };
        LIST_FOREACH(const ShownHost, peer, peers) {
                if (g_ascii_strcasecmp(strempty(peer->name), name) == 0)
                        return 0;
                suggestion_consider(&suggestion, peer->name);
        }
        return error_set(error,
                         -ENOENT,
                         "%s is not a peer. %s",
                         name,
                         suggestion_or(&suggestion, "\"larsctl status\" lists those."));
}

int verb_held(int argc, char **argv) {
        static const Usage usage = {
                "PEER [VM]",
                1,
                2,
                "List the VMs that a peer last said it had; this works while the peer is dead. With a VM,\n"
                "print its definition, without secrets, for \"virsh define\". A silent host may still run\n"
                "its VMs: make sure that it is off before you start one elsewhere.",
        };
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_list_ GPtrArray *entries = NULL;
        Options options;
        Error error;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;

        const char *peer = options.arguments[0], *vm = options.arguments[1];
        if (client_open(&bus, &error) < 0 ||
            client_history(bus, "ListHoldings", peer, &roster_entry_schema, 0, &entries, &error) < 0 ||
            (!entries && check_peer(bus, peer, &error) < 0))
                return print_error("%s", error.message);

        if (vm)
                return print_definition(entries, peer, vm, options.json);
        if (options.json)
                return print_json(list_to_json(entries));
        if (!entries) {
                print_line("%s has reported no VM.", peer);
                return EXIT_SUCCESS;
        }

        Listing *listing = listing_new("VM", "UUID", "WAS", NULL);
        LIST_FOREACH(const RosterEntry, holding, entries)
                listing_add(
                        listing, holding->name, holding->vm_id, holding->running ? "running" : "shut off");
        listing_print(listing);
        return EXIT_SUCCESS;
}
