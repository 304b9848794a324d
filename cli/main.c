/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl: finds the command, and runs it. */

#include <errno.h>
#include <locale.h>
#include <stdio.h>

#include "cli/print/terminal.h"
#include "cli/print/text.h"
#include "cli/util/suggest.h"
#include "cli/verbs/verbs.h"

static const struct {
        const char *name;
        const char *arguments;
        const char *summary;
        int (*run)(int argc, char **argv);
} verbs[] = {
        { "status", "", "Show this host, its peers, and what needs attention", verb_status },
        { "hosts", "", "List every host of the fleet", verb_hosts },
        { "vms", "", "List the VMs, with their predicted remaining lives", verb_vms },
        { "where", "VM", "Print the libvirt URI of the host that runs a VM", verb_where },
        { "why", "[VM] [HOST]", "Explain why a VM moves or stays, or a host closes", verb_why },
        { "history", "[VM]", "Show what happened in the fleet, or to a VM", verb_history },
        { "watch", "[VM]", "Follow what happens in the fleet", verb_watch },
        { "decisions", "", "List past decisions", verb_decisions },
        { "moves", "", "List present and past moves", verb_moves },
        { "held", "PEER [VM]", "List what a peer last held, or print a VM's definition", verb_held },
        { "move", "VM [HOST]", "Move a VM, or test whether it could move", verb_move },
        { "drain", "", "Empty this host, now or by a deadline", verb_drain },
        { "undrain", "", "Take this host out of maintenance", verb_undrain },
        { "hold", "VM -- COMMAND...", "Keep a VM still while a command runs", verb_hold },
        { "set", "VM KEY=VALUE...", "Change a VM's own settings", verb_set },
        { "cost", "VM [NAME AMOUNT]", "List a VM's costs, or set one", verb_cost },
        { "place", "VCPUS MEMORY|FILE", "Name the best host for a new VM, and hold the room", verb_place },
        { "make-room", "VCPUS MEMORY", "Clear and hold room on the cheapest host", verb_make_room },
        { "resolve", "MOVE keep|drop", "Settle a move that larsd could not", verb_resolve },
        { "pause", "", "Start no more moves", verb_pause },
        { "resume", "", "Undo a pause, and mend the fuse", verb_resume },
        { "reload", "", "Read the configuration and certificates again", verb_reload },
        { "doctor", "", "Check what a move needs, and give remedies", verb_doctor },
        { "certificates",
          "HOST...",
          "Make a CA, and a bundle of certificates for each host",
          verb_certificates },
        { "report", "FILE", "Write the fleet's history as an HTML page", verb_report },
        { "export", "", "Write the recorded history of VMs as a trace", verb_export },
        { "simulate", "TRACE...", "Replay a trace on a simulated fleet", verb_simulate },
        { "train", "TRACE...", "Learn a policy from a trace, in the simulator", verb_train },
};

static int help(void) {
        printf("Usage: larsctl [COMMAND] [OPTIONS]\n\n"
               "Query or control larsd, which moves VMs when their lifetimes say that it pays.\n\n"
               "Commands:\n");
        for (size_t i = 0; i < ELEMENTSOF(verbs); i++)
                printf("  %s %-*s %s\n",
                       verbs[i].name,
                       22 - (int) strlen(verbs[i].name),
                       verbs[i].arguments,
                       verbs[i].summary);
        printf("\nOptions:\n"
               "     --json               Print JSON\n"
               "  -h --help               Show this help, or a command's\n"
               "     --version            Show the version\n\n"
               "The default command is status. The exit status is 0 on success, 1 on failure, 2 for wrong\n"
               "usage, and 3 if some host of the fleet didn't answer.\n");
        return EXIT_SUCCESS;
}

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
                return verb_status(argc, argv);
        }

        char *name = argv[position];
        memmove(argv + 2, argv + 1, (position - 1) * sizeof(*argv));
        argv[1] = name;

        if (streq(name, "help"))
                return help();

        Suggestion suggestion = { name };
        for (size_t i = 0; i < ELEMENTSOF(verbs); i++) {
                if (streq(name, verbs[i].name))
                        return verbs[i].run(argc - 1, argv + 1);
                suggestion_consider(&suggestion, verbs[i].name);
        }

        print_error("\"%s\" is not a command. %s",
                    name,
                    suggestion_or(&suggestion, "\"larsctl --help\" lists them."));
        return EXIT_USAGE;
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
