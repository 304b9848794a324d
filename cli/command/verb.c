/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Does what every verb starts and ends with: parsing, --help, the pager, connecting, and printing the
 * error. */

#include "cli/command/verb.h"

#include <errno.h>
#include <stdio.h>

#include "cli/client/client.h"
#include "cli/client/fleet.h"
#include "cli/client/lookup.h"
#include "cli/command/options.h"
#include "cli/print/terminal.h"
#include "cli/print/text.h"

static int parse_host(const VerbOption *option, const char *value, Error *error) {
        if (streq(value, ALL_HOSTS))
                return error_set(error, -EINVAL, "takes the name of one host.");
        return option_parse_string(option, value, error);
}

static int parse_all(const VerbOption *option, _unused_ const char *value, Error *error) {
        return option_parse_string(option, ALL_HOSTS, error);
}

static void add_option(GArray *options, VerbOption option) {
        g_array_append_val(options, option);
}

static void add_table(GArray *options, const VerbOption *table) {
        for (; table && table->name; table++)
                add_option(options, *table);
}

/* Returns the verb's own options among the common ones, in the order of --help. */
static GArray *collect_options(const Verb *verb, Invocation *invocation) {
        GArray *options = g_array_new(true, false, sizeof(VerbOption));

        if (verb->flags & VERB_HOST_OPTION)
                add_option(options,
                           (VerbOption){ "host",
                                         "HOST",
                                         verb->needs == NEEDS_TARGET ? "Do it on that host"
                                                                     : "Ask that host alone",
                                         parse_host,
                                         &invocation->host,
                                         'H' });
        if (verb->flags & VERB_ALL_OPTION)
                add_option(options,
                           (VerbOption){ "all",
                                         NULL,
                                         "Include every host of the fleet",
                                         parse_all,
                                         &invocation->host,
                                         'a' });
        add_table(options, verb->options);
        add_table(options, verb->shared_options);
        if (verb->needs != NEEDS_NO_AGENT)
                add_option(options,
                           (VerbOption) FLAG_OPTION("no-pager", &invocation->no_pager, "Never use a pager"));
        add_option(options, (VerbOption) FLAG_OPTION("json", &invocation->json, "Print JSON"));
        add_option(options,
                   (VerbOption){ "help",
                                 NULL,
                                 "Show this help",
                                 option_parse_flag,
                                 &invocation->help,
                                 'h',
                                 .ends_parsing = true });
        return options;
}

/* The shells' completions take the arguments from the first line. */
static void print_help(const Verb *verb, const VerbOption *options) {
        printf("Usage: larsctl %s [OPTIONS]%s%s\n",
               verb->name,
               verb->arguments ? " " : "",
               strempty(verb->arguments));
        if (verb->other_arguments)
                printf("       larsctl %s [OPTIONS] %s\n", verb->name, verb->other_arguments);
        printf("\n%s\n\nOptions:\n", verb->description);
        options_print_help(options);
}

/* Cuts `argv` short at "--", and returns what follows, or NULL if there is no "--". */
static char **split_off_command(char **argv) {
        for (; *argv; argv++)
                if (streq(*argv, "--")) {
                        *argv = NULL;
                        return argv + 1;
                }
        return NULL;
}

static int check_arguments(const Verb *verb, char **argv, const Invocation *invocation) {
        unsigned count = g_strv_length(invocation->arguments);
        bool lacks_command = verb->flags & VERB_TAKES_COMMAND && !verb->other_arguments &&
                             !(invocation->command && invocation->command[0]);

        /* The bus disconnects a caller that sends invalid UTF-8. */
        for (char **word = argv; *word && verb->needs != NEEDS_NO_AGENT; word++)
                if (!g_utf8_validate(*word, -1, NULL))
                        return print_usage_error("\"%s\" is not valid UTF-8.", *word);

        if (count < verb->min_arguments || count > verb->max_arguments || lacks_command)
                return print_usage_error("%s takes %s; see \"larsctl %s --help\".",
                                         verb->name,
                                         verb->arguments ? verb->arguments : "no argument",
                                         verb->name);
        return 0;
}

static int reconnect_to_target(const Verb *verb, Invocation *invocation, Error *error) {
        sd_bus *target = NULL;

        if (!invocation->host)
                return verb->find_host ? verb->find_host(&invocation->bus, invocation->arguments[0], error)
                                       : 0;

        int r = connect_to_host(invocation->bus, invocation->host, &target, error);
        if (r < 0)
                return r;

        sd_bus_flush_close_unref(invocation->bus);
        invocation->bus = target;
        return 0;
}

/* An agent speaks of "this host", which is not where the operator sits. */
static void name_other_host(sd_bus *bus, Error *error) {
        if (bus && client_is_remote(bus) && !strstr(error->message, client_place(bus)))
                error_format(error, "%s: %s", client_place(bus), error->message);
}

static int open_connection(const Verb *verb, Invocation *invocation, Error *error) {
        if (verb->needs == NEEDS_NO_AGENT || verb->needs == NEEDS_AGENT_IF_UP)
                return 0;

        int r = client_open(&invocation->bus, error);
        if (r < 0 || verb->needs == NEEDS_BUS)
                return r;

        if (verb->needs == NEEDS_TARGET)
                return reconnect_to_target(verb, invocation, error);

        bool all = verb->needs == NEEDS_FLEET && !invocation->host;
        return fleet_query_open(
                invocation->bus, all ? ALL_HOSTS : invocation->host, &invocation->fleet, error);
}

static int invoke(const Verb *verb, Invocation *invocation, Error *error) {
        int r = verb->prepare ? verb->prepare(invocation, error) : 0;
        if (r != 0)
                return r;

        if (verb->flags & VERB_PAGER && !invocation->no_pager && !invocation->json)
                pager_open();

        r = open_connection(verb, invocation, error);
        if (r < 0)
                return r;

        r = verb->run(invocation, error);
        if (r < 0)
                name_other_host(invocation->bus, error);
        return r;
}

static void invocation_done(Invocation *invocation) {
        fleet_query_freep(&invocation->fleet);
        sd_bus_flush_close_unref(invocation->bus);
}

int verb_main(const Verb *verb, char **argv) {
        _cleanup_(invocation_done) Invocation invocation = { 0 };
        g_autoptr(GArray) table = collect_options(verb, &invocation);
        const VerbOption *options = &g_array_index(table, VerbOption, 0);
        Error error;

        if (verb->flags & VERB_TAKES_COMMAND)
                invocation.command = split_off_command(argv);

        int r = options_parse(options, (int) g_strv_length(argv), argv, &invocation.arguments);
        if (r != 0)
                return r;
        if (invocation.help) {
                print_help(verb, options);
                return EXIT_SUCCESS;
        }

        r = check_arguments(verb, argv, &invocation);
        if (r == 0)
                r = invoke(verb, &invocation, &error);
        return r < 0 ? print_error("%s", error.message) : r;
}
