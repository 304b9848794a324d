/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl held: lists the VMs that a peer last said it had, from this host's copy of that list. */

#include <errno.h>

#include "base/alloc.h"
#include "cli/client/aliases.h"
#include "cli/client/client.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/util/suggest.h"
#include "cli/verbs/verbs.h"
#include "policy/records/vm.h"

static int print_definition(const GPtrArray *entries, const char *peer, const char *name, bool json) {
        _cleanup_free_ char *otherwise = xasprintf("\"larsctl held %s\" lists those that it did.", peer);
        Suggestion suggestion = { name };

        LIST_FOREACH(const ShownHolding, holding, entries) {
                suggestion_consider(&suggestion, holding->name);
                if (!vm_is_called(holding->name, holding->vm_id, name))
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

/* Checks that the name is a peer's. This is done only if no VMs are stored for it, since a former peer may
 * still have some. */
static int check_peer(sd_bus *bus, const char *name, Error *error) {
        _cleanup_list_ GPtrArray *peers = NULL;
        _cleanup_record_ ShownHost *host = NULL;

        int r = client_list(bus, "ListPeers", NULL, &shown_peer_schema, &peers, error);
        if (r >= 0)
                r = client_host(bus, &host, error);
        if (r < 0)
                return r;

        Suggestion suggestion = { name };
        LIST_FOREACH(const ShownHost, peer, peers) {
                _cleanup_free_ char *listed = host_listed_name(host, strempty(peer->name));

                if (g_ascii_strcasecmp(strempty(peer->name), name) == 0 ||
                    g_ascii_strcasecmp(listed, name) == 0)
                        return 0;
                suggestion_consider(&suggestion, peer->name);
        }
        return error_set(error,
                         -ENOENT,
                         "%s is not a peer. %s",
                         name,
                         suggestion_or(&suggestion, "\"larsctl status\" lists those."));
}

static int run(Invocation *invocation, Error *error) {
        const char *peer = invocation->arguments[0], *vm = invocation->arguments[1];
        _cleanup_list_ GPtrArray *entries = NULL;

        int r = client_history(
                invocation->bus, "ListHoldings", peer, &shown_holding_schema, 0, &entries, error);
        if (r >= 0 && !entries)
                r = check_peer(invocation->bus, peer, error);
        if (r < 0)
                return r;

        if (vm)
                return print_definition(entries, peer, vm, invocation->json);
        if (invocation->json)
                return print_json(list_to_json(entries));
        if (!entries) {
                print_line("%s has reported no VM.", peer);
                return EXIT_SUCCESS;
        }

        Listing *listing = listing_new("VM", "UUID", "WAS", "RECOVERED ON", NULL);
        LIST_FOREACH(const ShownHolding, holding, entries)
                listing_add(listing,
                            holding->name,
                            holding->vm_id,
                            holding->running ? "running" : "shut off",
                            holding->recovered_on);
        listing_print(listing);
        return EXIT_SUCCESS;
}

static const char description[] =
        "List the VMs that a peer last said it had; this works while the peer is dead. With a VM,\n"
        "print its definition, without secrets, for \"virsh define\". A silent host may still run\n"
        "its VMs: \"larsctl recover\" makes sure that it is off before it starts them elsewhere.";

const Verb verb_held = {
        .name = "held",
        .summary = "List what a peer last held, or print a VM's definition",
        .description = description,
        .arguments = "PEER [VM]",
        .min_arguments = 1,
        .max_arguments = 2,
        .run = run,
};
