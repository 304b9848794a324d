/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Handles one call from libvirt: records it in the spool, and has a VM's start checked.
 *
 * libvirt waits for a hook, takes its output for a domain's new XML, and answers its failure by aborting the
 * operation or killing the VM. So the process that libvirt sees does next to nothing: it forks a worker that
 * has no output, waits a moment for it, and succeeds. Input that is late, a disk that hangs and a crash all
 * happen to the worker. It fails only when a start is refused; see guard.h. */

#include "hooks/hook.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "hooks/guard.h"

enum {
        /* The worker usually needs a tenth of this, so its file is there before libvirt goes on. */
        WAIT_NSEC = 5 * 1000 * 1000,
        /* After this the worker makes do with the input that it has, and after as long again it is ended. */
        WORKER_PATIENCE_SEC = 5,
        INPUT_BYTES_MAX = 1024 * 1024,
        /* Room for the line that gives the reason, and for what QEMU prints after it. */
        LOG_TAIL_BYTES = 4096,
        WORD_BYTES = 40, /* a UUID, or a reason */
};

typedef struct HookOperation {
        const char *name;
        SpoolKind kind;
} HookOperation;

/* "release" follows every "stopped", and is the one that newer libvirts give a reason. */
static const HookOperation operations[] = {
        { "migrate", SPOOL_ARRIVING },
        { "restore", SPOOL_ARRIVING },
        { "started", SPOOL_STARTED },
        { "release", SPOOL_STOPPED },
};

static const HookOperation *find_operation(const char *name) {
        for (size_t i = 0; i < ELEMENTSOF(operations); i++)
                if (streq(operations[i].name, name))
                        return &operations[i];
        return NULL;
}

static uint64_t clock_usec(clockid_t clock) {
        struct timespec now = {};

        clock_gettime(clock, &now);
        return (uint64_t) now.tv_sec * 1000000 + (uint64_t) now.tv_nsec / 1000;
}

static char *find_last(char *text, const char *part) {
        char *last = NULL;

        for (char *found = strstr(text, part); found; found = strstr(found + 1, part))
                last = found;
        return last;
}

static void copy_word(const char *text, char word[static WORD_BYTES]) {
        size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEF0123456789-");

        snprintf(word, WORD_BYTES, "%.*s", length < WORD_BYTES ? (int) length : 0, text);
}

/* Reads until the end, an error or a signal, and always leaves a string. */
static void read_text(int fd, char *text, size_t size) {
        size_t length = 0;

        for (ssize_t n; length < size - 1 && (n = read(fd, text + length, size - 1 - length)) > 0;)
                length += n;
        text[length] = '\0';
}

static void read_tail(const char *path, char *text, size_t size) {
        text[0] = '\0';

        int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
                return;

        /* This fails on a short file, which is then read from its start. */
        (void) lseek(fd, -(off_t) (size - 1), SEEK_END);
        read_text(fd, text, size);
        close(fd);
}

static void read_boot_id(char boot_id[static WORD_BYTES]) {
        char text[WORD_BYTES];

        read_tail("/proc/sys/kernel/random/boot_id", text, sizeof(text));
        copy_word(text, boot_id);
}

static void find_logged_reason(const char *directory, const char *name, char reason[static WORD_BYTES]) {
        static const char stop_marker[] = ": shutting down, reason=";
        char path[PATH_MAX], tail[LOG_TAIL_BYTES];

        if (strchr(name, '/') || snprintf(path, sizeof(path), "%s/%s.log", directory, name) >= PATH_MAX)
                return;
        read_tail(path, tail, sizeof(tail));

        /* A line that a start follows is about an earlier run. */
        const char *line = find_last(tail, stop_marker);
        if (line && !strstr(line, ": starting up "))
                copy_word(line + strlen(stop_marker), reason);
}

