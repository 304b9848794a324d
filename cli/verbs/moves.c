/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl moves: lists the moves to and from one host. */

#include "cli/client/fleet.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/show/move.h"
#include "cli/verbs/verbs.h"

static uint64_t arg_limit = DEFAULT_LIMIT;

static int run(Invocation *invocation, Error *error) {
        _cleanup_list_ GPtrArray *moves = NULL;

        int r = fleet_query_ask_latest(invocation->fleet, "ListMoves", arg_limit, &moves, error);
        if (r < 0)
                return r;

        if (invocation->json)
                return print_json(list_to_json(moves));
        if (moves)
                print_moves(moves);
        else
                print_line("No moves yet.");
        return EXIT_SUCCESS;
}

static const char description[] = "List the moves to and from this host, newest first.";

static const VerbOption options[] = {
        LIMIT_OPTION(&arg_limit),
        { 0 },
};

const Verb verb_moves = {
        .name = "moves",
        .summary = "List present and past moves",
        .description = description,
        .options = options,
        .needs = NEEDS_HOST,
        .flags = VERB_HOST_OPTION | VERB_PAGER,
        .run = run,
};
