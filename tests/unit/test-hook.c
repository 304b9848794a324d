/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The hook runs here as libvirt runs it: in a process of its own, with pipes for its input and output. */

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "hooks/hook.h"
#include "hooks/spool.h"
#include "tests/unit/caps.h"
#include "tests/unit/test.h"

#define VM_ID "0b5e1d0c-52f1-4c3e-9a55-6f1f4c7e2a90"
#define XML_HEAD                                                                                   \
        "<domain type='kvm'>\n  <name>web</name>\n  <uuid>" VM_ID "</uuid>\n"                      \
        "  <metadata><m:vm xmlns:m='urn:m'><uuid>1</uuid><devices>2</devices></m:vm></metadata>\n" \
        "  <memory unit='KiB'>65536</memory>\n  <vcpu>2</vcpu>\n  "
#define XML XML_HEAD "<devices>\n    <graphics type='vnc' passwd='sesame'/>\n  </devices>\n</domain>\n"
#define STOP_LINE(reason) "2026-01-01 10:00:00.000+0000: shutting down, reason=" reason "\n"
#define ARGS(...) ((const char *[]){ "larsd-hook", __VA_ARGS__, NULL })

enum {
        OTHER_USER = 12345,
        PATIENCE_SEC = 120,
};

static char *directory;
static HookPaths paths;
static int spool_fd;

typedef struct HookProcess {
        pid_t pid;
        int input_fd;
        int output_fd;
} HookProcess;

static int set_up(_unused_ void **state) {
        directory = g_dir_make_tmp("larsd-hook-XXXXXX", NULL);
        paths = (HookPaths){
                .spool = xasprintf("%s/spool", directory),
                .qemu_logs = directory,
                .shutdown_flag = xasprintf("%s/nologin", directory),
        };
        spool_fd = spool_create(paths.spool);
        return spool_fd < 0;
}

static void remove_directory(const char *path) {
        g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);

        for (const char *name; listing && (name = g_dir_read_name(listing));) {
                _cleanup_free_ char *file = xasprintf("%s/%s", path, name);
                unlink(file);
        }
        rmdir(path);
}

static int tear_down(_unused_ void **state) {
        close(spool_fd);
        remove_directory(paths.spool);
        remove_directory(directory);
        free((char *) paths.spool);
        free((char *) paths.shutdown_flag);
        g_free(directory);
        return 0;
}

