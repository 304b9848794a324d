/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl status: shows one host, its peers, and whatever needs the operator. */

#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "cli/client/fleet.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/show/decision.h"
#include "cli/show/host.h"
#include "cli/show/job.h"
#include "cli/show/move.h"
#include "cli/show/roll.h"
#include "cli/verbs/verbs.h"

static void print_peers(const GPtrArray *peers) {
        Listing *listing =
                listing_new("PEER", "*STATE", "MODE", ">VMS", ">VCPUS", ">MEMORY", ">PRICE", NULL);

        LIST_FOREACH(const ShownHost, peer, peers) {
                if (!peer->up || streq(peer->state, "unknown")) {
                        listing_add(
                                listing, peer->name, peer->up ? peer->state : "down", "", "", "", "", "");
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
                if (streq(peer->power, "failed"))
                        print_line("%s failed to wake. %s", peer->name, strempty(peer->power_detail));
                else if (peer_is_away(peer))
                        print_line("%s is %s. %s", peer->name, peer->power, strempty(peer->power_detail));
                else if (!isempty(peer->error))
                        print_line("%s is down. %s", peer->name, peer->error);
}

/* Returns a new record of the host's latest roll, or NULL. An older agent knows of none. */
static Roll *read_roll(FleetQuery *fleet, QueriedHost *queried) {
        _cleanup_list_ GPtrArray *answer = NULL;

        (void) fleet_query_ask_one(fleet, queried, "GetRoll", NULL, &answer, NULL);
        queried_host_forgive(queried);

        const RollStatus *status = list_first(answer);
        if (!status || !status->roll)
                return NULL;

        Roll *roll = roll_copy(status->roll);
        if (roll->state == ROLL_RUNNING && status->lease_usec == 0) {
                roll->state = ROLL_STOPPED;
                set_string(&roll->detail, "Its larsctl has ended without a word, as when its host reboots.");
        }
        return roll;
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
                return print_json(json);
        }

        print_host(host);
        if (!isempty(host->power_detail))
                print_item("Power", "%s. %s", host->power, host->power_detail);
        if (roll_is_unfinished(roll))
                print_roll(roll);
        print_jobs(jobs, host, NULL);
        print_reasons(reasons, NULL);
        print_decision(decision);
        if (peers) {
                putchar('\n');
                print_peers(peers);
        }
        if (moves) {
                putchar('\n');
                print_moves(moves);
        }
        LIST_FOREACH(const ShownMove, move, moves)
                if (move->unsettled) {
                        putchar('\n');
                        print_unsettled(move, queried->name, !isempty(queried_host_route(queried)));
                }
        return EXIT_SUCCESS;
}

static const char description[] =
        "Show this host, the decision in force, its peers, the moves under way, and what needs\n"
        "attention: a VM that is active on two hosts, what the agent lacks, a blown fuse, broken\n"
        "rules, overload, what blocks a drain, and unsettled moves.";

const Verb verb_status = {
        .name = "status",
        .summary = "Show this host, its peers, and what needs attention",
        .description = description,
        .needs = NEEDS_HOST,
        .flags = VERB_HOST_OPTION | VERB_PAGER,
        .run = run,
};
