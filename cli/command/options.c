/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "cli/command/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/date.h"
#include "cli/client/fleet.h"
#include "cli/print/terminal.h"
#include "cli/print/text.h"
#include "cli/util/suggest.h"
#include "cli/verbs/verbs.h"

/* A screenful. */
#define DEFAULT_LIMIT 50

static const struct {
        struct option option;
        OptionSet set;
        const char *help;
} rows[] = {
        { { "host", required_argument, NULL, 'H' }, OPTIONS_HOST, "-H --host HOST    Ask that host alone" },
        { { "all", no_argument, NULL, 'a' },
          OPTIONS_ALL,
          "-a --all          Include every host of the fleet" },
        { { "since", required_argument, NULL, 's' },
          OPTIONS_SPAN,
          "   --since TIME   Leave out what came before" },
        { { "until", required_argument, NULL, 'u' },
          OPTIONS_SPAN,
          "   --until TIME   Leave out what came after" },
        { { "dry-run", no_argument, NULL, 'd' },
          OPTIONS_MOVE,
          "   --dry-run      Run the checks on both hosts, and move nothing" },
        { { "no-wait", no_argument, NULL, 'w' },
          OPTIONS_MOVE,
          "   --no-wait      Return once the move has begun" },
        { { "limit", required_argument, NULL, 'l' },
          OPTIONS_LIMIT,
          "   --limit N      Show the latest N, or all for 0 (default: " G_STRINGIFY(DEFAULT_LIMIT) ")" },
        { { "by", required_argument, NULL, 'B' },
          OPTIONS_DRAIN,
          "   --by TIME      Be done by then, or within that long: 06:00, 4h" },
        { { "dormant", no_argument, NULL, 'D' },
          OPTIONS_DRAIN,
          "   --dormant      Move shut-off and saved VMs too" },
        { { "dry-run", no_argument, NULL, 'd' },
          OPTIONS_DRAIN,
          "   --dry-run      Show the plan, and change nothing" },
        { { "no-wait", no_argument, NULL, 'w' },
          OPTIONS_DRAIN,
          "   --no-wait      Return once the drain has begun" },
        { { "cancel", no_argument, NULL, 'C' },
          OPTIONS_DRAIN,
          "   --cancel       Cancel the drain that is under way" },
        { { "recall", no_argument, NULL, 'R' },
          OPTIONS_UNDRAIN,
          "   --recall       Bring back the VMs that the drain moved" },
        { { "no-wait", no_argument, NULL, 'w' }, OPTIONS_UNDRAIN, "   --no-wait      Don't wait for them" },
        { { "lease", required_argument, NULL, 'F' },
          OPTIONS_HOLD,
          "   --lease SPAN   How long the hold outlasts a killed larsctl (default: 30s)" },
        { { "for", required_argument, NULL, 'F' },
          OPTIONS_COST,
          "   --for SPAN     Have the cost expire after that long" },
        { { "for", required_argument, NULL, 'F' },
          OPTIONS_ROOM,
          "   --for SPAN     Hold the room for that long (default: 10min)" },
        { { "priority", required_argument, NULL, 'P' },
          OPTIONS_ROOM,
          "   --priority N   Suspend preemptible VMs of a lower rank, if need be" },
        { { "dry-run", no_argument, NULL, 'd' },
          OPTIONS_ROOM,
          "   --dry-run      Find the host and the price, and change nothing" },
        { { "no-wait", no_argument, NULL, 'w' },
          OPTIONS_ROOM,
          "   --no-wait      Return once the search has begun" },
        { { "release", no_argument, NULL, 'E' },
          OPTIONS_ROOM,
          "   --release      Give up the room of the job that is named" },
        { { "name", required_argument, NULL, 'N' },
          OPTIONS_PLACE,
          "   --name NAME    The VM's name, from which its rules and its group follow" },
        { { "group", required_argument, NULL, 'G' },
          OPTIONS_PLACE,
          "   --group GROUP  The VMs from whose lives its own is predicted" },
        { { "for", required_argument, NULL, 'F' },
          OPTIONS_PLACE,
          "   --for SPAN     Hold the room for that long (default: 2min)" },
        { { "dry-run", no_argument, NULL, 'd' },
          OPTIONS_PLACE,
          "   --dry-run      Name the host, and hold nothing" },
        { { "no-pager", no_argument, NULL, 'p' }, 0, "   --no-pager     Never use a pager" },
        { { "json", no_argument, NULL, 'j' }, 0, "   --json         Print JSON" },
        { { "help", no_argument, NULL, 'h' }, 0, "-h --help         Show this help" },
};

/* The options of the commands that operate on VMs and hosts. */
static int take_term(int code, Options *options, Error *error) {
        options->dormant |= code == 'D';
        options->cancel |= code == 'C';
        options->recall |= code == 'R';
        options->release |= code == 'E';
        if (code == 'B')
                return parse_deadline(optarg, g_get_real_time(), &options->notice_usec, error);
        if (code == 'P')
                return parse_unsigned(optarg, 0, UINT32_MAX, &options->priority, error);
        if (code != 'F')
                return 0;

        int r = parse_duration(optarg, &options->for_usec, error);
        return r >= 0 && options->for_usec < USEC_PER_SEC
                       ? error_set(error, -EINVAL, "%s is less than a second.", optarg)
                       : r;
}