static void put_file(const char *name, const char *text) {
        _cleanup_free_ char *path = xasprintf("%s/%s", directory, name);

        unlink(path);
        assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

/* `prepare`, if given, runs in the hook's process. */
static HookProcess start_hook(const char **argv, void (*prepare)(void)) {
        int input[2], output[2];
        assert_return_code(pipe(input), errno);
        assert_return_code(pipe(output), errno);

        fflush(NULL);
        pid_t pid = fork();
        assert_return_code(pid, errno);
        if (pid == 0) {
                dup2(input[0], STDIN_FILENO);
                dup2(output[1], STDOUT_FILENO);
                dup2(output[1], STDERR_FILENO);
                closefrom(STDERR_FILENO + 1);
                if (prepare)
                        prepare();
                hook_run(&paths, (int) g_strv_length((char **) argv), (char **) argv);
                _exit(EXIT_SUCCESS);
        }
        close(input[0]);
        close(output[1]);
        return (HookProcess){ pid, input[1], output[0] };
}

static void feed(const HookProcess *call, const char *text) {
        ssize_t written = write(call->input_fd, text, strlen(text));

        assert_true(written >= 0 || errno == EPIPE);
}

/* All that libvirt sees. It needs no end of the input, so a hook that waits for one hangs the test. */
static void assert_silent_success(const HookProcess *call) {
        char byte;
        int status;

        assert_int_equal(read(call->output_fd, &byte, 1), 0);
        close(call->output_fd);
        assert_int_equal(waitpid(call->pid, &status, 0), call->pid);
        assert_int_equal(status, 0);
}

/* The workers are orphans by now, and so have become this process's children. Returns how many failed. */
static int reap_workers(void) {
        int failures = 0;

        for (int status; wait(&status) > 0;)
                failures += status != 0;
        return failures;
}

static void run_prepared_hook(const char **argv, const char *input, void (*prepare)(void)) {
        HookProcess call = start_hook(argv, prepare);

        feed(&call, input);
        close(call.input_fd);
        assert_silent_success(&call);
        assert_int_equal(reap_workers(), 0);
}

static void run_hook(const char **argv, const char *input) {
        run_prepared_hook(argv, input, NULL);
}

/* Partial ones too. */
static int count_files(void) {
        g_autoptr(GDir) listing = g_dir_open(paths.spool, 0, NULL);
        int count = 0;

        while (g_dir_read_name(listing))
                count++;
        return count;
}

static SpoolEvent *take_event(void) {
        _cleanup_(spool_list_freep) char **files = NULL;
        SpoolEvent *event = NULL;

        assert_true(spool_list(spool_fd, &files) > 0);
        assert_int_equal(spool_read(spool_fd, files[0], &event), 0);
        assert_int_equal(spool_remove(spool_fd, files[0]), 0);
        return event;
}

static void assert_next(SpoolKind kind, const char *reason) {
        _cleanup_free_ SpoolEvent *event = take_event();

        assert_int_equal(event->kind, kind);
        assert_string_equal(event->reason, reason);
}

TEST(a_start_is_spooled_with_its_time_and_without_passwords) {
        g_autofree char *boot_id = NULL;
        assert_true(g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot_id, NULL, NULL));

        gint64 before_usec = g_get_real_time(), uptime_usec = g_get_monotonic_time();
        run_hook(ARGS("Zoë's \"db\" a=b", "started", "begin", "-"), XML);

        _cleanup_free_ SpoolEvent *event = take_event();
        assert_int_equal(event->kind, SPOOL_STARTED);
        assert_string_equal(event->name, "Zoë's \"db\" a=b");
        assert_string_equal(event->vm_id, VM_ID);
        assert_string_equal(event->xml, XML_HEAD "</domain>");
        assert_string_equal(event->boot_id, g_strchomp(boot_id));
        assert_in_range(event->realtime_usec, before_usec, g_get_real_time());
        assert_true(event->boottime_usec >= (uint64_t) uptime_usec);
}

TEST(a_stay_gives_its_arrival_start_and_stop_in_order) {
        static const char *const calls[] = { "migrate", "prepare", "start",   "started", "reconnect",
                                             "attach",  "stopped", "release", "restore", "unheard-of" };

        for (size_t i = 0; i < ELEMENTSOF(calls); i++)
                run_hook(ARGS("web", calls[i], "begin", "-"), XML);
        assert_next(SPOOL_ARRIVING, "migrate");
        assert_next(SPOOL_STARTED, "");
        assert_next(SPOOL_STOPPED, "");
        assert_next(SPOOL_ARRIVING, "restore");
        assert_int_equal(count_files(), 0);
}

TEST(the_reason_for_a_stop_is_libvirts_argument_before_its_log) {
        put_file("web.log", STOP_LINE("destroyed"));
        run_hook(ARGS("web", "release", "end", "from-snapshot"), XML);
        assert_next(SPOOL_STOPPED, "from-snapshot");
}

TEST(the_logs_last_reason_counts_unless_a_start_follows_it) {
        _cleanup_free_ char *long_log = xasprintf(
                "%20000s\n" STOP_LINE("saved") STOP_LINE("migrated") "qemu: terminating on signal 15\n", "");

        put_file("web.log", long_log);
        run_hook(ARGS("web", "release", "end", "-"), XML);
        assert_next(SPOOL_STOPPED, "migrated");

        put_file("web.log",
                 STOP_LINE("saved") "2026-01-01 11:00:00.000+0000: starting up libvirt version\n");
        run_hook(ARGS("web", "release", "end", "-"), XML);
        assert_next(SPOOL_STOPPED, "");
}

TEST(a_stop_during_the_hosts_shutdown_is_marked) {
        run_hook(ARGS("web", "release", "end", "shutdown"), XML);
        put_file("nologin", "");
        run_hook(ARGS("web", "release", "end", "shutdown"), XML);

        _cleanup_free_ SpoolEvent *before = take_event(), *during = take_event();
        assert_false(before->host_stopping);
        assert_true(during->host_stopping);
}

