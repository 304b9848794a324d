/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl simulate: replays a trace. It needs no daemon. */

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/output.h"
#include "cli/report/page.h"
#include "cli/score.h"
#include "cli/verbs.h"
#include "sim/trace-reader.h"
#include "sim/workload.h"

#define HOSTS_MAX 10000
#define EXAMPLE_DURATION_USEC (7 * USEC_PER_DAY)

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
        "  --policy POLICY        none, lars, blind or oracle (lars)\n"
        "  --migration-cost TIME  The host time that a move must save (15min)\n"
        "  --threshold SHARE      Move only if staying is less likely than this to be best\n"
        "  --set KEY=VALUE        Any other key of larsd.conf's [Policy], [Migration] or [Power]\n"
        "  --drop-messages        Lose every message between agents\n"
        "  --seed N               The same seed gives the same result (1)\n"
        "  --events FILE          Write every placement, move, closing and exit as CSV\n"
        "  --report FILE          Write an HTML page, which also compares other costs\n"
        "  --json                 Print the score as JSON\n";

typedef struct Arguments {
        Settings *settings;
        GArray *rooms; /* Resources, from --hosts */
        ReplayOptions replay;
        const char *const *paths;
        size_t n_paths;
        const char *readings_path;
        const char *events_path;
        const char *report_path;
        bool example;
        bool json;
        bool help;
} Arguments;

enum {
        OPTION_EXAMPLE = 0x100,
        OPTION_CPU,
        OPTION_VCPUS,
        OPTION_MEMORY,
        OPTION_HOSTS,
        OPTION_PLACEMENT,
        OPTION_IGNORE_CLOSED,
        OPTION_POLICY,
        OPTION_MIGRATION_COST,
        OPTION_THRESHOLD,
        OPTION_SET,
        OPTION_DROP_MESSAGES,
        OPTION_SEED,
        OPTION_EVENTS,
        OPTION_REPORT,
        OPTION_JSON,
};

static const struct option flags[] = {
        { "example", no_argument, NULL, OPTION_EXAMPLE },
        { "cpu", required_argument, NULL, OPTION_CPU },
        { "vcpus", required_argument, NULL, OPTION_VCPUS },
        { "memory", required_argument, NULL, OPTION_MEMORY },
        { "hosts", required_argument, NULL, OPTION_HOSTS },
        { "placement", required_argument, NULL, OPTION_PLACEMENT },
        { "ignore-closed", no_argument, NULL, OPTION_IGNORE_CLOSED },
        { "policy", required_argument, NULL, OPTION_POLICY },
        { "migration-cost", required_argument, NULL, OPTION_MIGRATION_COST },
        { "threshold", required_argument, NULL, OPTION_THRESHOLD },
        { "set", required_argument, NULL, OPTION_SET },
        { "drop-messages", no_argument, NULL, OPTION_DROP_MESSAGES },
        { "seed", required_argument, NULL, OPTION_SEED },
        { "events", required_argument, NULL, OPTION_EVENTS },
        { "report", required_argument, NULL, OPTION_REPORT },
        { "json", no_argument, NULL, OPTION_JSON },
        { "help", no_argument, NULL, 'h' },
        { 0 },
};

/* The flag takes the key's place in a message. */
static int
set_key(Settings *settings, const char *section, const char *key, const char *value, Error *error) {
        int r = settings_set(settings, section, key, value, error);
        if (r < 0)
                return error_set(error, r, "%s", error->message + strlen(key) + strlen("="));
        if (settings->room.vcpus == 0 || settings->room.memory_bytes == 0)
                return error_set(error, -EINVAL, "%s leaves no room for a VM; write more.", value);
        return 0;
}

static int set_any_key(Settings *settings, const char *assignment, Error *error) {
        g_auto(GStrv) parts = g_strsplit(assignment, "=", 2);

        if (g_strv_length(parts) != 2)
                return error_set(error, -EINVAL, "%s has no value; write KEY=VALUE.", assignment);

        int r = settings_set(settings, "Policy", parts[0], parts[1], error);
        if (r == -ENOENT)
                r = settings_set(settings, "Migration", parts[0], parts[1], error);
        if (r == -ENOENT)
                r = settings_set(settings, "Power", parts[0], parts[1], error);
        if (r == -ENOENT)
                return error_set(
                        error, r, "%s= is not a key of [Policy], [Migration] or [Power].", parts[0]);
        return r;
}

