/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* larsd-proxy: a socket that speaks libvirt's protocol, and stands for the whole fleet. This reads the
 * arguments, and accepts clients until a signal stops it. */

#include <errno.h>
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "agent/config/config.h"
#include "base/log.h"
#include "proxy/client.h"
#include "proxy/hosts/dial.h"
#include "proxy/hosts/threads.h"
#include "proxy/listener.h"

#define EXIT_USAGE 2
/* systemd starts it again for the next client, with fresh copies of the certificates. */
#define IDLE_EXIT_USEC USEC_PER_MINUTE
#define IDLE_CHECK_MSEC 5000
#define ACCEPT_BACKOFF_USEC (100 * USEC_PER_MSEC)

typedef struct ProxyArguments {
        const char *listen_path;
        const char *group;
        const char *config_path;
} ProxyArguments;

static const char help[] =
        "Usage: larsd-proxy [OPTION...]\n"
        "\n"
        "Serves one libvirt socket for the whole fleet. Whoever can open it is root on every host.\n"
        "\n"
        "      --listen PATH  make the socket there, instead of taking systemd's\n"
        "      --group NAME   let that group open it too\n"
        "  -c, --config FILE  read FILE, not " CONFIG_DEFAULT_PATH "\n"
        "  -h, --help         show this help\n"
        "      --version      show the version\n"
        "\n"
        "Clients connect to qemu+unix:///system?socket=PATH. See larsd-proxy(8).\n";

/* Returns an exit status, or -1 to go on. */
static int parse_arguments(int argc, char *argv[], ProxyArguments *arguments) {
        static const struct option options[] = {
                { "listen", required_argument, NULL, 'l' }, { "group", required_argument, NULL, 'g' },
                { "config", required_argument, NULL, 'c' }, { "help", no_argument, NULL, 'h' },
                { "version", no_argument, NULL, 'v' },      { 0 },
        };

        for (int option; (option = getopt_long(argc, argv, "c:h", options, NULL)) >= 0;)
                switch (option) {
                case 'l':
                        arguments->listen_path = optarg;
                        break;
                case 'g':
                        arguments->group = optarg;
                        break;
                case 'c':
                        arguments->config_path = optarg;
                        break;
                case 'h':
                        return fputs(help, stdout) < 0;
                case 'v':
                        return puts("larsd-proxy " PACKAGE_VERSION) < 0;
                default:
                        log_error("Try larsd-proxy --help.");
                        return EXIT_USAGE;
                }

        if (optind < argc)
                log_error("larsd-proxy takes no argument; to listen there, write --listen %s.",
                          argv[optind]);
        else if (arguments->group && !arguments->listen_path)
                log_error("--group needs --listen. For systemd's socket, set SocketGroup= in its unit.");
        else
                return -1;
        return EXIT_USAGE;
}

/* It is only ever a client, so it needs no server's key. */
static void use_certificates(const Config *config) {
        bool has_pair = config->client_certificate && access(config->client_certificate, F_OK) == 0;

        dial_set_certificates(
                &(CertificatePaths){ config->ca,
                                     config->crl,
                                     has_pair ? config->client_certificate : config->certificate,
                                     has_pair ? config->client_key : config->key });
}

/* Each client takes a descriptor for each host that it needs. */
static void raise_file_limit(void) {
        struct rlimit limit;

        if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
                limit.rlim_cur = limit.rlim_max;
                (void) setrlimit(RLIMIT_NOFILE, &limit);
        }
}

/* Before any thread starts, since threads inherit the mask. */
static int catch_signals(void) {
        sigset_t mask;

        (void) signal(SIGPIPE, SIG_IGN);
        sigemptyset(&mask);
        sigaddset(&mask, SIGTERM);
        sigaddset(&mask, SIGINT);
        (void) sigprocmask(SIG_BLOCK, &mask, NULL);
        return signalfd(-1, &mask, SFD_CLOEXEC);
}

static void accept_clients(int listener, int signals, bool exits_when_idle) {
        struct pollfd sources[] = { { listener, POLLIN }, { signals, POLLIN } };

        for (usec_t busy_usec = monotonic_usec(); !sources[1].revents;) {
                (void) poll(sources, ELEMENTSOF(sources), exits_when_idle ? IDLE_CHECK_MSEC : -1);

                int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
                if (fd >= 0)
                        client_serve(fd);
                else if (errno == EMFILE || errno == ENFILE)
                        g_usleep(ACCEPT_BACKOFF_USEC);

                if (fd >= 0 || clients_count() > 0)
                        busy_usec = monotonic_usec();
                else if (exits_when_idle && monotonic_usec() > busy_usec + IDLE_EXIT_USEC)
                        return;
        }
}

int main(int argc, char *argv[]) {
        _cleanup_record_ Config *config = NULL;
        ProxyArguments arguments = { 0 };
        Error error;

        int status = parse_arguments(argc, argv, &arguments);
        if (status >= 0)
                return status;

        const char *path = arguments.listen_path;
        int signals = catch_signals(), listener = config_load(arguments.config_path, &config, &error);
        if (listener >= 0)
                listener = path ? listener_open(path, arguments.group, &error) : listener_inherit(&error);
        if (listener < 0) {
                log_error("%s", error.message);
                return EXIT_FAILURE;
        }

        use_certificates(config);
        raise_file_limit();
        (void) sd_notify(false, "READY=1");
        accept_clients(listener, signals, !path);
        if (path)
                (void) unlink(path);

        /* The libraries must not be torn down under threads that still use them. */
        if (clients_count() > 0)
                _exit(EXIT_SUCCESS);
        return EXIT_SUCCESS;
}
