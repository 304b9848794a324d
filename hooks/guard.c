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

#include "hooks/local-disks.h"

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

static void create_empty(int directory_fd, const char *name) {
        int fd = openat(directory_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

        if (fd >= 0)
                close(fd);
}

static void leave_note(int directory_fd, const char *operation, const char *name) {
        char note[NOTE_NAME_BYTES];

        (void) take_note(directory_fd, operation, name);
        name_note(note, operation, name);
        create_empty(directory_fd, note);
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

/* Gives "" if there is none. libvirt writes the domain's own UUID first, and escapes '<' in the name before
 * it. */
static void find_uuid(const char *xml, char uuid[static UUID_LENGTH + 1]) {
        static const char tag[] = "<uuid>";
        const char *found = strstr(xml, tag), *text = found ? found + strlen(tag) : "";

        uuid[0] = '\0';
        if (strspn(text, "0123456789abcdef-") == UUID_LENGTH)
                snprintf(uuid, UUID_LENGTH + 1, "%.*s", UUID_LENGTH, text);
}

static bool find_mark(const char *marks, const char *uuid, const char *suffix, char path[static PATH_MAX]) {
        return marks && !isempty(uuid) &&
               snprintf(path, PATH_MAX, "%s/%s%s", marks, uuid, suffix) < PATH_MAX &&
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

/* A start that libvirt is about to make. */
typedef struct GuardedStart {
        const HookPaths *paths;
        int boot_fd;
        const char *question;
        size_t length;
        char uuid[UUID_LENGTH + 1];
} GuardedStart;

/* Without an answer it prints `danger`. */
static bool gets_consent(const GuardedStart *start, const char *socket_name, const char *danger) {
        int fd = connect_agent(start->paths->guard, socket_name);
        ssize_t answered = ask(fd, start->question, start->length, CONSENT_PATIENCE_MSEC);

        if (fd >= 0)
                close(fd);
        if (answered < 0)
                dprintf(STDERR_FILENO,
                        "larsd refuses the start: %s, and larsd doesn't answer. Start larsd.\n",
                        danger);
        return answered == 0;
}

static bool marked_vm_may_start(const GuardedStart *start,
                                const char *socket_name,
                                const char *danger,
                                const char *mark) {
        if (gets_consent(start, socket_name, danger))
                return true;

        dprintf(STDERR_FILENO, "If you are sure that no other host has the VM, remove %s.\n", mark);
        return false;
}

static bool awaits_clearance(const GuardedStart *start) {
        return faccessat(start->boot_fd, CLEARED_MARK, F_OK, 0) < 0 &&
               !has_only_local_disks(start->question);
}

static bool uncleared_vm_may_start(const GuardedStart *start) {
        if (gets_consent(start,
                         HELD_SOCKET,
                         "This VM may have been recovered on another host (GuardDuplicates=strict)"))
                return true;

        dprintf(STDERR_FILENO,
                "If you are sure that none of this host's VMs was recovered, run \"touch %s/" CLEARED_MARK
                "\".\n",
                start->paths->boot);
        return false;
}

/* The note comes before the question, so that an agent which is just starting misses neither. */
static bool is_held(const GuardedStart *start, bool strict) {
        char mark[PATH_MAX], note[UUID_LENGTH + sizeof(HELD_SUFFIX)];
        bool marked = find_mark(start->paths->recovered_marks, start->uuid, "", mark);

        snprintf(note, sizeof(note), "%s" HELD_SUFFIX, start->uuid);
        if (marked || (strict && awaits_clearance(start))) {
                if (!isempty(start->uuid))
                        create_empty(start->boot_fd, note);
                if (marked ? !marked_vm_may_start(start,
                                                  HELD_SOCKET,
                                                  "Another host has claimed this VM in a recovery",
                                                  mark)
                           : !uncleared_vm_may_start(start))
                        return true;
        }
        (void) unlinkat(start->boot_fd, note, 0);
        return false;
}

static bool may_start(const HookPaths *paths, int boot_fd, char kind) {
        static char question[GUARD_QUESTION_BYTES_MAX];
        GuardedStart start = { paths, boot_fd, question };
        bool strict = paths->strict_mark && access(paths->strict_mark, F_OK) == 0, allowed = true;
        char mark[PATH_MAX];

        int fd = connect_agent(paths->guard, GUARD_SOCKET);
        if (fd >= 0 || strict || has_entries(paths->move_marks) || has_entries(paths->recovered_marks)) {
                start.length = read_question(question, kind);
                find_uuid(question, start.uuid);

                if (is_held(&start, strict))
                        allowed = false;
                else if (find_mark(paths->move_marks, start.uuid, LEAVING_SUFFIX, mark))
                        allowed = marked_vm_may_start(
                                &start, LEAVING_SOCKET, "This VM was being moved from this host", mark);
                else
                        allowed = ask(fd, question, start.length, GUARD_PATIENCE_MSEC) <= 0;
        }
        if (fd >= 0)
                close(fd);
        return allowed;
}

bool guard_allows(const HookPaths *paths, const char *name, const char *operation) {
        bool announces = streq(operation, "migrate") || streq(operation, "restore"), allowed = true;

        if (!paths->guard || !(announces || streq(operation, "prepare")))
                return true;

        /* After a boot it is missing until the agent starts, which then takes it over. */
        (void) mkdir(paths->boot, 0700);

        int boot_fd = open(paths->boot, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (announces)
                leave_note(boot_fd, operation, name);
        else if (!take_note(boot_fd, "migrate", name))
                allowed = may_start(
                        paths, boot_fd, take_note(boot_fd, "restore", name) ? GUARD_RESTORE : GUARD_START);
        if (boot_fd >= 0)
                close(boot_fd);
        return allowed;
}
