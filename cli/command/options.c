/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Runs getopt_long() over a table of options, and parses the common kinds of value. */

#include "cli/command/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/date.h"
#include "base/log.h"
#include "cli/print/text.h"
#include "cli/util/suggest.h"

/* getopt_long() returns this plus its index for an option that has no letter. */
#define FIRST_LONG_CODE 0x100
/* Help texts start no further left than this, so that most commands' look alike. */
#define HELP_NAME_WIDTH_MIN 13

int option_parse_flag(const VerbOption *option, _unused_ const char *value, _unused_ Error *error) {
        *(bool *) option->target = true;
        return 0;
}

int option_parse_string(const VerbOption *option, const char *value, _unused_ Error *error) {
        *(const char **) option->target = value;
        return 0;
}

int option_parse_number(const VerbOption *option, const char *value, Error *error) {
        return parse_unsigned(value, option->min, option->max, option->target, error);
}

void warn_if_ambiguous_duration(const char *value) {
        Error warning;

        if (duration_is_ambiguous(value, &warning))
                log_warning("%s", warning.message);
}

int option_parse_duration(const VerbOption *option, const char *value, Error *error) {
        usec_t *usec = option->target;

        warn_if_ambiguous_duration(value);
        int r = parse_duration(value, usec, error);
        if (r >= 0 && *usec < USEC_PER_SEC)
                return error_set(error, -EINVAL, "%s is less than a second.", value);
        return r;
}

int option_parse_timestamp(const VerbOption *option, const char *value, Error *error) {
        warn_if_ambiguous_duration(value);
        return parse_timestamp(value, g_get_real_time(), option->target, error);
}

int option_parse_deadline(const VerbOption *option, const char *value, Error *error) {
        warn_if_ambiguous_duration(value);
        return parse_deadline(value, g_get_real_time(), option->target, error);
}

int option_parse_choice(const VerbOption *option, const char *value, Error *error) {
        int choice = value_of(option->choices, value);
        if (choice < 0)
                return error_set(error, choice, "%s is not allowed; write %s.", value, option->choices_text);

        *(unsigned *) option->target = (unsigned) choice;
        return 0;
}

int time_range_check(TimeRange range) {
        return range.since_usec > range.until_usec ? print_usage_error("--since is later than --until.") : 0;
}

static size_t count_options(const VerbOption *options) {
        size_t count = 0;

        while (options[count].name)
                count++;
        return count;
}

static int code_of(const VerbOption *options, const VerbOption *option) {
        return option->letter ? option->letter : FIRST_LONG_CODE + (int) (option - options);
}

static const VerbOption *find_option(const VerbOption *options, int code) {
        for (const VerbOption *option = options; option->name; option++)
                if (code_of(options, option) == code)
                        return option;
        return NULL;
}

/* Reports the option that getopt_long() has just refused. */
static int report_unknown_option(const VerbOption *options, char **argv) {
        bool is_short = optopt > 0 && !g_str_has_prefix(argv[optind - 1], "--");
        _cleanup_free_ char *given = is_short ? xasprintf("-%c", optopt) : xstrdup(argv[optind - 1]);
        _cleanup_free_ char *word = g_strndup(given, strcspn(given, "="));
        _cleanup_free_ char *otherwise = xasprintf("See \"larsctl %s --help\".", argv[0]);
        Suggestion suggestion = { word };

        for (const VerbOption *option = options; option->name; option++) {
                _cleanup_free_ char *name = xasprintf("--%s", option->name);

                suggestion_consider(&suggestion, name);
        }
        return print_usage_error(
                "%s is not an option of %s. %s", given, argv[0], suggestion_or(&suggestion, otherwise));
}

/* getopt_long() takes an optional value only after "=". The verbs that have one take no arguments. */
static const char *value_of_option(const VerbOption *option, char **argv) {
        if (optarg || !option->implied)
                return optarg;
        return argv[optind] && argv[optind][0] != '-' ? argv[optind++] : option->implied;
}

int options_parse(const VerbOption *options, int argc, char **argv, char ***ret_arguments) {
        _cleanup_free_ struct option *table = new0(struct option, count_options(options) + 1);
        g_autoptr(GString) letters = g_string_new(":");

        for (const VerbOption *option = options; option->name; option++) {
                table[option - options] = (struct option){
                        .name = option->name,
                        .has_arg = option->implied      ? optional_argument
                                   : option->value_name ? required_argument
                                                        : no_argument,
                        .val = code_of(options, option),
                };
                if (option->letter)
                        g_string_append_printf(
                                letters, "%c%s", option->letter, option->value_name ? ":" : "");
        }

        for (int code; (code = getopt_long(argc, argv, letters->str, table, NULL)) >= 0;) {
                const VerbOption *option = find_option(options, code);
                Error error;

                if (code == ':')
                        return print_usage_error(
                                "%s needs a value; see \"larsctl %s --help\".", argv[optind - 1], argv[0]);
                if (!option)
                        return report_unknown_option(options, argv);
                if (option->parse(option, value_of_option(option, argv), &error) < 0)
                        return print_usage_error("--%s %s", option->name, error.message);
                if (option->ends_parsing)
                        break;
        }

        *ret_arguments = argv + optind;
        return 0;
}

/* Returns "--name VALUE", which the caller frees. */
static char *spell_option(const VerbOption *option) {
        return xasprintf(
                "--%s%s%s", option->name, option->value_name ? " " : "", strempty(option->value_name));
}

void options_print_help(const VerbOption *options) {
        int width = HELP_NAME_WIDTH_MIN;

        for (const VerbOption *option = options; option->name; option++) {
                _cleanup_free_ char *spelling = spell_option(option);

                width = MAX(width, (int) strlen(spelling));
        }
        for (const VerbOption *option = options; option->name; option++) {
                _cleanup_free_ char *spelling = spell_option(option);

                if (option->letter)
                        printf("  -%c %-*s  %s\n", option->letter, width, spelling, option->help);
                else
                        printf("     %-*s  %s\n", width, spelling, option->help);
        }
}
