/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl: finds the verb that the command line names, and runs it. */

#include <errno.h>
#include <locale.h>
#include <stdio.h>

#include "cli/command/verb.h"
#include "cli/print/terminal.h"
#include "cli/print/text.h"
#include "cli/util/suggest.h"
#include "cli/verbs/verbs.h"

#define VERB_ADDRESS(name) &verb_##name,
static const Verb *const verbs[] = { VERB_LIST(VERB_ADDRESS) };

static int help(void) {
        printf("Usage: larsctl [COMMAND] [OPTIONS]\n\n"
               "Query or control larsd, which moves VMs when their lifetimes say that it pays.\n\n"
               "Commands:\n");
        for (size_t i = 0; i < ELEMENTSOF(verbs); i++)
                printf("  %s %-*s %s\n",
                       verbs[i]->name,
                       22 - (int) strlen(verbs[i]->name),
                       strempty(verbs[i]->brief_arguments ?: verbs[i]->arguments),
                       verbs[i]->summary);
        printf("\nOptions:\n"
               "     --json               Print JSON\n"
               "  -h --help               Show this help, or a command's\n"
               "     --version            Show the version\n\n"
               "The default command is status. The exit status is 0 on success, 1 on failure, 2 for wrong\n"
               "usage, and 3 if some host of the fleet didn't answer.\n");
        return EXIT_SUCCESS;
}

/* Returns the exit status. */
static int dispatch(int argc, char **argv) {
        static char default_verb[] = "status";
        int position = 1;

        /* Options without values, and the host, may also come before the command. */
        while (position < argc && argv[position][0] == '-')
                position += streq(argv[position], "-H") || streq(argv[position], "--host") ? 2 : 1;

        if (position >= argc) {
                for (int i = 1; i < argc; i++) {
                        if (streq(argv[i], "--help") || streq(argv[i], "-h"))
                                return help();
                        if (streq(argv[i], "--version"))
                                return puts("larsctl " PACKAGE_VERSION) < 0;
                }
                argv[0] = default_verb;
                return verb_main(&verb_status, argv);
        }

        char *name = argv[position];
        memmove(argv + 2, argv + 1, (position - 1) * sizeof(*argv));
        argv[1] = name;

        if (streq(name, "help"))
                return help();

        Suggestion suggestion = { name };
        for (size_t i = 0; i < ELEMENTSOF(verbs); i++) {
                if (streq(name, verbs[i]->name))
                        return verb_main(verbs[i], argv + 1);
                suggestion_consider(&suggestion, verbs[i]->name);
        }

        return print_usage_error("\"%s\" is not a command. %s",
                                 name,
                                 suggestion_or(&suggestion, "\"larsctl --help\" lists them."));
}

int main(int argc, char **argv) {
        /* For the widths of characters in tables. Numbers are read and written the same everywhere. */
        setlocale(LC_CTYPE, "");

        int status = dispatch(argc, argv);
        if (fflush(stdout) != 0 || ferror(stdout))
                status = print_error("Can't write the output: %s.", strerror(errno));
        pager_close();
        return status;
}
