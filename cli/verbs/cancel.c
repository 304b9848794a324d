/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl cancel: ends a VM's move, if that is still safe. */

#include "cli/client/client.h"
#include "cli/client/lookup.h"
#include "cli/client/move.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/show/move-progress.h"
#include "cli/show/move.h"
#include "cli/verbs/verbs.h"

static bool arg_no_wait;

static void print_result(sd_bus *bus, const ShownMove *move, int outcome) {
        const char *vm = strempty(move->vm_name), *peer = strempty(move->peer);

        if (move->unsettled)
                print_unsettled(move, client_place(bus), client_is_remote(bus));
        else if (outcome == OUTCOME_PENDING)
                print_line("The move of %s to %s is being cancelled; see \"larsctl moves%s\".",
                           vm,
                           peer,
                           client_host_option(bus));
        else if (outcome == OUTCOME_MOVED)
                print_error("It was too late: %s has moved to %s. \"larsctl move\" can bring it back.",
                            vm,
                            peer);
        else if (outcome == OUTCOME_STOPPED)
                print_error("The move of %s to %s has ended, but the VM has stopped. %s",
                            vm,
                            peer,
                            strempty(move->detail));
        else
                print_line("Cancelled the move of %s to %s. It stays on %s.", vm, peer, client_place(bus));
}

static int run(Invocation *invocation, Error *error) {
        const char *vm = invocation->arguments[0];
        _cleanup_record_ ShownMove *move = NULL;
        _cleanup_move_reporter_ MoveReporter reporter = { 0 };
        MoveObserver observer = { move_reporter_observe, &reporter };

        int r = client_cancel_move(
                invocation->bus, vm, !arg_no_wait, invocation->json ? NULL : &observer, &move, error);
        if (r < 0)
                return explain_vm_error(invocation->bus, r, vm, NULL, error);

        int outcome = value_of(&outcome_names, strempty(move->outcome));
        if (invocation->json)
                print_json(record_to_json(move));
        else
                print_result(invocation->bus, move, outcome);
        return outcome == OUTCOME_MOVED || outcome == OUTCOME_STOPPED || move->unsettled ? EXIT_FAILURE
                                                                                         : EXIT_SUCCESS;
}

static const char description[] =
        "End the move of a VM on any host, even during its transfer, and wait until the VM is\n"
        "back as it was. The exit status is 1 if it was too late. larsd then leaves the VM alone\n"
        "for ten minutes, unless you move it or drain the host again.";

static const VerbOption options[] = {
        FLAG_OPTION("no-wait", &arg_no_wait, "Return without waiting for the outcome"),
        { 0 },
};

const Verb verb_cancel = {
        .name = "cancel",
        .summary = "End a VM's move, if that is still safe",
        .description = description,
        .arguments = "VM",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = options,
        .needs = NEEDS_TARGET,
        .flags = VERB_HOST_OPTION,
        .find_host = reconnect_for_moving_vm,
        .run = run,
};
