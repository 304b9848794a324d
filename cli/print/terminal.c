/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Finds out whether the output is a terminal, and runs the pager. */

#include "cli/print/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEFAULT_COLUMNS 80

static pid_t pager;
static size_t paged_columns;

size_t terminal_columns(void) {
        struct winsize size;

        if (pager > 0)
                return paged_columns;
        if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0)
                return 0;
        return size.ws_col > 0 ? size.ws_col : DEFAULT_COLUMNS;
}

static bool is_capable(void) {
        return terminal_columns() > 0 && !isempty(getenv("TERM")) && !streq(getenv("TERM"), "dumb");
}

bool terminal_has_colour(void) {
        return is_capable() && isempty(getenv("NO_COLOR"));
}

static int spawn_pager(char **argv, int input) {
        posix_spawn_file_actions_t actions;

        /* With these, less exits at once if the text fits on the screen, and shows colour. */
        setenv("LESS", "FRXMK", true);
        /* Someone whom sudo allows only larsctl must not get a root shell from the pager. */
        if (getenv("SUDO_UID"))
                setenv("LESSSECURE", "1", true);

        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
        int r = posix_spawnp(&pager, argv[0], &actions, NULL, argv, environ);
        posix_spawn_file_actions_destroy(&actions);
        return -r;
}

void pager_open(void) {
        const char *command = getenv("PAGER") && !getenv("SUDO_UID") ? getenv("PAGER") : "less";
        g_auto(GStrv) argv = NULL;
        int ends[2];

        if (pager > 0 || !is_capable() || !g_shell_parse_argv(command, NULL, &argv, NULL) ||
            pipe2(ends, O_CLOEXEC) < 0)
                return;

        paged_columns = terminal_columns();
        if (spawn_pager(argv, ends[0]) < 0)
                pager = 0;
        else {
                if (isatty(STDERR_FILENO))
                        dup2(ends[1], STDERR_FILENO);
                dup2(ends[1], STDOUT_FILENO);
        }
        close(ends[0]);
        close(ends[1]);
}

void pager_close(void) {
        if (pager == 0)
                return;

        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        while (waitpid(pager, NULL, 0) < 0 && errno == EINTR)
                continue;
}
