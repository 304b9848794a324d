/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl hold: keeps a VM in place while a command runs. The hold is a lease that this process renews,
 * so it lapses if the process is killed. */

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/client/client.h"
#include "cli/client/lookup.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"

#define DEFAULT_LEASE_USEC (30 * USEC_PER_SEC)
#define RENEWALS_PER_LEASE 6
/* After a failed renewal, retry quickly: an agent that was down for longer than the lease must have the hold
 * again before it can move the VM. */
#define RETRY_USEC (250 * USEC_PER_MSEC)

/* As in a shell. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL_BASE 128

static usec_t arg_lease_usec = DEFAULT_LEASE_USEC;

typedef struct HoldLease {
        sd_bus **bus; /* replaced if the connection breaks */
        const char *vm;
        const char *name;
        usec_t usec;
        bool failing;
} HoldLease;

static int take(const HoldLease *lease, Error *error) {
        return client_call(*lease->bus, "HoldVM", NULL, error, "sst", lease->vm, lease->name, lease->usec);
}

static void renew(HoldLease *lease) {
        Error error;

        if (sd_bus_is_open(*lease->bus) <= 0) {
                sd_bus *bus;

                if (client_open_route(client_route(*lease->bus), &bus, NULL) >= 0) {
                        sd_bus_close_unref(*lease->bus);
                        *lease->bus = bus;
                }
        }

        bool failing = take(lease, &error) < 0;
        if (failing && !lease->failing)
                print_error("Can't renew the hold, and will keep trying. %s", error.message);
        lease->failing = failing;
}

static int spawn(char **command, const sigset_t *mask, pid_t *ret_pid) {
        posix_spawnattr_t attributes;

        int r = posix_spawnattr_init(&attributes);
        if (r != 0)
                return -r;

        (void) posix_spawnattr_setsigmask(&attributes, mask);
        (void) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
        r = posix_spawnp(ret_pid, command[0], NULL, &attributes, command, environ);
        (void) posix_spawnattr_destroy(&attributes);
        return -r;
}

/* Runs the command while renewing the lease, and returns its exit status. Signals are passed on to it, since
 * the hold must last until it has ended. */
static int run_command(HoldLease *lease, char **command) {
        static const int numbers[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM };
        sigset_t signals, before;
        int status = 0;
        pid_t pid = 0;

        (void) signal(SIGCHLD, SIG_DFL);
        sigemptyset(&signals);
        for (size_t i = 0; i < ELEMENTSOF(numbers); i++)
                sigaddset(&signals, numbers[i]);
        (void) sigprocmask(SIG_BLOCK, &signals, &before);

        int r = spawn(command, &before, &pid);
        if (r < 0) {
                print_error("Can't run %s: %s.", command[0], strerror(-r));
                return r == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
        }

        while (waitpid(pid, &status, WNOHANG) == 0) {
                usec_t usec = lease->failing ? RETRY_USEC : lease->usec / RENEWALS_PER_LEASE;
                struct timespec timeout = { (time_t) (usec / USEC_PER_SEC),
                                            (long) (usec % USEC_PER_SEC * 1000) };
                siginfo_t info;

                /* A signal from the terminal, such as ^C, has reached the command already. */
                if (sigtimedwait(&signals, &info, &timeout) < 0)
                        renew(lease);
                else if (info.si_signo != SIGCHLD && info.si_code != SI_KERNEL)
                        (void) kill(pid, info.si_signo);
        }
        return WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

static int run(Invocation *invocation, Error *error) {
        _cleanup_free_ char *name = xasprintf("larsctl-%d-%04x", (int) getpid(), g_random_int() & 0xffff);
        HoldLease lease = { &invocation->bus, invocation->arguments[0], name, arg_lease_usec };

        int r = take(&lease, error);
        if (r < 0)
                return explain_vm_error(invocation->bus, r, lease.vm, NULL, error);

        int status = run_command(&lease, invocation->command);
        /* If this fails, the lease runs out. */
        (void) client_call(invocation->bus, "ReleaseVM", NULL, NULL, "ss", lease.vm, lease.name);
        return status;
}

static const char description[] =
        "Run a command, such as a backup, while larsd neither moves nor suspends the VM. The exit\n"
        "status is the command's. If the VM can't be held, as during its transfer, the command isn't\n"
        "run and the status is 1. The command runs here, even if the VM is on another host.";

static const VerbOption options[] = {
        DURATION_OPTION(
                "lease", &arg_lease_usec, "How long the hold outlasts a killed larsctl (default: 30s)"),
        { 0 },
};

const Verb verb_hold = {
        .name = "hold",
        .summary = "Keep a VM still while a command runs",
        .description = description,
        .arguments = "VM -- COMMAND...",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = options,
        .needs = NEEDS_TARGET,
        .flags = VERB_HOST_OPTION | VERB_TAKES_COMMAND,
        .find_host = reconnect_for_vm,
        .run = run,
};
