/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The hook's side of the guards, against a stand-in for the agent, and the disks that they compare. */

#include <glib.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/storage/domain-disks.h"
#include "base/alloc.h"
#include "hooks/guard.h"
#include "hooks/hook.h"
#include "tests/unit/test.h"

#define UUID "7f3b9c52-6e1a-4d08-b2c4-95a8d0e7f613"
#define XML "<domain><name>web</name><uuid>" UUID "</uuid></domain>"

static char *directory;
static struct sockaddr_un address = { AF_UNIX };
static int agent_fd;
static char question[256], complaint[256];

static int set_up(_unused_ void **state) {
        directory = g_dir_make_tmp("larsd-guard-XXXXXX", NULL);
        g_snprintf(address.sun_path, sizeof address.sun_path, "%s/" GUARD_SOCKET, directory);
        agent_fd = socket(AF_UNIX, SOCK_DGRAM, 0);
        return bind(agent_fd, (struct sockaddr *) &address, sizeof address);
}

static int tear_down(_unused_ void **state) {
        close(agent_fd);
        unlink(address.sun_path);

        int r = rmdir(directory); /* no mark is left */
        g_free(directory);
        return r;
}

/* With an `answer` the agent must be asked. Gives the hook's exit status. */
static int call(const char *name, const char *operation, const char *answer) {
        const HookPaths paths = { "/nonexistent", "/nonexistent", "/nonexistent",
                                  directory,      directory,      directory };
        struct sockaddr_un hook;
        socklen_t length = sizeof hook;
        int input[2], errors[2], status;

        assert_int_equal(pipe(input) | pipe(errors), 0);
        assert_int_equal(write(input[1], XML, strlen(XML)), strlen(XML));
        close(input[1]);

        pid_t pid = fork();
        if (pid == 0) {
                dup2(input[0], STDIN_FILENO);
                dup2(errors[1], STDERR_FILENO);
                close(errors[1]);
                _exit(hook_run(&paths,
                               4,
                               (char *const *) (const char *[]){ "hook", name, operation, "begin", NULL }));
        }
        close(input[0]);
        close(errors[1]);

        memset(question, 0, sizeof question);
        memset(complaint, 0, sizeof complaint);
        if (answer) {
                (void) recvfrom(
                        agent_fd, question, sizeof question - 1, 0, (struct sockaddr *) &hook, &length);
                (void) sendto(agent_fd, answer, strlen(answer), 0, (struct sockaddr *) &hook, length);
        }
        assert_int_equal(waitpid(pid, &status, 0), pid);
        assert_true(read(errors[0], complaint, sizeof complaint - 1) >= 0);
        close(errors[0]);
        if (!answer)
                (void) recv(agent_fd, question, sizeof question - 1, MSG_DONTWAIT);
        return status == 0 ? 0 : WEXITSTATUS(status) | !WIFEXITED(status) << 8;
}

TEST(only_a_refusal_stops_a_start_and_the_hook_says_why) {
        assert_int_equal(call("web", "prepare", "It runs on b."), 1);
        assert_string_equal(question, "s" XML);
        assert_string_equal(complaint, "larsd refuses the start: It runs on b.\n");

        assert_int_equal(call("web", "prepare", ""), 0);
        assert_string_equal(complaint, "");
}

TEST(an_agent_that_is_silent_lets_the_start_through) {
        assert_int_equal(call("web", "prepare", NULL), 0);
        assert_string_equal(complaint, "");
}

TEST(a_vm_that_is_being_moved_starts_only_with_the_agents_consent) {
        _cleanup_free_ char *mark = xasprintf("%s/" UUID LEAVING_SUFFIX, directory);
        _cleanup_free_ char *socket_path = xasprintf("%s/" LEAVING_SOCKET, directory);

        assert_true(g_file_set_contents(mark, "", 0, NULL));
        assert_int_equal(call("web", "prepare", NULL), EXIT_FAILURE);
        assert_non_null(strstr(complaint, mark));

        assert_int_equal(rename(address.sun_path, socket_path), 0);
        assert_int_equal(call("web", "prepare", "It is being handed over."), EXIT_FAILURE);
        assert_int_equal(call("web", "prepare", ""), EXIT_SUCCESS);
        assert_int_equal(rename(socket_path, address.sun_path), 0);
        assert_int_equal(unlink(mark), 0);
}

TEST(no_other_operation_asks) {
        static const char *const operations[] = { "start",   "started",   "stopped",
                                                  "release", "reconnect", "attach" };

        for (size_t i = 0; i < ELEMENTSOF(operations); i++) {
                assert_int_equal(call("web", operations[i], NULL), 0);
                assert_string_equal(question, "");
        }
}

TEST(an_incoming_migration_excuses_one_start_of_that_vm_and_a_restore_is_told_apart) {
        assert_int_equal(call("web", "migrate", NULL), 0);
        assert_int_equal(call("db", "prepare", "No."), 1);
        assert_int_equal(call("web", "prepare", NULL), 0);
        assert_string_equal(question, "");
        assert_int_equal(call("web", "prepare", "No."), 1);

        assert_int_equal(call("web", "restore", NULL), 0);
        assert_int_equal(call("web", "prepare", "No."), 1);
        assert_string_equal(question, "r" XML);
}

TEST(only_disks_that_one_vm_writes_to_on_shared_storage_are_told_to_peers) {
        static const char xml[] =
                "<domain><devices>"
                "<disk><source file='/nfs//root.qcow2'/><backingStore><source "
                "file='/nfs/base'/></backingStore></disk>"
                "<disk><source file='/var/local.qcow2'/></disk>"
                "<disk><source dev='/dev/sdb'/></disk>"
                "<disk><source file='/nfs/quorum'/><shareable/></disk>"
                "<disk><source file='/nfs/data'/><readonly/></disk>"
                "<disk device='cdrom'><source file='/nfs/setup.iso'/></disk>"
                "<disk><source protocol='rbd' name='pool/web'><host name='m2' port='6789'/><host name='m1' "
                "port='6789'/></source></disk>"
                "<disk><source protocol='nbd'><host name='localhost' port='10809'/></source></disk>"
                "</devices></domain>";
        _cleanup_free_ char *all = domain_disks(xml);
        _cleanup_free_ char *shared =
                domain_disks_shared_by(xml,
                                       "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
                                       "2 1 0:40 / /nfs rw - nfs4 filer:/vms rw,addr=192.0.2.9\n");

        assert_string_equal(all, "/nfs/root.qcow2\n/var/local.qcow2\n/dev/sdb\nrbd://m1:6789/pool/web");
        assert_string_equal(shared, "/nfs/root.qcow2\nrbd://m1:6789/pool/web");
        assert_null(domain_disks("<domain"));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(only_a_refusal_stops_a_start_and_the_hook_says_why),
                cmocka_unit_test(an_agent_that_is_silent_lets_the_start_through),
                cmocka_unit_test(a_vm_that_is_being_moved_starts_only_with_the_agents_consent),
                cmocka_unit_test(no_other_operation_asks),
                cmocka_unit_test(
                        an_incoming_migration_excuses_one_start_of_that_vm_and_a_restore_is_told_apart),
                cmocka_unit_test(only_disks_that_one_vm_writes_to_on_shared_storage_are_told_to_peers),
        };

        return cmocka_run_group_tests(tests, set_up, tear_down);
}
