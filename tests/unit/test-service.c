/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The larsd program as a service manager sees it. It runs on libvirt's test driver, with no system bus. */

#include <fcntl.h>
#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/loop.h"

static char *program, *scratch;
static int manager_fd;
static GPid pid;

static void configure(const char *lines) {
        _cleanup_free_ char *text =
                xasprintf("[Agent]\nLibvirtURI=test:///default\nStateDirectory=%s\n%s", scratch, lines);

        assert_true(g_file_set_contents("larsd.conf", text, -1, NULL));
}

static void start(const char *option) {
        const char *arguments[] = { program, "--config", "larsd.conf", option, NULL };
        int log_fd = open("log", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

        assert_true(g_spawn_async_with_fds(NULL,
                                           (char **) arguments,
                                           NULL,
                                           G_SPAWN_DO_NOT_REAP_CHILD,
                                           NULL,
                                           NULL,
                                           &pid,
                                           -1,
                                           log_fd,
                                           log_fd,
                                           NULL));
        (void) close(log_fd);
}

static void assert_logged(const char *part) {
        g_autofree char *log = NULL;

        assert_true(g_file_get_contents("log", &log, NULL, NULL));
        assert_contains(log, part);
}

static void assert_exits(int expected) {
        int status;

        assert_int_equal(waitpid(pid, &status, 0), pid);
        pid = 0;
        if (!WIFEXITED(status) || WEXITSTATUS(status) != expected)
                assert_logged("the expected exit status");
}

/* Skips notifications until one matches. */
static void await(const char *pattern) {
        usec_t end_usec = clock_usec(CLOCK_MONOTONIC) + PATIENCE_USEC;
        char text[1024] = "";

        while (!g_pattern_match_simple(pattern, text)) {
                if (clock_usec(CLOCK_MONOTONIC) > end_usec)
                        assert_logged(pattern);
                if (poll(&(struct pollfd){ manager_fd, POLLIN }, 1, 1000) > 0) {
                        ssize_t size = recv(manager_fd, text, sizeof text - 1, 0);
                        text[MAX(size, 0)] = 0;
                }
        }
}

static void stop(void) {
        assert_int_equal(kill(pid, SIGTERM), 0);
        await("STOPPING=1");
        assert_exits(0);
}

static void reload(const char *lines) {
        configure(lines);
        assert_int_equal(kill(pid, SIGHUP), 0);
        await("RELOADING=1\nMONOTONIC_USEC=*");
        await("READY=1");
}

TEST(it_is_ready_with_its_vms_and_says_what_it_lacks) {
        configure("");
        start(NULL);
        await("*STATUS=Mode advise, *VMs: 1, peers up: 0 of 0; lacks peers");
        assert_logged("No peers are listed");
        await("WATCHDOG=1");
        await("WATCHDOG=1");
        stop();
}

TEST(it_starts_without_libvirt_or_certificates) {
        configure(
                "LibvirtURI=test:///"
                "missing.xml\n[Peers]\nHosts=peer=127.0.0.1\nListenAddress=127.0.0.1\nCAFile=/missing.pem");
        start(NULL);
        await("READY=1\nSTATUS=*; lacks libvirt, certificates");
        assert_logged("/missing.pem");
        stop();
}

TEST(it_runs_on_after_a_failed_reload) {
        configure("");
        start(NULL);
        await("READY=1*");

        reload("Mode=act\n[Policy]\nMigrationCost=15");
        assert_logged("larsd.conf:6: MigrationCost=15 has no unit; write 15min or 15s. The old "
                      "configuration stays");
        reload("Mode=act\nName=another");
        assert_logged("cannot change in a reload");

        reload("Mode=act");
        await("STATUS=Mode act, *");
        stop();
}

TEST(a_wrong_configuration_stops_the_start) {
        configure("Mode=maybe");
        start(NULL);
        assert_exits(1);
        assert_logged("larsd.conf:4: Mode=maybe is not allowed");
        start("--check-config");
        assert_exits(1);
        assert_logged("larsd.conf:4: Mode=maybe is not allowed");
}

TEST(checking_the_configuration_starts_nothing) {
        configure("Mode=act");
        start("--check-config");
        assert_exits(0);
        assert_logged("The configuration is valid");
        assert_int_equal(access("larsd.db", F_OK), -1);
}

TEST(checking_the_configuration_shows_its_warnings) {
        configure("[Policy]\nMigrationCost=6M");
        start("--check-config");
        assert_exits(0);
        assert_logged("larsd.conf:5: MigrationCost=6M is read with M as minutes");
}

static int set_up(_unused_ void **state) {
        struct sockaddr_un address = { AF_UNIX };

        scratch = g_dir_make_tmp("larsd-test-XXXXXX", NULL);
        if (!scratch || chdir(scratch) < 0)
                return -1;

        (void) snprintf(address.sun_path, sizeof address.sun_path, "%s/notify", scratch);
        (void) setenv("NOTIFY_SOCKET", address.sun_path, true);
        manager_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        return bind(manager_fd, (struct sockaddr *) &address, sizeof address);
}

static int tear_down(_unused_ void **state) {
        if (pid > 0 && kill(pid, SIGKILL) == 0)
                (void) waitpid(pid, NULL, 0);
        pid = 0;
        (void) close(manager_fd);
        remove_flat_directory(scratch);
        g_free(scratch);
        return 0;
}

#define SERVICE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
        const struct CMUnitTest tests[] = {
                SERVICE_TEST(it_is_ready_with_its_vms_and_says_what_it_lacks),
                SERVICE_TEST(it_starts_without_libvirt_or_certificates),
                SERVICE_TEST(it_runs_on_after_a_failed_reload),
                SERVICE_TEST(a_wrong_configuration_stops_the_start),
                SERVICE_TEST(checking_the_configuration_starts_nothing),
                SERVICE_TEST(checking_the_configuration_shows_its_warnings),
        };

        program = g_canonicalize_filename("larsd", NULL);
        (void) setenv("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=no-bus", true);
        (void) setenv("WATCHDOG_USEC", "1000000", true);
        (void) unsetenv("WATCHDOG_PID");
        return cmocka_run_group_tests(tests, NULL, NULL);
}
