/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl decisions: lists one host's stored decisions. */

#include <stdio.h>

#include "cli/client/fleet.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/show/decision.h"
#include "cli/verbs/verbs.h"

static uint64_t arg_limit = DEFAULT_LIMIT;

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
                            FORMAT_DECISION_COST(decision),
                            FORMAT_SECONDS(decision->risk_seconds),
                            probability,
                            decision->outcome,
                            decision->explanation);
        }
        listing_print(listing);
}

static int run(Invocation *invocation, Error *error) {
        _cleanup_list_ GPtrArray *decisions = NULL;

        int r = fleet_query_ask_latest(invocation->fleet, "ListDecisions", arg_limit, &decisions, error);
        if (r < 0)
                return r;

        if (invocation->json)
                return print_json(list_to_json(decisions));
        if (decisions)
                print_decisions(decisions);
        else
                print_line("No decisions yet.");
        return EXIT_SUCCESS;
}

static const char description[] =
        "List this host's decisions, newest first. One is kept whenever the verdict changes. Benefit,\n"
        "cost and risk are host time, which is how long one host is kept on. COST is \"blocked\" if a\n"
        "VM couldn't move. OPTIMAL is the probability that staying was best.";

static const VerbOption options[] = {
        LIMIT_OPTION(&arg_limit),
        { 0 },
};

const Verb verb_decisions = {
        .name = "decisions",
        .summary = "List past decisions",
        .description = description,
        .options = options,
        .needs = NEEDS_HOST,
        .flags = VERB_HOST_OPTION | VERB_PAGER,
        .run = run,
};
