/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "hooks/guard.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum {
        /* An offline migration leaves a mark that no "prepare" takes. */
        MARK_VALID_SEC = 600,
        MARK_NAME_BYTES = 32,
};

/* A VM's name may be as long as a file's, so the mark has its FNV-1a hash. */
static void name_mark(char mark[static MARK_NAME_BYTES], const char *operation, const char *name) {
        uint64_t hash = 0xcbf29ce484222325;

        for (; *name; name++)
                hash = (hash ^ (unsigned char) *name) * 0x100000001b3;
        snprintf(mark, MARK_NAME_BYTES, "%s-%016" PRIx64, operation, hash);
}

static bool take_mark(int directory_fd, const char *operation, const char *name) {
        char mark[MARK_NAME_BYTES];
        struct stat status;

        name_mark(mark, operation, name);
        if (fstatat(directory_fd, mark, &status, AT_SYMLINK_NOFOLLOW) < 0)
                return false;
        (void) unlinkat(directory_fd, mark, 0);
        return time(NULL) - status.st_mtime < MARK_VALID_SEC;
}

static void leave_mark(int directory_fd, const char *operation, const char *name) {
        char mark[MARK_NAME_BYTES];

        (void) take_mark(directory_fd, operation, name);
        name_mark(mark, operation, name);

        int fd = openat(directory_fd, mark, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd >= 0)
                close(fd);
}

static int connect_agent(const char *directory) {
        struct sockaddr_un address = { AF_UNIX };

        if (snprintf(address.sun_path, sizeof(address.sun_path), "%s/" GUARD_SOCKET, directory) >=
            (int) sizeof(address.sun_path))
                return -1;

        int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd < 0)
                return -1;

        /* Binding to no name has the kernel pick one, to which the agent can answer. */
        if (bind(fd, (struct sockaddr *) &address, sizeof(sa_family_t)) < 0 ||
            connect(fd, (struct sockaddr *) &address, sizeof(address)) < 0) {
                close(fd);
                return -1;
        }
        (void) setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ GUARD_QUESTION_BYTES_MAX }, sizeof(int));
        return fd;
}

static void send_question(int fd, char kind) {
        static char question[GUARD_QUESTION_BYTES_MAX];
        size_t length = 1;

        question[0] = kind;
        for (ssize_t n; length < sizeof(question) &&
                        (n = read(STDIN_FILENO, question + length, sizeof(question) - length)) > 0;)
                length += n;
        (void) send(fd, question, length, MSG_NOSIGNAL);
}

/* Input that is late happens to a worker, as for the spool. */
static bool ask(int fd, char kind) {
        char answer[GUARD_ANSWER_BYTES];
        ssize_t length = 0;

        pid_t worker = fork();
        if (worker < 0)
                return true;
        if (worker == 0) {
                close(STDOUT_FILENO);
                close(STDERR_FILENO);
                send_question(fd, kind);
                _exit(EXIT_SUCCESS);
        }

        if (poll(&(struct pollfd){ fd, POLLIN }, 1, GUARD_PATIENCE_MSEC) > 0)
                length = recv(fd, answer, sizeof(answer), 0);
        else
                (void) kill(worker, SIGKILL);
        if (length > 0)
                dprintf(STDERR_FILENO, "larsd refuses the start: %.*s\n", (int) length, answer);
        return length <= 0;
}

bool guard_allows(const char *directory, const char *name, const char *operation) {
        bool announces = streq(operation, "migrate") || streq(operation, "restore"), allowed = true;

        if (!directory || !(announces || streq(operation, "prepare")))
                return true;

        int directory_fd = open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (directory_fd < 0)
                return true;

        if (announces)
                leave_mark(directory_fd, operation, name);
        else if (!take_mark(directory_fd, "migrate", name)) {
                char kind = take_mark(directory_fd, "restore", name) ? GUARD_RESTORE : GUARD_START;
                int fd = connect_agent(directory);

                if (fd >= 0) {
                        allowed = ask(fd, kind);
                        close(fd);
                }
        }
        close(directory_fd);
        return allowed;
}
