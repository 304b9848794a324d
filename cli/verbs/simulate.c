/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl simulate: replays a trace on a simulated fleet, and prints the score. It needs no daemon. */

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "cli/print/progress.h"
#include "cli/print/text.h"
#include "cli/replay/arguments.h"
#include "cli/replay/load.h"
#include "cli/replay/score.h"
#include "cli/report/energy.h"
#include "cli/report/page.h"
#include "cli/util/file.h"
#include "cli/verbs/verbs.h"

static SimPolicy arg_policy = POLICY_LARS;
static const char *arg_model_path, *arg_events_path, *arg_report_path;
static bool arg_drop_messages;
static uint64_t arg_seed = 1;

static char *describe(const ReplayArguments *arguments) {
        const ReplayOptions *options = &arguments->replay;
        g_autofree char *file = arguments->example ? NULL : g_path_get_basename(arguments->paths[0]);

        return xasprintf("%s%s, on hosts of %" PRIu64
                         " vCPUs and %s%s. Placement is %s%s, the policy %s, and "
                         "MigrationCost=%s.",
                         !file              ? "A made-up week"
                         : streq(file, "-") ? "A trace"
                                            : file,
                         arguments->n_paths > 1 ? " and others" : "",
                         arguments->settings->room.vcpus,
                         FORMAT_SIZE(arguments->settings->room.memory_bytes),
                         arguments->rooms->len > 0 ? " and of other sizes" : "",
                         name_of(&scheduler_names, (int) options->scheduler),
                         options->fleet.ignore_closed ? " with closings ignored" : "",
                         name_of(&policy_names, (int) options->fleet.policy),
                         FORMAT_DURATION(arguments->settings->migration_cost_usec));
}

static bool compares_costs(const ReplayArguments *arguments) {
        return arg_report_path && arguments->replay.fleet.policy != POLICY_NONE;
}

/* Writes the page on the replay that gave `chosen`. Comparing costs takes one more for each other cost, and
 * one with no moves. */
static void write_report(FILE *file,
                         const ReplayArguments *arguments,
                         const Trace *trace,
                         ReportPage page,
                         Alternative chosen,
                         ProgressBar *bar) {
        _cleanup_free_ char *source = describe(arguments);
        ReplayOptions options = arguments->replay;
        Ladder ladder = ladder_new(&options, chosen);
        Alternative no_moves;

        page.source = source;
        if (compares_costs(arguments)) {
                ladder_complete(&ladder, trace, options, page.history, bar);
                options.fleet.policy = POLICY_NONE;
                no_moves = alternative_replay(trace, options, page.history, bar, NULL);
                page.no_moves = &no_moves;
                page.ladders = &ladder;
                page.n_ladders = 1;
        }
        page_write(file, &page);
}

static void print_score(const Trace *trace, const ReportPage *page, bool json) {
        SavingTotals savings = fleet_history_savings(page->history);

        if (!json) {
                print_replay(trace, page->replay, savings);
                if (page->totals.rates.mean_watts > 0) {
                        EnergySentences says = describe_energy(&page->totals);

                        print_line("     Energy: %s", says.off);
                        print_line("             %s", says.empty);
                }
                return;
        }

        json_object *object = replay_to_json(trace, page->replay, savings);
        if (page->totals.rates.mean_watts > 0)
                json_add_energy_totals(object, &page->totals);
        (void) print_json(object);
}

