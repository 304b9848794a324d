/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl resolve: tells the agent how to settle a move whose outcome it could not establish. */

#include "cli/client/client.h"
#include "cli/client/lookup.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"

static int run(Invocation *invocation, Error *error) {
        const char *move_id = invocation->arguments[0], *resolution = invocation->arguments[1];

        int r = client_call(invocation->bus, "ResolveMove", NULL, error, "ss", move_id, resolution);
        if (r < 0)
                return r;

        if (client_is_remote(invocation->bus) && !invocation->json)
                print_line("%s %s.",
                           client_place(invocation->bus),
                           g_ascii_strcasecmp(resolution, "keep") == 0 ? "keeps the VM"
                                                                       : "gives up its copy");
        return print_success(invocation->json);
}

static const char description[] =
        "Settle a move that \"larsctl status\" shows as unsettled. With keep the host on which it is\n"
        "unsettled keeps the VM, and with drop it gives up its copy. Look at the move's other host\n"
        "first: keeping a VM that runs there runs it twice.";

const Verb verb_resolve = {
        .name = "resolve",
        .summary = "Settle a move that larsd could not",
        .description = description,
        .arguments = "MOVE keep|drop",
        .min_arguments = 2,
        .max_arguments = 2,
        .needs = NEEDS_TARGET,
        .flags = VERB_HOST_OPTION,
        .find_host = reconnect_for_move,
        .run = run,
};
