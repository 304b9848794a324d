/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl move: moves a VM to another host, or tests whether it could move. */

#include "cli/show/move.h"
#include "base/alloc.h"
#include "cli/client/client.h"
#include "cli/client/lookup.h"
#include "cli/client/move.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/show/move-progress.h"
#include "cli/verbs/verbs.h"

static bool arg_dry_run, arg_no_wait;

static void print_result(sd_bus *bus, const ShownMove *move, int outcome) {
        const char *vm = strempty(move->vm_name), *peer = strempty(move->peer),
                   *detail = strempty(move->detail);
        _cleanup_free_ char *estimate = describe_estimate(
                move->mechanism, move->predicted_duration_usec, move->predicted_downtime_usec);

        if (move->unsettled)
                print_unsettled(move, client_place(bus), client_is_remote(bus));
        else if (outcome == OUTCOME_PENDING)
                print_line("Move %s of %s to %s has begun; see \"larsctl moves%s\".",
                           move->id,
                           vm,
                           peer,
                           client_host_option(bus));
        else if (outcome == OUTCOME_MOVED && move->downtime_usec > 0)
                print_line("Moved %s to %s (%s) in %s, with %s of downtime.",
                           vm,
                           peer,
                           strempty(move->mechanism),
                           FORMAT_DURATION(move->duration_usec),
                           FORMAT_DURATION(move->downtime_usec));
        else if (outcome == OUTCOME_MOVED)
                print_line("Moved %s to %s (%s) in %s.",
                           vm,
                           peer,
                           strempty(move->mechanism),
                           FORMAT_DURATION(move->duration_usec));
        else if (outcome == OUTCOME_POSSIBLE)
                print_line("%s could move to %s (%s) in %s.", vm, peer, strempty(move->mechanism), estimate);
        else if (outcome == OUTCOME_REFUSED)
                print_error("%s can't move to %s. %s", vm, peer, detail);
        else if (outcome == OUTCOME_STOPPED)
                print_error("%s stopped on its way to %s. %s", vm, peer, detail);
        else
                print_error("%s was not moved to %s (%s). %s", vm, peer, strempty(move->outcome), detail);

        if ((outcome == OUTCOME_MOVED || outcome == OUTCOME_POSSIBLE) && !move->unsettled &&
            !isempty(detail))
                print_line("%s", detail);
}

static int run(Invocation *invocation, Error *error) {
        const char *vm = invocation->arguments[0], *host = invocation->arguments[1];
        _cleanup_record_ ShownMove *move = NULL;
        _cleanup_move_reporter_ MoveReporter reporter = { 0 };
        MoveObserver observer = { move_reporter_observe, &reporter };

        int r = client_move_vm(invocation->bus,
                               vm,
                               host,
                               arg_dry_run,
                               !arg_no_wait,
                               invocation->json ? NULL : &observer,
                               &move,
                               error);
        if (r < 0)
                return explain_vm_error(invocation->bus, r, vm, host, error);

        int outcome = value_of(&outcome_names, strempty(move->outcome));
        if (invocation->json)
                print_json(record_to_json(move));
        else
                print_result(invocation->bus, move, outcome);

        bool good = outcome == OUTCOME_MOVED || outcome == OUTCOME_POSSIBLE ||
                    (arg_no_wait && outcome == OUTCOME_PENDING);
        return good && !move->unsettled ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const char description[] =
        "Move a VM from wherever it runs to HOST, or to the best peer, and wait for the outcome. This\n"
        "works in either mode. The exit status is 0 only if the VM moved, or with --dry-run could\n"
        "move. Interrupting the command does not stop the move.";

static const VerbOption options[] = {
        FLAG_OPTION("dry-run", &arg_dry_run, "Run the checks on both hosts, and move nothing"),
        FLAG_OPTION("no-wait", &arg_no_wait, "Return once the move has begun"),
        { 0 },
};

const Verb verb_move = {
        .name = "move",
        .summary = "Move a VM, or test whether it could move",
        .description = description,
        .arguments = "VM [HOST]",
        .min_arguments = 1,
        .max_arguments = 2,
        .options = options,
        .needs = NEEDS_TARGET,
        .flags = VERB_HOST_OPTION,
        .find_host = reconnect_for_running_vm,
        .run = run,
};
