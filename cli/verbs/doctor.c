/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl doctor: runs the checks of cli/doctor/, and prints their findings. */

#include <stdio.h>

#include "cli/doctor/doctor.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"

static void print_findings(const GPtrArray *findings) {
        const char *host = NULL;

        print_line("This host");
        LIST_FOREACH(const Finding, finding, findings) {
                if (!streq(finding->host, host)) {
                        putchar('\n');
                        print_line("%s%s", finding->host ? "To " : "VMs", strempty(finding->host));
                }
                host = finding->host;
                print_line("  %-7s  %-12s  %s",
                           name_of(&result_names, (int) finding->result),
                           finding->check,
                           finding->message);
                if (finding->remedy)
                        print_line("%25s%s", "", finding->remedy);
        }
}

static void print_move_checks(const GPtrArray *move_checks) {
        Listing *listing = listing_new("VM", "TO", "COULD MOVE", "DETAIL", NULL);

        LIST_FOREACH(const MoveCheck, move_check, move_checks) {
                const char *verdict = move_check->tried ? "yes" : "untried";

                listing_add(listing,
                            move_check->vm,
                            move_check->peer,
                            move_check->possible ? verdict : "no",
                            move_check->possible ? move_check->mechanism : move_check->detail);
        }
        putchar('\n');
        listing_print(listing);
}

static int run(Invocation *invocation, _unused_ Error *error) {
        _cleanup_list_ GPtrArray *findings = NULL, *move_checks = NULL;

        doctor_examine(&findings, &move_checks);
        if (invocation->json) {
                json_object *json = json_object_new_object();

                json_object_object_add(json, "findings", list_to_json(findings));
                json_object_object_add(json, "moves", list_to_json(move_checks));
                print_json(json);
        } else {
                print_findings(findings);
                if (move_checks)
                        print_move_checks(move_checks);
        }

        LIST_FOREACH(const Finding, finding, findings)
                if (finding->result == RESULT_FAILURE)
                        return EXIT_FAILURE;
        return EXIT_SUCCESS;
}

static const char description[] =
        "Check what a move from this host needs, give the remedy for each failure, and list which\n"
        "VMs could move where. It moves nothing. Run it as root, on each host. The exit status is 1\n"
        "if any check fails; warnings don't count.";

const Verb verb_doctor = {
        .name = "doctor",
        .summary = "Check what a move needs, and give remedies",
        .description = description,
        .needs = NEEDS_AGENT_IF_UP,
        .run = run,
};
