/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* larsctl's option parser. An option is one row of a table, from which both the parsing and --help
 * follow. The shells' completions read --help. */

#include "base/record.h"
#include "base/units.h"

typedef struct VerbOption VerbOption;

/* A table of these ends with { 0 }. */
struct VerbOption {
        const char *name;       /* without the dashes */
        const char *value_name; /* NULL if it takes no value. The shells complete VM, HOST, FILE and DIR. */
        const char *help;
        /* Stores the value, and returns 0 or -errno. The option's name is put before the error. */
        int (*parse)(const VerbOption *option, const char *value, Error *error);
        void *target;      /* where `parse` stores it */
        char letter;       /* the short form, or 0 */
        bool ends_parsing; /* the rest of the command line is ignored, as after --help */

        const char *implied;      /* the value if none is given, or NULL if one must be */
        uint64_t min, max;        /* for NUMBER_OPTION */
        const Names *choices;     /* for CHOICE_OPTION */
        const char *choices_text; /* the same for a message: "a, b or c" */
};

/* Rows for the common kinds of option. `target` points to a variable that holds the default. */

/* Sets a bool. */
#define FLAG_OPTION(name, target, help) \
        { name, NULL, help, option_parse_flag, target }
/* Sets a const char *. */
#define STRING_OPTION(name, value_name, target, help) \
        { name, value_name, help, option_parse_string, target }
/* Sets a uint64_t, from `low` to `high`. */
#define NUMBER_OPTION(name, target, low, high, help) \
        { name, "N", help, option_parse_number, target, .min = (low), .max = (high) }
/* Sets a usec_t to a duration of at least a second. */
#define DURATION_OPTION(name, target, help) \
        { name, "SPAN", help, option_parse_duration, target }
/* Sets a usec_t, as parse_timestamp() does. */
#define TIMESTAMP_OPTION(name, target, help) \
        { name, "TIME", help, option_parse_timestamp, target }
/* Sets a usec_t, as parse_deadline() does. */
#define DEADLINE_OPTION(name, target, help) \
        { name, "TIME", help, option_parse_deadline, target }
/* Sets an enum, whose values have these `names`. */
#define CHOICE_OPTION(name, value_name, target, names, text, help) \
        { name, value_name, help, option_parse_choice, target, .choices = (names), .choices_text = (text) }

/* The `parse` functions of those rows. */
int option_parse_flag(const VerbOption *option, const char *value, Error *error);
int option_parse_string(const VerbOption *option, const char *value, Error *error);
int option_parse_number(const VerbOption *option, const char *value, Error *error);
int option_parse_duration(const VerbOption *option, const char *value, Error *error);
int option_parse_timestamp(const VerbOption *option, const char *value, Error *error);
int option_parse_deadline(const VerbOption *option, const char *value, Error *error);
int option_parse_choice(const VerbOption *option, const char *value, Error *error);

/* Prints a warning to standard error if the value has the unit M, which is read as minutes. */
void warn_if_ambiguous_duration(const char *value);

/* --limit, for a command that lists a history. The default is about a screenful. */
#define DEFAULT_LIMIT 50
#define LIMIT_OPTION(target)      \
        NUMBER_OPTION("limit",    \
                      target,     \
                      0,          \
                      UINT32_MAX, \
                      "Show the latest N, or all for 0 (default: " G_STRINGIFY(DEFAULT_LIMIT) ")")

/* --since and --until. Without them the range is from 0 to USEC_INFINITY. */
typedef struct TimeRange {
        usec_t since_usec, until_usec;
} TimeRange;

#define SINCE_OPTION(range) TIMESTAMP_OPTION("since", &(range)->since_usec, "Leave out what came before")
#define UNTIL_OPTION(range) TIMESTAMP_OPTION("until", &(range)->until_usec, "Leave out what came after")

/* Returns 0, or prints an error and returns EXIT_USAGE if the range ends before it begins. */
int time_range_check(TimeRange range);

/* Stores the options in their targets, and gives the other arguments, which it moves to the end of
 * `argv`. argv[0] is the verb's name. Returns 0, or prints an error and returns EXIT_USAGE. */
int options_parse(const VerbOption *options, int argc, char **argv, char ***ret_arguments);

/* Prints a line of help for each option. */
void options_print_help(const VerbOption *options);
