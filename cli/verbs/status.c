/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl status: says whether all is well, what larsd is doing and what needs a person, and shows one host
 * and its peers. */

#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/words.h"
#include "cli/client/attention.h"
#include "cli/client/fleet.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/show/attention.h"
#include "cli/show/decision.h"
#include "cli/show/host.h"
#include "cli/show/job.h"
#include "cli/show/move.h"
#include "cli/show/roll.h"
#include "cli/show/savings.h"
#include "cli/verbs/verbs.h"

/* More would push the host itself off the screen. */
#define FLEET_ATTENTION_SHOWN 12

static bool arg_verbose;

static void print_peers(const GPtrArray *peers) {
        Listing *listing = listing_new(
                "PEER", "*STATE", "MODE", ">VMS", ">VCPUS", ">MEMORY", arg_verbose ? ">PRICE" : NULL, NULL);

        LIST_FOREACH(const ShownHost, peer, peers) {
                if (!peer->up || streq(peer->state, "unknown")) {
                        const char *state = peer_is_away(peer) ? peer->power
                                            : peer->up         ? peer->state
                                                               : "down";

                        listing_add(listing, peer->name, state, "", "", "", "", "");
                        continue;
                }

                _cleanup_free_ char *vcpus = describe_vcpus(peer), *memory = describe_memory(peer);
                listing_add(listing,
                            peer->name,
                            peer->state,
                            peer->mode,
                            FORMAT_NUMBER(peer->vm_count),
                            vcpus,
                            memory,
                            peer->vm_count > 0 ? FORMAT_SECONDS(peer->price_seconds) : "");
        }
        listing_print(listing);

        LIST_FOREACH(const ShownHost, peer, peers)
                if (peer_is_away(peer))
                        print_line("%s is %s. %s", peer->name, peer->power, strempty(peer->power_detail));
        if (arg_verbose)
                print_paragraph(PRICE_LEGEND);
}

/* Returns a new record of the host's latest roll, or NULL. An older agent knows of none. */
static Roll *read_roll(FleetQuery *fleet, QueriedHost *queried) {
        _cleanup_list_ GPtrArray *answer = NULL;

        (void) fleet_query_ask_one(fleet, queried, "GetRoll", NULL, &answer, NULL);
        queried_host_forgive(queried);

        const RollStatus *status = list_first(answer);
        return status ? roll_as_it_stands(status->roll, status->lease_usec) : NULL;
}

/* Prints which peers larsd is trying to empty, or would be. */
static void print_closed_peers(const GPtrArray *peers) {
        const ShownHost *first = NULL;
        size_t count = 0;

        LIST_FOREACH(const ShownHost, peer, peers)
                if (peer->up && streq(peer->state, "closed")) {
                        first = first ?: peer;
                        count++;
                }
        if (!first)
                return;

        _cleanup_free_ char *others =
                count > 1 ? xasprintf(" and %s", FORMAT_QUANTITY(count - 1, "other peer")) : NULL;
        print_paragraph("Elsewhere, larsd %s %s%s to new VMs, in the hope of emptying %s. \"larsctl why "
                        "%s\" says more.",
                        streq(first->mode, "act") ? "has closed" : "would close",
                        first->name,
                        strempty(others),
                        count > 1 ? "them" : "it",
                        first->name);
}

/* Prints whether all is well, what larsd is doing, and what needs a person. `peers` are those to ask too. */
static void print_answer(const FleetQuery *fleet, const Decision *decision, const GPtrArray *peers) {
        const QueriedHost *queried = fleet->hosts->pdata[0];
        _cleanup_list_ GPtrArray *attention = attention_collect(fleet, peers);
        size_t n_asked = 0;

        LIST_FOREACH(const ShownHost, peer, peers)
                n_asked += peer->up && !peer_is_away(peer);

        _cleanup_free_ char *where =
                n_asked == 0 ? xasprintf("on %s", queried->name)
                             : xasprintf("on %s and %s", queried->name, FORMAT_QUANTITY(n_asked, "peer"));
        print_attention_headline(attention, where);
        print_host_summary(queried->shown, decision);
        print_closed_peers(peers);
        print_attention(attention, n_asked > 0 ? FLEET_ATTENTION_SHOWN : SIZE_MAX);
}

static int run(Invocation *invocation, Error *error) {
        FleetQuery *fleet = invocation->fleet;
        _cleanup_list_ GPtrArray *decisions = NULL, *peers = NULL, *moves = NULL, *reasons = NULL,
                                 *jobs = NULL;

        QueriedHost *queried = fleet->hosts->pdata[0];
        if (fleet_query_ask_one(fleet, queried, "GetDecision", NULL, &decisions, error) < 0 ||
            fleet_query_ask_one(fleet, queried, "ListReasons", NULL, &reasons, error) < 0 ||
            fleet_query_ask_one(fleet, queried, "ListJobs", NULL, &jobs, error) < 0 ||
            fleet_query_ask_one(fleet, queried, "ListPeers", NULL, &peers, error) < 0 ||
            fleet_query_ask_one(fleet, queried, "ListOpenMoves", NULL, &moves, error) < 0)
                return -EIO;

        _cleanup_record_ Roll *roll = read_roll(fleet, queried);
        const ShownHost *host = queried->shown;
        const Decision *decision = list_first(decisions);
        if (invocation->json) {
                json_object *json = record_to_json(host);

                json_object_object_add(json, "decision", record_to_json(decision));
                json_object_object_add(json, "reasons", list_to_json(reasons));
                json_object_object_add(json, "jobs", list_to_json(jobs));
                json_object_object_add(json, "roll", roll ? record_to_json(roll) : NULL);
                json_object_object_add(json, "peers", list_to_json(peers));
                json_object_object_add(json, "moves", list_to_json(moves));
                json_object_object_add(json, "savings", savings_to_json(fleet->bus, host));
                return print_json(json);
        }

        print_answer(fleet, decision, invocation->host ? NULL : peers);
        putchar('\n');
        print_host(host);
        if (roll_is_unfinished(roll))
                print_roll(roll);
        print_jobs(jobs, host, NULL);
        print_reasons(reasons, NULL, host->summary, arg_verbose);
        if (arg_verbose) {
                print_remedy(decision);
                print_figures(host, decision);
        }
        print_savings(fleet->bus, host);
        if (peers) {
                putchar('\n');
                print_peers(peers);
        }
        if (moves) {
                putchar('\n');
                print_moves(moves);
        }
        return EXIT_SUCCESS;
}

static const char description[] =
        "Say whether all is well, what larsd is doing or would do here, and what needs a person, with\n"
        "the command to run. That includes what needs attention on the peers, unless --host is given.\n"
        "Then show this host, its peers and the moves under way.";

static const VerbOption options[] = {
        FLAG_OPTION("verbose", &arg_verbose, "Also show the figures behind the decision"),
        { 0 },
};

const Verb verb_status = {
        .name = "status",
        .summary = "Say whether all is well, and what larsd is doing",
        .description = description,
        .options = options,
        .needs = NEEDS_HOST,
        .flags = VERB_HOST_OPTION | VERB_PAGER,
        .run = run,
};
