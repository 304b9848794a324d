/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Decides whether a start needs the agent's consent, and asks for it. */

#include "hooks/guard.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum {
        /* The note that a migration is arriving expires, since an offline migration has no "prepare" to
         * remove it. */
        NOTE_VALID_SEC = 600,
        NOTE_NAME_BYTES = 32,
        UUID_LENGTH = 36,
};

/* An empty file notes that a migration or a restore is arriving, for the "prepare" that follows. A VM's name
 * may be as long as a file's, so the note is named by its FNV-1a hash. */
static void name_note(char note[static NOTE_NAME_BYTES], const char *operation, const char *name) {
        uint64_t hash = 0xcbf29ce484222325;

        for (; *name; name++)
                hash = (hash ^ (unsigned char) *name) * 0x100000001b3;
        snprintf(note, NOTE_NAME_BYTES, "%s-%016" PRIx64, operation, hash);
}

static bool take_note(int directory_fd, const char *operation, const char *name) {
        char note[NOTE_NAME_BYTES];
        struct stat status;

        name_note(note, operation, name);
        if (fstatat(directory_fd, note, &status, AT_SYMLINK_NOFOLLOW) < 0)
                return false;
        (void) unlinkat(directory_fd, note, 0);
        return time(NULL) - status.st_mtime < NOTE_VALID_SEC;
}

static void leave_note(int directory_fd, const char *operation, const char *name) {
        char note[NOTE_NAME_BYTES];

        (void) take_note(directory_fd, operation, name);
        name_note(note, operation, name);

        int fd = openat(directory_fd, note, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd >= 0)
                close(fd);
}

static int connect_agent(const char *directory, const char *name) {
        struct sockaddr_un address = { AF_UNIX };

        if (snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s", directory, name) >=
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

static bool is_readable(int fd, int patience_msec) {
        return poll(&(struct pollfd){ fd, POLLIN }, 1, patience_msec) > 0;
}

/* Returns its length. Input that is late is left out. */
static size_t read_question(char question[static GUARD_QUESTION_BYTES_MAX], char kind) {
        size_t length = 1;

        question[0] = kind;
        for (ssize_t n;
             length < GUARD_QUESTION_BYTES_MAX - 1 && is_readable(STDIN_FILENO, GUARD_PATIENCE_MSEC) &&
             (n = read(STDIN_FILENO, question + length, GUARD_QUESTION_BYTES_MAX - 1 - length)) > 0;)
                length += n;
        question[length] = '\0';
        return length;
}

static bool has_entries(const char *path) {
        DIR *directory = path ? opendir(path) : NULL;
        bool found = false;

        for (const struct dirent *entry; directory && !found && (entry = readdir(directory));)
                found = entry->d_name[0] != '.';
        if (directory)
                closedir(directory);
        return found;
}

/* libvirt writes the domain's own UUID first, and escapes '<' in the name before it. */
static bool find_leaving_mark(const char *marks, const char *xml, char path[static PATH_MAX]) {
        static const char tag[] = "<uuid>";
        const char *found = strstr(xml, tag), *uuid = found ? found + strlen(tag) : "";

        return marks && strspn(uuid, "0123456789abcdef-") == UUID_LENGTH &&
               snprintf(path, PATH_MAX, "%s/%.*s" LEAVING_SUFFIX, marks, UUID_LENGTH, uuid) < PATH_MAX &&
               access(path, F_OK) == 0;
}

/* Returns the length of the refusal, which it prints; 0 for consent; or -1 for no answer. */
static ssize_t ask(int fd, const char *question, size_t length, int patience_msec) {
        char answer[GUARD_ANSWER_BYTES];

        if (fd < 0 || send(fd, question, length, MSG_NOSIGNAL) < 0 || !is_readable(fd, patience_msec))
                return -1;

        ssize_t answered = recv(fd, answer, sizeof(answer), 0);
        if (answered > 0)
                dprintf(STDERR_FILENO, "larsd refuses the start: %.*s\n", (int) answered, answer);
        return answered;
}

static bool
leaving_vm_may_start(const char *directory, const char *mark, const char *question, size_t length) {
        int fd = connect_agent(directory, LEAVING_SOCKET);
        ssize_t answered = ask(fd, question, length, LEAVING_PATIENCE_MSEC);

        if (fd >= 0)
                close(fd);
        if (answered < 0)
                dprintf(STDERR_FILENO,
                        "larsd refuses the start: This VM was being moved from this host, and larsd doesn't "
                        "answer. Start larsd.\n");
        if (answered != 0)
                dprintf(STDERR_FILENO, "If you are sure that no other host has the VM, remove %s.\n", mark);
        return answered == 0;
}

static bool may_start(const char *directory, const char *marks, char kind) {
        static char question[GUARD_QUESTION_BYTES_MAX];
        char mark[PATH_MAX];
        bool allowed = true;

        int fd = connect_agent(directory, GUARD_SOCKET);
        if (fd >= 0 || has_entries(marks)) {
                size_t length = read_question(question, kind);

                allowed = find_leaving_mark(marks, question, mark)
                                  ? leaving_vm_may_start(directory, mark, question, length)
                                  : ask(fd, question, length, GUARD_PATIENCE_MSEC) <= 0;
        }
        if (fd >= 0)
                close(fd);
        return allowed;
}

bool guard_allows(const char *directory, const char *marks, const char *name, const char *operation) {
        bool announces = streq(operation, "migrate") || streq(operation, "restore"), allowed = true;

        if (!directory || !(announces || streq(operation, "prepare")))
                return true;

        /* After a boot the directory is missing until the agent starts. */
        int directory_fd = open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (announces)
                leave_note(directory_fd, operation, name);
        else if (!take_note(directory_fd, "migrate", name))
                allowed = may_start(directory,
                                    marks,
                                    take_note(directory_fd, "restore", name) ? GUARD_RESTORE : GUARD_START);
        if (directory_fd >= 0)
                close(directory_fd);
        return allowed;
}
