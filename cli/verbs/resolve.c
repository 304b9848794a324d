/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl resolve: tells the agent how to settle a move whose outcome it could not establish. */

#include "cli/client/client.h"
#include "cli/print/json.h"
#include "cli/verbs/verbs.h"

static int run(Invocation *invocation, Error *error) {
        const char *move_id = invocation->arguments[0], *resolution = invocation->arguments[1];

        int r = client_call(invocation->bus, "ResolveMove", NULL, error, "ss", move_id, resolution);
        return r < 0 ? r : print_success(invocation->json);
}

static const char description[] =
        "Settle a move that \"larsctl status\" shows as unsettled. With keep this host keeps the VM,\n"
        "and with drop it gives up its copy. Look at the other host first: keeping a VM that runs\n"
        "there runs it twice.";

const Verb verb_resolve = {
        .name = "resolve",
        .summary = "Settle a move that larsd could not",
        .description = description,
        .arguments = "MOVE keep|drop",
        .min_arguments = 2,
        .max_arguments = 2,
        .run = run,
};
