/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl resume: lets hosts start moves again, after a pause or a blown fuse. */

#include "cli/command/relay.h"
#include "cli/verbs/verbs.h"

static int run(Invocation *invocation, Error *error) {
        return call_on_hosts(invocation, "Resume", "ResumeHost", error);
}

static const char description[] = "Undo \"larsctl pause\", and mend the fuse if it has blown.";

const Verb verb_resume = {
        .name = "resume",
        .summary = "Undo a pause, and mend the fuse",
        .description = description,
        .flags = VERB_HOST_OPTION | VERB_ALL_OPTION,
        .run = run,
};
