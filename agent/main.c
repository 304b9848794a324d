/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* larsd: reads the arguments and the configuration, and runs the daemon until a signal stops it. */

#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/daemon.h"
#include "agent/log/journal.h"
#include "agent/loop/clock.h"
#include "agent/loop/heap.h"
#include "agent/report/service-status.h"
#include "base/log.h"

#define EXIT_USAGE 2

typedef struct DaemonArguments {
        const char *config_path;
        bool check_only;
} DaemonArguments;

static const char help[] = "Usage: larsd [OPTION...]\n"
                           "\n"
                           "Learns how long this host's VMs live, and moves them when that pays.\n"
                           "\n"
                           "  -c, --config FILE   read FILE, not " CONFIG_DEFAULT_PATH "\n"
                           "      --check-config  check the configuration, and exit\n"
                           "  -h, --help          show this help\n"
                           "      --version       show the version\n"
                           "\n"
                           "SIGHUP reloads the configuration and the certificates. See larsd(8).\n";

/* Returns an exit status, or -1 to go on. */
static int parse_arguments(int argc, char *argv[], DaemonArguments *arguments) {
        static const struct option options[] = {
                { "config", required_argument, NULL, 'c' },
                { "check-config", no_argument, NULL, 'k' },
                { "help", no_argument, NULL, 'h' },
                { "version", no_argument, NULL, 'v' },
                { 0 },
        };

        for (int option; (option = getopt_long(argc, argv, "c:h", options, NULL)) >= 0;)
                switch (option) {
                case 'c':
                        arguments->config_path = optarg;
                        break;
                case 'k':
                        arguments->check_only = true;
                        break;
                case 'h':
                        return fputs(help, stdout) < 0;
                case 'v':
                        return puts("larsd " PACKAGE_VERSION) < 0;
                default:
                        log_error("Try larsd --help.");
                        return EXIT_USAGE;
                }

        if (optind == argc)
                return -1;
        log_error("larsd takes no argument; to read that file, write --config %s.", argv[optind]);
        return EXIT_USAGE;
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *signal, void *userdata) {
        Daemon *daemon = *(Daemon **) userdata;
        Error error;

        if (signal->ssi_signo == SIGHUP) {
                (void) daemon_reload(daemon, &error);
                return 0;
        }
        daemon_say_goodbye(daemon, service_host_is_shutting_down());
        return sd_event_exit(sd_event_source_get_event(source), 0);
}

/* Before any thread starts, since threads inherit the mask. */
static void catch_signals(sd_event *loop, Daemon **daemon) {
        static const int signals[] = { SIGTERM, SIGINT, SIGHUP };

        (void) signal(SIGPIPE, SIG_IGN);
        (void) signal(SIGXFSZ, SIG_IGN);
        for (size_t i = 0; i < ELEMENTSOF(signals); i++) {
                sigset_t mask;

                sigemptyset(&mask);
                sigaddset(&mask, signals[i]);
                (void) sigprocmask(SIG_BLOCK, &mask, NULL);
                must_succeed(sd_event_add_signal(loop, NULL, signals[i], on_signal, daemon),
                             "catch a signal");
        }
}

static int run(const DaemonArguments *arguments, const Config *config) {
        _cleanup_(sd_event_unrefp) sd_event *loop = NULL;
        Daemon *daemon = NULL;
        Error error;

        (void) umask(0077);
        clock_start();
        must_succeed(sd_event_new(&loop), "make the event loop");
        catch_signals(loop, &daemon);
        heap_keep_small(loop);
        (void) sd_event_set_watchdog(loop, true);

        int r = daemon_new(loop, arguments->config_path, config, &daemon, &error);
        if (r < 0)
                log_error("%s", error.message);
        else if ((r = sd_event_loop(loop)) < 0)
                log_error("The event loop failed: %s.", g_strerror(-r));

        service_status_stopping();
        int status = r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
        if (!daemon_stop(daemon)) {
                log_info("Leaving calls behind that have not returned. The next start takes up any open "
                         "move.");
                _exit(status);
        }
        daemon_free(daemon);
        return status;
}

int main(int argc, char *argv[]) {
        _cleanup_record_ Config *config = NULL;
        DaemonArguments arguments = { 0 };
        Error error;

        journal_open();
        int status = parse_arguments(argc, argv, &arguments);
        if (status >= 0)
                return status;

        if (config_load(arguments.config_path, &config, &error) < 0) {
                journal_write(ENTRY_BAD_CONFIG, NULL, "%s", error.message);
                return EXIT_FAILURE;
        }
        if (arguments.check_only && config->settings->network_error) {
                journal_write(ENTRY_BAD_CONFIG, NULL, "%s", config->settings->network_error);
                return EXIT_FAILURE;
        }
        if (arguments.check_only)
                return printf("The configuration is valid. Host: %s, mode: %s, listed hosts: %zu%s.\n",
                              config->name,
                              name_of(&mode_names, (int) config->settings->mode),
                              list_length(config->peers.hosts),
                              config->peers.services ? ", and those in DNS" : "") < 0;

        journal_set_level((int) config->log_level);
        return run(&arguments, config);
}