/* libvirt writes the domain's own UUID first, and escapes '<' in the name before it. */
static void find_vm_id(const char *xml, char vm_id[static WORD_BYTES]) {
        static const char tag[] = "<uuid>";

        const char *found = strstr(xml, tag);
        if (found)
                copy_word(found + strlen(tag), vm_id);
}

/* The devices are most of the XML, and hold its passwords. Metadata may have an element of the same name,
 * but comes earlier. XML with no such element was cut short, and is dropped. */
static void cut_devices(char *xml) {
        static const char end[] = "</domain>"; /* no longer than what it replaces */

        char *devices = find_last(xml, "<devices>");
        if (devices && strstr(devices, end))
                memcpy(devices, end, sizeof(end));
        else
                xml[0] = '\0';
}

/* The handler is used up by the first alarm, which only ends a read. The second ends the worker. */
static void on_alarm(_unused_ int number) {
        alarm(WORKER_PATIENCE_SEC);
}

static void limit_lifetime(void) {
        const struct sigaction action = { .sa_handler = on_alarm, .sa_flags = SA_RESETHAND };
        sigset_t alarms;

        sigaction(SIGALRM, &action, NULL);
        sigemptyset(&alarms);
        sigaddset(&alarms, SIGALRM);
        sigprocmask(SIG_UNBLOCK, &alarms, NULL);
        alarm(WORKER_PATIENCE_SEC);
}

void hook_spool(const HookPaths *paths, SpoolEvent event, int input_fd) {
        static char xml[INPUT_BYTES_MAX];
        char boot_id[WORD_BYTES], vm_id[WORD_BYTES] = "", reason[WORD_BYTES] = "";

        copy_word(strempty(event.reason), reason);
        if (event.kind == SPOOL_STOPPED) {
                if (isempty(reason))
                        find_logged_reason(paths->qemu_logs, event.name, reason);
                event.host_stopping = access(paths->shutdown_flag, F_OK) == 0;
        }

        read_text(input_fd, xml, sizeof(xml));
        find_vm_id(xml, vm_id);
        cut_devices(xml);
        read_boot_id(boot_id);

        event.boot_id = boot_id;
        event.vm_id = vm_id;
        event.reason = reason;
        event.xml = xml;

        int spool_fd = open(paths->spool, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (spool_fd < 0)
                return;

        /* There is nobody to tell of a failure. The agent finds out from libvirt what it has missed. */
        (void) spool_write(spool_fd, &event);
        close(spool_fd);
}

/* libvirt waits for as long as any process holds the hook's output open. */
static void drop_output(void) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
}

static void await_worker(void) {
        const struct timespec timeout = { .tv_nsec = WAIT_NSEC };
        sigset_t children;

        sigemptyset(&children);
        sigaddset(&children, SIGCHLD);
        (void) sigtimedwait(&children, NULL, &timeout);
}

int hook_run(const HookPaths *paths, int argc, char *const argv[]) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_SETMASK, &all, NULL);

        if (argc > 2 && !guard_allows(paths, argv[1], argv[2]))
                return EXIT_FAILURE;

        const HookOperation *operation = argc > 2 ? find_operation(argv[2]) : NULL;
        if (!operation)
                return EXIT_SUCCESS;

        const char *extra = argc > 4 && !streq(argv[4], "-") ? argv[4] : "";
        const SpoolEvent event = {
                .kind = operation->kind,
                .realtime_usec = clock_usec(CLOCK_REALTIME),
                .boottime_usec = clock_usec(CLOCK_BOOTTIME),
                .name = argv[1],
                .reason = operation->kind == SPOOL_ARRIVING ? operation->name : extra,
        };

        drop_output();
        pid_t worker = fork();
        if (worker == 0) {
                limit_lifetime();
                hook_spool(paths, event, STDIN_FILENO);
                _exit(EXIT_SUCCESS);
        }
        if (worker > 0)
                await_worker();
        return EXIT_SUCCESS;
}