static int simulate(const ReplayArguments *arguments, bool json, Error *error) {
        _cleanup_(fleet_history_freep) FleetHistory *history = fleet_history_new();
        _cleanup_(trace_freep) Trace *trace = NULL;
        _cleanup_(fclosep) FILE *events = NULL, *report = NULL;
        ProgressBar bar = progress_bar_new(compares_costs(arguments) ? 1 + LADDER_STEPS : 1);
        ReplayOptions options = arguments->replay;
        ReplayResult result;

        int r = load_merged_trace(arguments, &trace, error);
        if (r >= 0 && arg_events_path)
                r = output_open(arg_events_path, &events, error);
        if (r >= 0 && is_same_file(arg_events_path, arg_report_path))
                r = error_set(error, -EINVAL, "--events and --report name the same file; name two.");
        if (r >= 0 && arg_report_path)
                r = output_open(arg_report_path, &report, error);
        if (r < 0)
                return r;

        options.fleet.events = events;
        options.fleet.history = history;
        Alternative chosen = alternative_replay(trace, options, history, &bar, &result);
        ReportPage page = { .history = history,
                            .totals = fleet_history_totals(history),
                            .simulated = true,
                            .replay = &result };
        if (report)
                write_report(report, arguments, trace, page, chosen, &bar);

        r = output_close(arg_events_path, TAKE_PTR(events), error);
        if (r >= 0)
                r = output_close(arg_report_path, TAKE_PTR(report), error);
        if (r < 0)
                return r;

        print_score(trace, &page, json);
        return 0;
}

static int check_model(const Settings *settings) {
        bool needs_model = arg_policy == POLICY_LEARNED || settings->policy != DECISION_POLICY_RULE;

        if (needs_model && !arg_model_path)
                return print_usage_error("That policy needs --model FILE, which larsctl train makes.");
        if (!needs_model && arg_model_path)
                return print_usage_error("--model would not be used; add --policy learned.");
        return 0;
}

static int prepare(Invocation *invocation, _unused_ Error *error) {
        ReplayArguments *arguments = replay_arguments();

        arguments->model_path = arg_model_path;
        arguments->replay.fleet.policy = arg_policy;
        arguments->replay.fleet.drop_messages = arg_drop_messages;
        arguments->replay.fleet.seed = arg_seed;

        int r = replay_arguments_set_traces(arguments, invocation->arguments);
        if (r == 0)
                r = replay_arguments_check_output(arguments, "--events", arg_events_path);
        if (r == 0)
                r = replay_arguments_check_output(arguments, "--report", arg_report_path);
        return r != 0 ? r : check_model(arguments->settings);
}

static int run(Invocation *invocation, Error *error) {
        const ReplayArguments *arguments = replay_arguments();

        int r = arg_model_path ? load_model(arg_model_path, &arguments->settings->network, error) : 0;
        return r < 0 ? r : simulate(arguments, invocation->json, error);
}

static const char description[] =
        "Replay a history of VMs on a simulated fleet of agents, and score it.\n"
        "A TRACE is CSV with the columns vm,start,end,vcpus,memory_mib,group, or Azure's\n"
        "vmtable, plain or gzip. \"-\" is standard input. Several files merge.\n"
        "A further column, declared_end, may give the time at which a VM was declared to end.";

static const VerbOption options[] = {
        CHOICE_OPTION("policy",
                      "POLICY",
                      &arg_policy,
                      &policy_names,
                      "none, lars, blind, oracle or learned",
                      "none, lars, blind, oracle or learned (lars)"),
        STRING_OPTION("model", "FILE", &arg_model_path, "From larsctl train, for the learned policy"),
        FLAG_OPTION("drop-messages", &arg_drop_messages, "Lose every message between agents"),
        NUMBER_OPTION("seed", &arg_seed, 0, UINT64_MAX, "The same seed gives the same result (1)"),
        STRING_OPTION(
                "events", "FILE", &arg_events_path, "Write every placement, move, closing and exit as CSV"),
        STRING_OPTION(
                "report", "FILE", &arg_report_path, "Write an HTML page, which also compares other costs"),
        { 0 },
};

const Verb verb_simulate = {
        .name = "simulate",
        .summary = "Replay a trace on a simulated fleet",
        .description = description,
        .arguments = "TRACE...",
        .max_arguments = ANY_NUMBER,
        .options = options,
        .other_arguments = "--example",
        .shared_options = replay_options,
        .needs = NEEDS_NO_AGENT,
        .prepare = prepare,
        .run = run,
};