static bool applies(size_t row, const Usage *usage) {
        return (rows[row].set & usage->options) == rows[row].set;
}

static void help(const char *verb, const Usage *usage) {
        printf("Usage: larsctl %s [OPTIONS]%s%s\n\n%s\n\nOptions:\n",
               verb,
               isempty(usage->arguments) ? "" : " ",
               strempty(usage->arguments),
               usage->description);
        for (size_t i = 0; i < ELEMENTSOF(rows); i++)
                if (applies(i, usage))
                        printf("  %s\n", rows[i].help);
}

static void refuse_option(const char *given, const char *verb, const Usage *usage) {
        _cleanup_free_ char *word = g_strndup(given, strcspn(given, "="));
        _cleanup_free_ char *otherwise = xasprintf("See \"larsctl %s --help\".", verb);
        Suggestion suggestion = { word };

        for (size_t i = 0; i < ELEMENTSOF(rows); i++) {
                _cleanup_free_ char *name = xasprintf("--%s", rows[i].option.name);

                if (applies(i, usage))
                        suggestion_consider(&suggestion, name);
        }
        print_error("%s is not an option of %s. %s", given, verb, suggestion_or(&suggestion, otherwise));
}

static bool take_option(int code, char **argv, const Usage *usage, Options *options) {
        bool is_short = optopt > 0 && !g_str_has_prefix(argv[optind - 1], "--");
        Error error;

        switch (code) {
        case 'd':
                return options->dry_run = true;
        case 'w':
                return options->no_wait = true;
        case 'N':
                options->name = optarg;
                return true;
        case 'G':
                options->group = optarg;
                return true;
        case 'j':
                return options->json = true;
        case 'p':
                return options->no_pager = true;
        case 'H':
        case 'a':
                options->host = code == 'a' ? ALL_HOSTS : optarg;
                if (code == 'a' || !streq(optarg, ALL_HOSTS))
                        return true;
                print_error("--host takes the name of one host.");
                return false;
        case 's':
        case 'u':
                if (parse_timestamp(optarg,
                                    g_get_real_time(),
                                    code == 's' ? &options->since_usec : &options->until_usec,
                                    &error) >= 0)
                        return true;
                print_error("%s", error.message);
                return false;
        case 'l':
                if (parse_unsigned(optarg, 0, UINT32_MAX, &options->limit, &error) >= 0)
                        return true;
                print_error("--limit %s", error.message);
                return false;
        case 'B':
        case 'C':
        case 'D':
        case 'E':
        case 'F':
        case 'P':
        case 'R':
                return take_term(code, options, &error) >= 0 || !print_error("%s", error.message);
        case 'h':
                help(argv[0], usage);
                options->exit_status = EXIT_SUCCESS;
                return false;
        case ':':
                print_error("%s needs a value; see \"larsctl %s --help\".", argv[optind - 1], argv[0]);
                return false;
        default:
                refuse_option(
                        is_short ? (char[]){ '-', (char) optopt, 0 } : argv[optind - 1], argv[0], usage);
                return false;
        }
}

static bool check_arguments(int argc, char **argv, const Usage *usage, const Options *options) {
        /* The bus would drop a caller that sent anything else. */
        for (int i = 1; i < argc; i++)
                if (!g_utf8_validate(argv[i], -1, NULL))
                        return !print_error("\"%s\" is not valid UTF-8.", argv[i]);

        if (options->since_usec > options->until_usec)
                return !print_error("--since is later than --until.");
        if (argc - optind < usage->minimum || argc - optind > usage->maximum)
                return !print_error("%s takes %s; see \"larsctl %s --help\".",
                                    argv[0],
                                    usage->arguments ? usage->arguments : "no argument",
                                    argv[0]);
        return true;
}

bool options_parse(int argc, char **argv, const Usage *usage, Options *ret) {
        struct option table[ELEMENTSOF(rows) + 1] = { 0 };
        size_t count = 0;
        int code;

        for (size_t i = 0; i < ELEMENTSOF(rows); i++)
                if (applies(i, usage))
                        table[count++] = rows[i].option;

        _cleanup_free_ char *letters = xasprintf(":h%s%s",
                                                 usage->options & OPTIONS_HOST ? "H:" : "",
                                                 usage->options & OPTIONS_ALL ? "a" : "");
        *ret = (Options){ .until_usec = USEC_INFINITY, .limit = DEFAULT_LIMIT, .exit_status = EXIT_USAGE };
        while ((code = getopt_long(argc, argv, letters, table, NULL)) >= 0)
                if (!take_option(code, argv, usage, ret))
                        return false;
        if (!check_arguments(argc, argv, usage, ret))
                return false;

        ret->arguments = argv + optind;
        if (usage->options & OPTIONS_PAGER && !ret->no_pager && !ret->json)
                pager_open();
        return true;
}
