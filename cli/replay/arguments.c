/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "cli/replay/arguments.h"

#include <errno.h>
#include <getopt.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text-file.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"
#include "policy/neural/model-file.h"
#include "sim/trace/example.h"
#include "sim/trace/reader.h"

#define HOSTS_MAX 10000
#define EXAMPLE_DURATION_USEC (7 * USEC_PER_DAY)
#define JOBS_MAX 256
#define TIME_MAX_USEC (7 * USEC_PER_DAY)

enum {
        OPTION_EXAMPLE = 0x100,
        OPTION_CPU,
        OPTION_VCPUS,
        OPTION_MEMORY,
        OPTION_HOSTS,
        OPTION_PLACEMENT,
        OPTION_IGNORE_CLOSED,
        OPTION_MIGRATION_COST,
        OPTION_THRESHOLD,
        OPTION_SET,
        OPTION_SEED,
        OPTION_JSON,

        /* From here on only for simulate. */
        OPTION_POLICY,
        OPTION_MODEL,
        OPTION_DROP_MESSAGES,
        OPTION_EVENTS,
        OPTION_REPORT,

        /* From here on only for train. */
        OPTION_OUTPUT,
        OPTION_TIME,
        OPTION_JOBS,
        OPTION_BASELINE,
        OPTION_MUST_WIN,
};

static const struct option all_flags[] = {
        { "example", no_argument, NULL, OPTION_EXAMPLE },
        { "cpu", required_argument, NULL, OPTION_CPU },
        { "vcpus", required_argument, NULL, OPTION_VCPUS },
        { "memory", required_argument, NULL, OPTION_MEMORY },
        { "hosts", required_argument, NULL, OPTION_HOSTS },
        { "placement", required_argument, NULL, OPTION_PLACEMENT },
        { "ignore-closed", no_argument, NULL, OPTION_IGNORE_CLOSED },
        { "migration-cost", required_argument, NULL, OPTION_MIGRATION_COST },
        { "threshold", required_argument, NULL, OPTION_THRESHOLD },
        { "set", required_argument, NULL, OPTION_SET },
        { "seed", required_argument, NULL, OPTION_SEED },
        { "json", no_argument, NULL, OPTION_JSON },
        { "policy", required_argument, NULL, OPTION_POLICY },
        { "model", required_argument, NULL, OPTION_MODEL },
        { "drop-messages", no_argument, NULL, OPTION_DROP_MESSAGES },
        { "events", required_argument, NULL, OPTION_EVENTS },
        { "report", required_argument, NULL, OPTION_REPORT },
        { "output", required_argument, NULL, OPTION_OUTPUT },
        { "time", required_argument, NULL, OPTION_TIME },
        { "jobs", required_argument, NULL, OPTION_JOBS },
        { "baseline", required_argument, NULL, OPTION_BASELINE },
        { "must-win", no_argument, NULL, OPTION_MUST_WIN },
        { "help", no_argument, NULL, 'h' },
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

static int as_training_time(const char *text, usec_t *ret_usec, Error *error) {
        int r = parse_duration(text, ret_usec, error);
        if (r >= 0 && (*ret_usec < USEC_PER_SEC || *ret_usec > TIME_MAX_USEC))
                return error_set(error, -EINVAL, "%s is not allowed; write a time from 1s to 7d.", text);
        return r;
}

static int take_value(ReplayArguments *arguments, int option, const char *value, Error *error) {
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
                return choose(&policy_names,
                              "none, lars, blind, oracle or learned",
                              value,
                              &replay->fleet.policy,
                              error);
        case OPTION_SEED:
                return parse_unsigned(value, 0, UINT64_MAX, &replay->fleet.seed, error);
        case OPTION_TIME:
                return as_training_time(value, &arguments->time_usec, error);
        case OPTION_JOBS:
                return parse_unsigned(value, 1, JOBS_MAX, &arguments->jobs, error);
        case OPTION_BASELINE:
                return choose(&baseline_names, "input or plain", value, &arguments->baseline, error);
        case OPTION_MODEL:
                arguments->model_path = value;
                return 0;
        case OPTION_OUTPUT:
                arguments->output_path = value;
                return 0;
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
                arguments->must_win |= option == OPTION_MUST_WIN;
                arguments->json |= option == OPTION_JSON;
                arguments->help |= option == 'h';
                replay->fleet.ignore_closed |= option == OPTION_IGNORE_CLOSED;
                replay->fleet.drop_messages |= option == OPTION_DROP_MESSAGES;
                return 0;
        }
}