TEST(missing_arguments_spool_nothing) {
        run_hook((const char *[]){ NULL }, "");
        run_hook(ARGS("web"), XML);
        assert_int_equal(count_files(), 0);
}

static void close_input(void) {
        close(STDIN_FILENO);
}

static void open_endless_input(void) {
        dup2(open("/dev/urandom", O_RDONLY), STDIN_FILENO);
}

static void assert_next_has_no_xml(const char *name, const char *vm_id) {
        _cleanup_free_ SpoolEvent *event = take_event();

        assert_string_equal(event->name, name);
        assert_string_equal(event->vm_id, vm_id);
        assert_string_equal(event->xml, "");
}

TEST(bad_input_still_gives_an_event) {
        _cleanup_free_ char *huge =
                xasprintf("<domain><uuid>" VM_ID "</uuid>%100000s<devices></domain>", "");

        run_prepared_hook(ARGS("closed", "started"), "", close_input);
        assert_next_has_no_xml("closed", "");
        run_prepared_hook(ARGS("endless", "started"), "", open_endless_input);
        assert_next_has_no_xml("endless", "");
        run_hook(ARGS("cut short", "started"), XML_HEAD "<devices>");
        assert_next_has_no_xml("cut short", VM_ID);
        run_hook(ARGS("huge", "started"), huge);
        assert_next_has_no_xml("huge", VM_ID);
        run_hook(ARGS("two\nvm-id=lines", "started"), "<uuid>");
        assert_next_has_no_xml("two", "");
}

TEST(late_input_holds_nobody_up_and_is_not_lost) {
        HookProcess call = start_hook(ARGS("web", "started"), NULL);

        assert_silent_success(&call);
        feed(&call, XML);
        close(call.input_fd);
        assert_int_equal(reap_workers(), 0);

        _cleanup_free_ SpoolEvent *event = take_event();
        assert_string_equal(event->xml, XML_HEAD "</domain>");
}

TEST(input_that_never_ends_leaves_no_process_behind) {
        HookProcess call = start_hook(ARGS("web", "started"), NULL);

        feed(&call, XML_HEAD);
        assert_silent_success(&call);
        assert_int_equal(reap_workers(), 0);
        close(call.input_fd);
        assert_next_has_no_xml("web", VM_ID);
}

TEST(signals_do_not_fail_the_hook) {
        static const int signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGALRM, SIGTERM, SIGUSR1 };
        HookProcess call = start_hook(ARGS("web", "started"), NULL);
        char byte;

        /* Once its output has closed, the hook has begun. */
        assert_int_equal(read(call.output_fd, &byte, 1), 0);
        for (size_t i = 0; i < ELEMENTSOF(signals); i++)
                kill(call.pid, signals[i]);
        close(call.input_fd);
        assert_silent_success(&call);
        assert_int_equal(reap_workers(), 0);
}

static void allow_only_short_files(void) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 64, 64 });
}

TEST(a_write_that_fails_leaves_no_file) {
        run_prepared_hook(ARGS("web", "started"), XML, allow_only_short_files);
        assert_int_equal(count_files(), 0);
}

TEST(nothing_is_written_where_no_agent_has_run_or_through_a_link) {
        assert_return_code(rmdir(paths.spool), errno);
        run_hook(ARGS("web", "started"), XML);
        assert_int_equal(access(paths.spool, F_OK), -1);

        assert_return_code(symlink(directory, paths.spool), errno);
        run_hook(ARGS("web", "started"), XML);
        assert_int_equal(count_files(), 1); /* the link itself */
}

TEST(a_full_spool_takes_no_more_until_there_is_room) {
        put_file("spool/0.event", "");
        for (int i = 1; i < SPOOL_FILES_MAX; i++) {
                _cleanup_free_ char *name = xasprintf("%d.event", i);
                assert_return_code(linkat(spool_fd, "0.event", spool_fd, name, 0), errno);
        }
        run_hook(ARGS("web", "started"), XML);
        assert_int_equal(count_files(), SPOOL_FILES_MAX);

        assert_int_equal(spool_remove(spool_fd, "0.event"), 0);
        run_hook(ARGS("web", "started"), XML);
        assert_int_equal(count_files(), SPOOL_FILES_MAX);
}

