/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl simulate: replays a trace. It needs no daemon. */

#include <errno.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "cli/replay/arguments.h"
#include "cli/replay/score.h"
#include "cli/report/page.h"
#include "cli/verbs/verbs.h"

/* A report compares the chosen cost with these multiples of it. */
static const double cost_factors[] = { 0.2, 0.5, 1, 2, 4, 16 };

static const char help[] =
        "Usage: larsctl simulate [OPTIONS] TRACE...\n"
        "       larsctl simulate [OPTIONS] --example\n"
        "\n"
        "Replay a history of VMs on a simulated fleet of agents, and score it.\n"
        "A TRACE is CSV with the columns vm,start,end,vcpus,memory_mib,group, or Azure's\n"
        "vmtable, plain or gzip. \"-\" is standard input. Several files merge.\n"
        "\n"
        "  --example              Make up a week of a small fleet's VMs\n"
        "  --cpu FILE             CPU readings, with the columns vm,time,cpu_percent\n"
        "  --vcpus N              Each host's room, with no overcommit (64)\n"
        "  --memory SIZE          Likewise (256G)\n"
        "  --hosts N:VCPUS:SIZE   Start with N hosts of another size; may be repeated\n"
        "  --placement RULE       Where new VMs go: spread, pack or lifetime (spread)\n"
        "  --ignore-closed        New VMs go to closed hosts too\n"
        "  --policy POLICY        none, lars, blind, oracle or learned (lars)\n"
        "  --model FILE           From larsctl train, for the learned policy\n"
        "  --migration-cost TIME  The host time that a move must save (15min)\n"
        "  --threshold SHARE      Move only if staying is less likely than this to be best\n"
        "  --set KEY=VALUE        Any other key of larsd.conf's [Policy], [Migration] or [Power]\n"
        "  --drop-messages        Lose every message between agents\n"
        "  --seed N               The same seed gives the same result (1)\n"
        "  --events FILE          Write every placement, move, closing and exit as CSV\n"
        "  --report FILE          Write an HTML page, which also compares other costs\n"
        "  --json                 Print the score as JSON\n";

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
        return arguments->report_path && arguments->replay.fleet.policy != POLICY_NONE;
}

/* Takes as many more runs as there are cost factors. */
static void write_report(FILE *file,
                         const ReplayArguments *arguments,
                         const Trace *trace,
                         ReportPage page,
                         ProgressBar *bar) {
        _cleanup_record_ Settings *settings = record_copy(arguments->settings);
        _cleanup_free_ char *source = describe(arguments);
        Alternative alternatives[ELEMENTSOF(cost_factors)];
        ReplayOptions options = arguments->replay;
        Score no_moves;

        page.source = source;
        page.cost_usec = settings->migration_cost_usec;
        if (compares_costs(arguments)) {
                options.fleet.settings = settings;
                for (size_t i = 0; i < ELEMENTSOF(cost_factors); i++) {
                        bool chosen = cost_factors[i] == 1;

                        settings->migration_cost_usec =
                                chosen ? page.cost_usec
                                       : usec_from_seconds(cost_factors[i] *
                                                           usec_to_seconds(page.cost_usec));
                        alternatives[i] = (Alternative){
                                .cost_usec = settings->migration_cost_usec,
                                .score = chosen ? page.replay->score
                                                : replay_with_bar(trace, options, bar).score,
                        };
                }

                options = arguments->replay;
                options.fleet.policy = POLICY_NONE;
                no_moves = replay_with_bar(trace, options, bar).score;
                page.no_moves = &no_moves;
                page.alternatives = alternatives;
                page.n_alternatives = ELEMENTSOF(alternatives);
        }
        page_write(file, &page);
}

static int simulate(const ReplayArguments *arguments, Error *error) {
        _cleanup_(fleet_history_freep) FleetHistory *history =
                arguments->report_path ? fleet_history_new() : NULL;
        _cleanup_(trace_freep) Trace *trace = NULL;
        _cleanup_(fclosep) FILE *events = NULL, *report = NULL;
        ProgressBar bar = progress_bar_new(compares_costs(arguments) ? 1 + ELEMENTSOF(cost_factors) : 1);
        ReplayOptions options = arguments->replay;

        int r = replay_arguments_load(arguments, &trace, error);
        if (r >= 0 && arguments->events_path)
                r = output_open(arguments->events_path, &events, error);
        if (r >= 0 && is_same_file(arguments->events_path, arguments->report_path))
                r = error_set(error, -EINVAL, "--events and --report name the same file; name two.");
        if (r >= 0 && arguments->report_path)
                r = output_open(arguments->report_path, &report, error);
        if (r < 0)
                return r;

        options.fleet.events = events;
        options.fleet.history = history;
        ReplayResult result = replay_with_bar(trace, options, &bar);
        if (report)
                write_report(report,
                             arguments,
                             trace,
                             (ReportPage){ .history = history, .simulated = true, .replay = &result },
                             &bar);

        r = output_close(arguments->events_path, TAKE_PTR(events), error);
        if (r >= 0)
                r = output_close(arguments->report_path, TAKE_PTR(report), error);
        if (r < 0)
                return r;

        if (arguments->json)
                print_replay_json(trace, &result);
        else
                print_replay(trace, &result);
        return 0;
}

int verb_simulate(int argc, char **argv) {
        return replay_verb(argc, argv, REPLAY_SIMULATE, help, simulate);
}
