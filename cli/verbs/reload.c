/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl reload: has the agent read its configuration and certificates again. */

#include "cli/client/client.h"
#include "cli/print/json.h"
#include "cli/verbs/verbs.h"

static int run(Invocation *invocation, Error *error) {
        int r = client_call(invocation->bus, "Reload", NULL, error, "");
        return r < 0 ? r : print_success(invocation->json);
}

static const char description[] =
        "Have larsd read its configuration and certificates again. If the configuration is wrong,\n"
        "this says why, and larsd keeps the old one.";

const Verb verb_reload = {
        .name = "reload",
        .summary = "Read the configuration and certificates again",
        .description = description,
        .run = run,
};
