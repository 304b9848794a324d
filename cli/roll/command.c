/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Starts a roll's commands with posix_spawnp(), and reads their exit statuses. */

#include "cli/roll/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "policy/roll/course.h"

/* ssh's status for any failure of its own, such as a connection that the other host's reboot has ended. */
#define EXIT_SSH 255
/* A shell's status for a program that a signal ended. */
#define EXIT_SIGNAL_BASE 128

static volatile sig_atomic_t caught, from_terminal;

static bool exists_in_path(const char *program) {
        g_auto(GStrv) directories = g_strsplit(strempty(getenv("PATH")), ":", -1);

        for (char **directory = directories; *directory; directory++) {
                g_autofree char *path = g_build_filename(*directory, program, NULL);

                if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
                        return true;
        }
        return false;
}

int command_find(char *const *command, const char *host, Error *error) {
        g_auto(GStrv) words = roll_expand_command(command, host);
        g_autofree char *path = g_find_program_in_path(words[0]);

        if (path)
                return 0;
        if (strchr(words[0], '/') ? access(words[0], F_OK) == 0 : exists_in_path(words[0]))
                return error_set(error, -EACCES, "Can't run %s: it is not an executable file.", words[0]);
        return error_set(error,
                         -ENOENT,
                         "Can't run %s: there is no such program. The command is run without a shell.",
                         words[0]);
}

int command_start(
        char *const *command, const char *host, bool shared_input, bool quiet, pid_t *ret, Error *error) {
        g_auto(GStrv) words = roll_expand_command(command, host);
        posix_spawn_file_actions_t files;

        (void) fflush(stdout);
        int r = posix_spawn_file_actions_init(&files);
        if (r != 0)
                return error_set(error, -r, "Can't run %s: %s.", words[0], strerror(r));

        if (shared_input)
                r = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
        if (r == 0 && quiet)
                r = posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
        if (r == 0)
                r = posix_spawnp(ret, words[0], &files, NULL, words, environ);
        (void) posix_spawn_file_actions_destroy(&files);
        return r == 0 ? 0 : error_set(error, -r, "Can't run %s: %s.", words[0], strerror(r));
}

TurnWork command_check(pid_t pid, Error *why) {
        int status;

        pid_t ended = waitpid(pid, &status, WNOHANG);
        if (ended == 0)
                return WORK_UNDER_WAY;
        if (ended < 0)
                return error_set(why, WORK_FAILED, "Can't wait for its command: %s.", strerror(errno));

        int code = WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
        if (code == EXIT_SUCCESS)
                return WORK_DONE;
        /* These are the signals with which a host that shuts down ends its processes. */
        if (code == EXIT_SSH || code == EXIT_SIGNAL_BASE + SIGHUP || code == EXIT_SIGNAL_BASE + SIGTERM ||
            code == EXIT_SIGNAL_BASE + SIGKILL)
                return WORK_CUT_OFF;
        return error_set(why, WORK_FAILED, "Its command exited with %d.", code);
}

static void on_signal(int number, siginfo_t *info, _unused_ void *context) {
        if (number == SIGPIPE)
                return;
        caught = number;
        from_terminal = info->si_code == SI_KERNEL;
}

/* A handler, unlike SIG_IGN, isn't inherited by the commands. What is ignored, as under nohup, stays so. */
void signals_catch(void) {
        static const int numbers[] = { SIGHUP, SIGINT, SIGTERM, SIGPIPE };
        const struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART };

        (void) signal(SIGCHLD, SIG_DFL);
        for (size_t i = 0; i < ELEMENTSOF(numbers); i++) {
                struct sigaction before;

                if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
                        (void) sigaction(numbers[i], &action, NULL);
        }
}

int signals_caught(void) {
        return caught;
}

void signals_pass_on(pid_t pid) {
        if (caught != 0 && !from_terminal)
                (void) kill(pid, caught);
}