TEST(only_the_agents_user_can_read_an_event) {
        _cleanup_(spool_list_freep) char **files = NULL;
        uid_t agent = geteuid() == 0 ? OTHER_USER : geteuid();
        struct stat status;

        /* Root in a user namespace may have no other user to give it to. */
        if (fchown(spool_fd, agent, (gid_t) -1) < 0)
                skip();
        run_hook(ARGS("web", "started"), XML);
        assert_int_equal(spool_list(spool_fd, &files), 1);
        assert_return_code(fstatat(spool_fd, files[0], &status, 0), errno);
        assert_int_equal(status.st_uid, agent);
        assert_int_equal(status.st_mode & 0777, 0600);
}

static int read_as_event(const char *text) {
        _cleanup_free_ SpoolEvent *event = NULL;

        put_file("spool/1.event", text);
        return spool_read(spool_fd, "1.event", &event);
}

TEST(the_reader_skips_new_keys_and_refuses_damage_and_other_versions) {
#define LINES "kind=started\nrealtime-usec=1\nboottime-usec=2\nxml-bytes=4\n"
        assert_int_equal(read_as_event("larsd-spool=1\ncolour=blue\n" LINES "\n<a/>"), 0);
        assert_int_equal(read_as_event("larsd-spool=2\n" LINES "\n<a/>"), -EPROTONOSUPPORT);
        assert_int_equal(read_as_event("larsd-spool=1\n" LINES "\n<a"), -EBADMSG);
        assert_int_equal(read_as_event("larsd-spool=1\n" LINES), -EBADMSG);
        assert_int_equal(read_as_event("larsd-spool=1\nkind=odd\n" LINES "\n<a/>"), -EBADMSG);
        assert_int_equal(read_as_event("larsd-spool=1\nrealtime-usec=-1\n" LINES "\n<a/>"), -EBADMSG);
        assert_int_equal(read_as_event("\n\n"), -EBADMSG);
        assert_int_equal(read_as_event(""), -EBADMSG);
}

TEST(a_partial_file_is_never_listed_and_goes_once_abandoned) {
        _cleanup_(spool_list_freep) char **files = NULL;

        put_file("spool/old.partial", "");
        put_file("spool/new.partial", "");
        assert_return_code(utimensat(spool_fd, "old.partial", (struct timespec[2]){}, 0), errno);
        assert_int_equal(spool_list(spool_fd, &files), 0);
        assert_int_equal(faccessat(spool_fd, "old.partial", F_OK, 0), -1);
        assert_int_equal(faccessat(spool_fd, "new.partial", F_OK, 0), 0);
}

int main(void) {
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
        const struct CMUnitTest tests[] = {
                CASE(a_start_is_spooled_with_its_time_and_without_passwords),
                CASE(a_stay_gives_its_arrival_start_and_stop_in_order),
                CASE(the_reason_for_a_stop_is_libvirts_argument_before_its_log),
                CASE(the_logs_last_reason_counts_unless_a_start_follows_it),
                CASE(a_stop_during_the_hosts_shutdown_is_marked),
                CASE(missing_arguments_spool_nothing),
                CASE(bad_input_still_gives_an_event),
                CASE(late_input_holds_nobody_up_and_is_not_lost),
                CASE(input_that_never_ends_leaves_no_process_behind),
                CASE(signals_do_not_fail_the_hook),
                CASE(a_write_that_fails_leaves_no_file),
                CASE(nothing_is_written_where_no_agent_has_run_or_through_a_link),
                CASE(a_full_spool_takes_no_more_until_there_is_room),
                CASE(only_the_agents_user_can_read_an_event),
                CASE(the_reader_skips_new_keys_and_refuses_damage_and_other_versions),
                CASE(a_partial_file_is_never_listed_and_goes_once_abandoned),
        };

        alarm(PATIENCE_SEC);
        signal(SIGPIPE, SIG_IGN);
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        return cmocka_run_group_tests(tests, NULL, NULL);
}