bool is_same_file(const char *a, const char *b) {
        struct stat first, second;

        return a && b && stat(a, &first) == 0 && stat(streq(b, "-") ? "/dev/stdin" : b, &second) == 0 &&
               S_ISREG(first.st_mode) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static int check_output(const ReplayArguments *arguments, const char *flag, const char *path, Error *error) {
        if (streq(path, "-"))
                return error_set(error, -EINVAL, "%s needs a file, since the score is printed.", flag);

        bool overwrites =
                is_same_file(path, arguments->readings_path) || is_same_file(path, arguments->model_path);
        for (size_t i = 0; i < arguments->n_paths; i++)
                overwrites |= is_same_file(path, arguments->paths[i]);
        if (overwrites)
                return error_set(
                        error, -EINVAL, "%s %s would overwrite an input; name another file.", flag, path);
        return 0;
}

static int check_policy(const ReplayArguments *arguments, Error *error) {
        SimPolicy policy = arguments->replay.fleet.policy;
        bool needs_model = policy == POLICY_LEARNED || arguments->settings->policy != DECISION_POLICY_RULE;

        if (arguments->verb == REPLAY_TRAIN && needs_model)
                return error_set(error, -EINVAL, "Policy= can't be set for a training; leave it out.");
        if (arguments->verb == REPLAY_TRAIN && isempty(arguments->output_path))
                return error_set(error, -EINVAL, "Name the model's file with --output.");
        if (needs_model && !arguments->model_path)
                return error_set(
                        error, -EINVAL, "That policy needs --model FILE, which larsctl train makes.");
        if (!needs_model && arguments->model_path)
                return error_set(error, -EINVAL, "--model would not be used; add --policy learned.");
        return 0;
}

static int check_files(ReplayArguments *arguments, Error *error) {
        static const char *const standard_input[] = { "-" };

        if (arguments->example && (arguments->n_paths > 0 || arguments->readings_path))
                return error_set(
                        error, -EINVAL, "--example makes up its own VMs; leave it or the files out.");
        if (!arguments->example && arguments->n_paths == 0) {
                if (isatty(STDIN_FILENO))
                        return error_set(error, -EINVAL, "Name a trace, or try --example.");
                arguments->paths = standard_input;
                arguments->n_paths = 1;
        }

        int r = check_output(arguments, "--events", arguments->events_path, error);
        if (r >= 0)
                r = check_output(arguments, "--report", arguments->report_path, error);
        if (r >= 0)
                r = check_output(arguments, "--output", arguments->output_path, error);
        return r < 0 ? r : check_policy(arguments, error);
}

static int parse_arguments(int argc, char **argv, ReplayArguments *arguments, Error *error) {
        struct option flags[ELEMENTSOF(all_flags) + 1] = { 0 }, *next = flags;
        int option, index = 0;

        for (const struct option *flag = all_flags; flag < all_flags + ELEMENTSOF(all_flags); flag++)
                if (flag->val < OPTION_POLICY ||
                    (flag->val >= OPTION_OUTPUT) == (arguments->verb == REPLAY_TRAIN))
                        *next++ = *flag;

        while ((option = getopt_long(argc, argv, ":h", flags, &index)) >= 0) {
                if (option == '?' || option == ':')
                        return error_set(error,
                                         -EINVAL,
                                         "%s %s; see larsctl %s --help.",
                                         option == '?' && optopt > 0 && optopt < OPTION_EXAMPLE
                                                 ? (char[]){ '-', (char) optopt, 0 }
                                                 : argv[optind - 1],
                                         option == '?' ? "is not an option" : "needs a value",
                                         argv[0]);

                int r = take_value(arguments, option, optarg, error);
                if (r < 0)
                        return error_set(error, r, "--%s %s", flags[index].name, error->message);
        }
        arguments->paths = (const char *const *) argv + optind;
        arguments->n_paths = (size_t) (argc - optind);
        return arguments->help ? 0 : check_files(arguments, error);
}

static int make_example(const ReplayArguments *arguments, Trace **ret, Error *error) {
        _cleanup_(trace_freep) Trace *trace =
                example_trace_generate(arguments->replay.fleet.seed, EXAMPLE_DURATION_USEC);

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

static int
load(const ReplayArguments *arguments, const char *const *paths, size_t n_paths, Trace **ret, Error *error) {
        int r = arguments->example ? make_example(arguments, ret, error)
                                   : trace_read(paths,
                                                n_paths,
                                                arguments->readings_path,
                                                arguments->settings->room,
                                                ret,
                                                error);
        if (r < 0)
                return r;
        g_array_append_vals((*ret)->rooms, arguments->rooms->data, arguments->rooms->len);
        return 0;
}

int replay_arguments_load(const ReplayArguments *arguments, Trace **ret, Error *error) {
        return load(arguments, arguments->paths, arguments->n_paths, ret, error);
}

int replay_arguments_load_all(const ReplayArguments *arguments, GPtrArray **ret, Error *error) {
        g_autoptr(GPtrArray) traces = g_ptr_array_new_with_free_func((GDestroyNotify) trace_free);
        bool apart = arguments->n_paths > 1 && !arguments->readings_path, dated = true;
        Trace *trace;

        /* Standard input can be read only once. */
        for (size_t i = 0; i < arguments->n_paths; i++)
                apart &= !streq(arguments->paths[i], "-");
        for (size_t i = 0; apart && i < arguments->n_paths; i++) {
                int r = load(arguments, arguments->paths + i, 1, &trace, error);
                if (r < 0)
                        return r;
                dated &= trace->dated;
                g_ptr_array_add(traces, trace);
        }

        if (dated) {
                int r = replay_arguments_load(arguments, &trace, error);
                if (r < 0)
                        return r;
                g_ptr_array_set_size(traces, 0);
                g_ptr_array_add(traces, trace);
        }
        *ret = TAKE_PTR(traces);
        return 0;
}

int model_load(const char *path, Network **ret, Error *error) {
        g_autoptr(GString) text = NULL;

        int r = text_file_read(path, &text, error);
        return r < 0 ? r : model_file_parse(path, text->str, ret, NULL, error);
}

int replay_verb(int argc,
                char **argv,
                ReplayVerb verb,
                const char *help,
                int (*run)(const ReplayArguments *arguments, Error *error)) {
        _cleanup_record_ Settings *settings = settings_new();
        g_autoptr(GArray) rooms = g_array_new(false, false, sizeof(Resources));
        ReplayArguments arguments = {
                .verb = verb,
                .settings = settings,
                .rooms = rooms,
                .replay = { .fleet = { .settings = settings, .policy = POLICY_LARS, .seed = 1 },
                            .scheduler = SCHEDULER_SPREAD },
                .time_usec = 20 * USEC_PER_MINUTE,
                .jobs = MIN(g_get_num_processors(), JOBS_MAX),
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
        if ((arguments.model_path && model_load(arguments.model_path, &settings->network, &error) < 0) ||
            run(&arguments, &error) < 0)
                return print_error("%s", error.message);
        return EXIT_SUCCESS;
}