static int add_hosts(GArray *rooms, const char *text, Error *error) {
        _cleanup_record_ Settings *settings = settings_new();
        g_auto(GStrv) parts = g_strsplit(text, ":", 0);
        uint64_t count;

        if (g_strv_length(parts) != 3)
                return error_set(
                        error, -EINVAL, "%s is not a number, vCPUs and memory; write 4:128:512G.", text);

        settings->room = (Resources){ 1, 1 };
        int r = parse_unsigned(parts[0], 1, HOSTS_MAX, &count, error);
        if (r >= 0)
                r = set_key(settings, "Host", "VCPUs", parts[1], error);
        if (r >= 0)
                r = set_key(settings, "Host", "Memory", parts[2], error);
        if (r < 0)
                return r;
        if (rooms->len + count > HOSTS_MAX)
                return error_set(error, -EINVAL, "%s makes more than %d hosts in all.", text, HOSTS_MAX);

        for (; count > 0; count--)
                g_array_append_val(rooms, settings->room);
        return 0;
}

static int choose(const Names *names, const char *choices, const char *text, unsigned *ret, Error *error) {
        int value = value_of(names, text);
        if (value < 0)
                return error_set(error, value, "%s is not allowed; write %s.", text, choices);
        *ret = (unsigned) value;
        return 0;
}

static int take_value(Arguments *arguments, int option, const char *value, Error *error) {
        ReplayOptions *replay = &arguments->replay;

        switch (option) {
        case OPTION_VCPUS:
                return set_key(arguments->settings, "Host", "VCPUs", value, error);
        case OPTION_MEMORY:
                return set_key(arguments->settings, "Host", "Memory", value, error);
        case OPTION_HOSTS:
                return add_hosts(arguments->rooms, value, error);
        case OPTION_MIGRATION_COST:
                return set_key(arguments->settings, "Policy", "MigrationCost", value, error);
        case OPTION_THRESHOLD:
                return set_key(arguments->settings, "Policy", "Threshold", value, error);
        case OPTION_SET:
                return set_any_key(arguments->settings, value, error);
        case OPTION_PLACEMENT:
                return choose(
                        &scheduler_names, "spread, pack or lifetime", value, &replay->scheduler, error);
        case OPTION_POLICY:
                return choose(
                        &policy_names, "none, lars, blind or oracle", value, &replay->fleet.policy, error);
        case OPTION_SEED:
                return parse_unsigned(value, 0, UINT64_MAX, &replay->fleet.seed, error);
        case OPTION_CPU:
                arguments->readings_path = value;
                return 0;
        case OPTION_EVENTS:
                arguments->events_path = value;
                return 0;
        case OPTION_REPORT:
                arguments->report_path = value;
                return 0;
        default:
                arguments->example |= option == OPTION_EXAMPLE;
                arguments->json |= option == OPTION_JSON;
                arguments->help |= option == 'h';
                replay->fleet.ignore_closed |= option == OPTION_IGNORE_CLOSED;
                replay->fleet.drop_messages |= option == OPTION_DROP_MESSAGES;
                return 0;
        }
}

