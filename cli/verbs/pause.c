/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl pause: stops hosts from starting moves. */

#include "cli/command/relay.h"
#include "cli/verbs/verbs.h"

static int run(Invocation *invocation, Error *error) {
        return call_on_hosts(invocation, "Pause", "PauseHost", error);
}

static const char description[] =
        "Have this host start no more moves, even after a restart, until \"larsctl resume\".\n"
        "A transfer that is under way goes on.";

const Verb verb_pause = {
        .name = "pause",
        .summary = "Start no more moves",
        .description = description,
        .flags = VERB_HOST_OPTION | VERB_ALL_OPTION,
        .run = run,
};
