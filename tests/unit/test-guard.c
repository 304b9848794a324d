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
#include "hooks/local-disks.h"
#include "tests/unit/test.h"

#define UUID "7f3b9c52-6e1a-4d08-b2c4-95a8d0e7f613"
#define XML "<domain><name>web</name><uuid>" UUID "</uuid></domain>"

static char *directory, *strict_mark;
static struct sockaddr_un address = { AF_UNIX };
static int agent_fd;
static char question[256], complaint[512];

static int set_up(_unused_ void **state) {
        directory = g_dir_make_tmp("larsd-guard-XXXXXX", NULL);
        g_snprintf(address.sun_path, sizeof address.sun_path, "%s/" GUARD_SOCKET, directory);
        strict_mark = xasprintf("%s/strict", directory);
        agent_fd = socket(AF_UNIX, SOCK_DGRAM, 0);
        return bind(agent_fd, (struct sockaddr *) &address, sizeof address);
}

static int tear_down(_unused_ void **state) {
        close(agent_fd);
        unlink(address.sun_path);

        int r = rmdir(directory); /* no mark is left */
        free(strict_mark);
        g_free(directory);
        return r;
}

/* With an `answer` the agent must be asked. Gives the hook's exit status. */
static int call(const char *name, const char *operation, const char *answer) {
        const HookPaths paths = { "/nonexistent",
                                  "/nonexistent",
                                  "/nonexistent",
                                  .guard = directory,
                                  .move_marks = directory,
                                  .boot = directory,
                                  .strict_mark = strict_mark,
                                  .recovered_marks = directory };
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

static void answer_at(const char *from, const char *to) {
        _cleanup_free_ char *old = xasprintf("%s/%s", directory, from),
                            *new = xasprintf("%s/%s", directory, to);

        assert_int_equal(rename(old, new), 0);
}

/* The hook refuses without an answer, names `way_out`, and keeps a note until it lets the VM start. */
static void assert_held(const char *way_out) {
        _cleanup_free_ char *note = xasprintf("%s/" UUID HELD_SUFFIX, directory);

        assert_int_equal(call("web", "prepare", NULL), EXIT_FAILURE);
        assert_contains(complaint, "larsd doesn't answer");
        assert_contains(complaint, way_out);

        answer_at(GUARD_SOCKET, HELD_SOCKET);
        assert_int_equal(call("web", "prepare", "It was recovered on b."), EXIT_FAILURE);
        assert_int_equal(access(note, F_OK), 0);
        assert_int_equal(call("web", "prepare", ""), EXIT_SUCCESS);
        assert_int_equal(access(note, F_OK), -1);
        answer_at(HELD_SOCKET, GUARD_SOCKET);
}

TEST(a_strict_guard_holds_a_vm_until_the_host_is_cleared_and_a_recovered_one_after_that_too) {
        _cleanup_free_ char *cleared = xasprintf("%s/" CLEARED_MARK, directory),
                            *mark = xasprintf("%s/" UUID, directory);

        assert_true(g_file_set_contents(strict_mark, "", 0, NULL));
        assert_held(cleared);

        assert_true(g_file_set_contents(cleared, "", 0, NULL));
        assert_int_equal(call("web", "prepare", NULL), EXIT_SUCCESS);

        assert_true(g_file_set_contents(mark, "", 0, NULL));
        assert_held(mark);
        assert_int_equal(unlink(strict_mark), 0);
        assert_held(mark);
        assert_int_equal(unlink(mark) | unlink(cleared), 0);
}

/* /dev/shm is local on any machine. */
TEST(only_a_vm_whose_writable_disks_are_all_local_files_is_spared_the_wait) {
        static const struct {
                const char *devices; /* with @ for a local file */
                bool local;
        } cases[] = {
                { "<disk type='file'><source file='@'/></disk>", true },
                { "<disk type='file'><source file='@'/></disk><disk type='network'><source "
                  "protocol='nbd'/><readonly/></disk>",
                  true },
                { "<disk type='file'><source file='@'/></disk><disk type='network'><source "
                  "protocol='nbd'/></disk>",
                  false },
                { "<disk type='block'><source dev='@'/></disk>", false },
                { "<disk type='volume'><source pool='p' volume='v'/></disk>", false },
                { "<disk type='file'><source file='@.missing'/></disk>", false },
                { "<disk type='file'><source file='/proc/version'/></disk>", false },
                { "<disk type='file'><source file='/dev/null'/></disk>", false },
                { "<disk type='file'><source file='@'/><readonly/></disk>", false },
                { "<disk type='file'><source file='@'/>", false },
                { "", false },
        };
        char path[] = "/dev/shm/larsd-guard-XXXXXX";
        bool found[ELEMENTSOF(cases)];

        assert_int_equal(close(mkstemp(path)), 0);
        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                g_autoptr(GString) xml = g_string_new(NULL);

                g_string_printf(xml, "<domain><devices>%s</devices></domain>", cases[i].devices);
                g_string_replace(xml, "@", path, 0);
                found[i] = has_only_local_disks(xml->str);
        }
        unlink(path);
        for (size_t i = 0; i < ELEMENTSOF(cases); i++)
                if (found[i] != cases[i].local)
                        fail_msg("Misjudged: %s", cases[i].devices);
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
                cmocka_unit_test(
                        a_strict_guard_holds_a_vm_until_the_host_is_cleared_and_a_recovered_one_after_that_too),
                cmocka_unit_test(only_a_vm_whose_writable_disks_are_all_local_files_is_spared_the_wait),
                cmocka_unit_test(no_other_operation_asks),
                cmocka_unit_test(
                        an_incoming_migration_excuses_one_start_of_that_vm_and_a_restore_is_told_apart),
                cmocka_unit_test(only_disks_that_one_vm_writes_to_on_shared_storage_are_told_to_peers),
        };

        return cmocka_run_group_tests(tests, set_up, tear_down);
}