static bool is_same_file(const char *a, const char *b) {
        struct stat first, second;

        return a && b && stat(a, &first) == 0 && stat(streq(b, "-") ? "/dev/stdin" : b, &second) == 0 &&
               S_ISREG(first.st_mode) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static int check_output(const Arguments *arguments, const char *flag, const char *path, Error *error) {
        if (streq(path, "-"))
                return error_set(error, -EINVAL, "%s needs a file, since the score is printed.", flag);

        bool overwrites = is_same_file(path, arguments->readings_path);
        for (size_t i = 0; i < arguments->n_paths; i++)
                overwrites |= is_same_file(path, arguments->paths[i]);
        if (overwrites)
                return error_set(
                        error, -EINVAL, "%s %s would overwrite the trace; name another file.", flag, path);
        return 0;
}

static int check_files(Arguments *arguments, Error *error) {
        static const char *const standard_input[] = { "-" };

        if (arguments->example && (arguments->n_paths > 0 || arguments->readings_path))
                return error_set(
                        error, -EINVAL, "--example makes up its own VMs; leave it or the files out.");
        if (!arguments->example && arguments->n_paths == 0) {
                if (isatty(STDIN_FILENO))
                        return error_set(error, -EINVAL, "Name a trace, or try larsctl simulate --example.");
                arguments->paths = standard_input;
                arguments->n_paths = 1;
        }

        int r = check_output(arguments, "--events", arguments->events_path, error);
        return r < 0 ? r : check_output(arguments, "--report", arguments->report_path, error);
}

static int parse_arguments(int argc, char **argv, Arguments *arguments, Error *error) {
        int option, index = 0;

        while ((option = getopt_long(argc, argv, ":h", flags, &index)) >= 0) {
                if (option == '?' || option == ':')
                        return error_set(error,
                                         -EINVAL,
                                         "%s %s; see larsctl simulate --help.",
                                         option == '?' && optopt > 0 && optopt < OPTION_EXAMPLE
                                                 ? (char[]){ '-', (char) optopt, 0 }
                                                 : argv[optind - 1],
                                         option == '?' ? "is not an option" : "needs a value");

                int r = take_value(arguments, option, optarg, error);
                if (r < 0)
                        return error_set(error, r, "--%s %s", flags[index].name, error->message);
        }
        arguments->paths = (const char *const *) argv + optind;
        arguments->n_paths = (size_t) (argc - optind);
        return arguments->help ? 0 : check_files(arguments, error);
}

static int make_example(const Arguments *arguments, Trace **ret, Error *error) {
        _cleanup_(trace_freep) Trace *trace =
                workload_generate(arguments->replay.fleet.seed, EXAMPLE_DURATION_USEC);

        for (size_t i = 0; i < trace->vms->len; i++)
                if (!resources_fit(trace_vm(trace, i)->size, arguments->settings->room))
                        return error_set(
                                error,
                                -EINVAL,
                                "The example's %s is larger than a host; raise --vcpus or --memory.",
                                trace_vm(trace, i)->id);
        *ret = TAKE_PTR(trace);
        return 0;
}

static int load_trace(const Arguments *arguments, Trace **ret, Error *error) {
        if (arguments->example)
                return make_example(arguments, ret, error);
        return trace_read(arguments->paths,
                          arguments->n_paths,
                          arguments->readings_path,
                          arguments->settings->room,
                          ret,
                          error);
}

static char *describe(const Arguments *arguments) {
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

static bool compares_costs(const Arguments *arguments) {
        return arguments->report_path && arguments->replay.fleet.policy != POLICY_NONE;
}

/* Takes as many more runs as there are cost factors. */
static void
write_report(FILE *file, const Arguments *arguments, const Trace *trace, Page page, ProgressBar *bar) {
        _cleanup_record_ Settings *settings = record_copy(arguments->settings);
        _cleanup_free_ char *source = describe(arguments);
        Alternative alternatives[ELEMENTSOF(cost_factors)];
        ReplayOptions options = arguments->replay;
        Score idle;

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
                idle = replay_with_bar(trace, options, bar).score;
                page.idle = &idle;
                page.alternatives = alternatives;
                page.n_alternatives = ELEMENTSOF(alternatives);
        }
        page_write(file, &page);
}

static int simulate(const Arguments *arguments, Error *error) {
        _cleanup_(chronicle_freep) Chronicle *chronicle = arguments->report_path ? chronicle_new() : NULL;
        _cleanup_(trace_freep) Trace *trace = NULL;
        _cleanup_(fclosep) FILE *events = NULL, *report = NULL;
        ProgressBar bar = progress_bar_new(compares_costs(arguments) ? 1 + ELEMENTSOF(cost_factors) : 1);
        ReplayOptions options = arguments->replay;

        int r = load_trace(arguments, &trace, error);
        if (r >= 0 && arguments->events_path)
                r = output_open(arguments->events_path, &events, error);
        if (r >= 0 && is_same_file(arguments->events_path, arguments->report_path))
                r = error_set(error, -EINVAL, "--events and --report name the same file; name two.");
        if (r >= 0 && arguments->report_path)
                r = output_open(arguments->report_path, &report, error);
        if (r < 0)
                return r;

        g_array_append_vals(trace->rooms, arguments->rooms->data, arguments->rooms->len);
        options.fleet.events = events;
        options.fleet.chronicle = chronicle;
        ReplayResult result = replay_with_bar(trace, options, &bar);
        if (report)
                write_report(report,
                             arguments,
                             trace,
                             (Page){ .chronicle = chronicle, .simulated = true, .replay = &result },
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
        _cleanup_record_ Settings *settings = settings_new();
        g_autoptr(GArray) rooms = g_array_new(false, false, sizeof(Resources));
        Arguments arguments = {
                .settings = settings,
                .rooms = rooms,
                .replay = { .fleet = { .settings = settings, .policy = POLICY_LARS, .seed = 1 },
                            .scheduler = SCHEDULER_SPREAD },
        };
        Error error;

        settings->room = (Resources){ 64, 256 * GIB };
        if (parse_arguments(argc, argv, &arguments, &error) < 0) {
                print_error("%s", error.message);
                return EXIT_USAGE;
        }
        if (arguments.help) {
                fputs(help, stdout);
                return EXIT_SUCCESS;
        }
        if (simulate(&arguments, &error) < 0)
                return print_error("%s", error.message);
        return EXIT_SUCCESS;
}
