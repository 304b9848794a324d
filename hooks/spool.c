/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Writes and reads the spool, a directory in which the hook leaves a file for each event.
 *
 * Both ends of the spool's format live here, so that they can't drift apart. */

#include "hooks/spool.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define VERSION_KEY "larsd-spool"
#define WHOLE_SUFFIX ".event"
#define PARTIAL_SUFFIX ".partial"

enum {
        /* A hook gives up after seconds, so a partial file of this age has no writer. */
        ABANDONED_SEC = 60,
        /* Keeps the lines within the room that SPOOL_FILE_BYTES_MAX leaves beside the XML. */
        VALUE_BYTES_MAX = 512,
        FILE_NAME_BYTES = 64,
};

static const char *const kind_names[] = {
        [SPOOL_ARRIVING] = "arriving",
        [SPOOL_STARTED] = "started",
        [SPOOL_STOPPED] = "stopped",
};

DEFINE_CLEANUP(DIR *, closedir)

static bool has_suffix(const char *file, const char *suffix) {
        return streq(strrchr(file, '.'), suffix);
}

/* A stream with a position of its own. */
static DIR *open_listing(int spool_fd) {
        int fd = openat(spool_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
                return NULL;

        DIR *listing = fdopendir(fd);
        if (!listing)
                close(fd);
        return listing;
}

int spool_create(const char *path) {
        if (mkdir(path, 0700) < 0 && errno != EEXIST)
                return -errno;

        int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        return fd < 0 ? -errno : fd;
}

int spool_remove(int spool_fd, const char *file) {
        return unlinkat(spool_fd, file, 0) < 0 && errno != ENOENT ? -errno : 0;
}

static void remove_if_abandoned(int spool_fd, const char *file) {
        struct stat status;

        if (fstatat(spool_fd, file, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            time(NULL) - status.st_mtime > ABANDONED_SEC)
                (void) spool_remove(spool_fd, file);
}

void spool_list_free(char **files) {
        for (char **file = files; file && *file; file++)
                free(*file);
        free(files);
}

static int compare_names(const void *a, const void *b) {
        return strcmp(*(char *const *) a, *(char *const *) b);
}

int spool_list(int spool_fd, char ***ret_files) {
        _cleanup_(closedirp) DIR *listing = open_listing(spool_fd);
        if (!listing)
                return -errno;

        /* Hooks that run at once can each take the last place, so there may be a few files too many. */
        const int count_max = 2 * SPOOL_FILES_MAX;
        _cleanup_(spool_list_freep) char **files = calloc(count_max + 1, sizeof(char *));
        if (!files)
                return -ENOMEM;

        int count = 0;
        for (const struct dirent *entry; count < count_max && (entry = readdir(listing));) {
                if (has_suffix(entry->d_name, PARTIAL_SUFFIX))
                        remove_if_abandoned(spool_fd, entry->d_name);
                if (!has_suffix(entry->d_name, WHOLE_SUFFIX))
                        continue;

                files[count] = strdup(entry->d_name);
                if (!files[count++])
                        return -ENOMEM;
        }

        qsort(files, count, sizeof(char *), compare_names);
        *ret_files = TAKE_PTR(files);
        return count;
}

/* The value of `key` among lines that each end in a NUL, or "". */
static const char *text_of(const char *lines, const char *key) {
        size_t length = strlen(key);

        for (const char *line = lines; *line; line += strlen(line) + 1)
                if (strncmp(line, key, length) == 0 && line[length] == '=')
                        return line + length + 1;
        return "";
}

static bool number_of(const char *lines, const char *key, uint64_t *ret_number) {
        const char *value = text_of(lines, key);
        if (isempty(value) || value[strspn(value, "0123456789")])
                return false;

        errno = 0;
        *ret_number = strtoull(value, NULL, 10);
        return errno == 0;
}

static bool kind_of(const char *lines, SpoolKind *ret_kind) {
        for (size_t kind = 0; kind < ELEMENTSOF(kind_names); kind++)
                if (streq(text_of(lines, "kind"), kind_names[kind])) {
                        *ret_kind = kind;
                        return true;
                }
        return false;
}

/* Cuts `text` up, and points the event into it. */
static int parse_event(char *text, SpoolEvent *event) {
        char *gap = strstr(text, "\n\n");
        if (!gap)
                return -EBADMSG;
        for (char *c = text; c <= gap + 1; c++)
                if (*c == '\n')
                        *c = '\0';

        uint64_t version, xml_bytes;
        if (!number_of(text, VERSION_KEY, &version))
                return -EBADMSG;
        if (version != SPOOL_VERSION)
                return -EPROTONOSUPPORT;

        *event = (SpoolEvent){
                .boot_id = text_of(text, "boot-id"),
                .vm_id = text_of(text, "vm-id"),
                .name = text_of(text, "name"),
                .reason = text_of(text, "reason"),
                .host_stopping = streq(text_of(text, "host-stopping"), "yes"),
                .xml = gap + 2,
        };
        if (!kind_of(text, &event->kind) || !number_of(text, "realtime-usec", &event->realtime_usec) ||
            !number_of(text, "boottime-usec", &event->boottime_usec) ||
            !number_of(text, "xml-bytes", &xml_bytes) || xml_bytes != strlen(event->xml))
                return -EBADMSG;
        return 0;
}

static int read_event(int fd, SpoolEvent **ret_event) {
        struct stat status;
        if (fstat(fd, &status) < 0)
                return -errno;
        if (!S_ISREG(status.st_mode) || status.st_size > SPOOL_FILE_BYTES_MAX)
                return -EBADMSG;

        _cleanup_free_ SpoolEvent *event = calloc(1, sizeof(SpoolEvent) + status.st_size + 1);
        if (!event)
                return -ENOMEM;

        char *text = (char *) (event + 1);
        if (read(fd, text, status.st_size) < 0)
                return -errno;

        int r = parse_event(text, event);
        if (r < 0)
                return r;

        *ret_event = TAKE_PTR(event);
        return 0;
}

int spool_read(int spool_fd, const char *file, SpoolEvent **ret_event) {
        int fd = openat(spool_fd, file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
                return -errno;

        int r = read_event(fd, ret_event);
        close(fd);
        return r;
}

static int check_room(int spool_fd) {
        _cleanup_(closedirp) DIR *listing = open_listing(spool_fd);
        if (!listing)
                return -errno;

        int count = 0;
        for (const struct dirent *entry; (entry = readdir(listing));)
                if (entry->d_name[0] != '.' && ++count >= SPOOL_FILES_MAX)
                        return -ENOBUFS;
        return 0;
}

static void print_line(FILE *stream, const char *key, const char *value) {
        size_t length = strcspn(strempty(value), "\n");

        fprintf(stream,
                "%s=%.*s\n",
                key,
                length < VALUE_BYTES_MAX ? (int) length : VALUE_BYTES_MAX,
                strempty(value));
}

static void print_event(FILE *stream, const SpoolEvent *event) {
        const char *xml = strlen(strempty(event->xml)) <= SPOOL_XML_BYTES_MAX ? strempty(event->xml) : "";

        fprintf(stream, VERSION_KEY "=%d\n", SPOOL_VERSION);
        print_line(stream, "kind", kind_names[event->kind]);
        fprintf(stream, "realtime-usec=%" PRIu64 "\n", event->realtime_usec);
        fprintf(stream, "boottime-usec=%" PRIu64 "\n", event->boottime_usec);
        print_line(stream, "boot-id", event->boot_id);
        print_line(stream, "vm-id", event->vm_id);
        print_line(stream, "name", event->name);
        print_line(stream, "reason", event->reason);
        print_line(stream, "host-stopping", event->host_stopping ? "yes" : "no");
        fprintf(stream, "xml-bytes=%zu\n\n%s", strlen(xml), xml);
}

/* Takes the descriptor over. */
static int fill_file(int fd, uid_t owner, const SpoolEvent *event) {
        FILE *stream = fchown(fd, owner, (gid_t) -1) < 0 ? NULL : fdopen(fd, "w");
        if (!stream) {
                int r = -errno;
                close(fd);
                return r;
        }

        print_event(stream, event);
        bool failed = ferror(stream);
        if (fclose(stream) != 0)
                return -errno;
        return failed ? -EIO : 0;
}

static void name_file(const SpoolEvent *event, const char *suffix, char name[static FILE_NAME_BYTES]) {
        snprintf(name, FILE_NAME_BYTES, "%020" PRIu64 "-%d%s", event->realtime_usec, (int) getpid(), suffix);
}

int spool_write(int spool_fd, const SpoolEvent *event) {
        struct stat directory;
        if (fstat(spool_fd, &directory) < 0)
                return -errno;

        int r = check_room(spool_fd);
        if (r < 0)
                return r;

        char partial[FILE_NAME_BYTES], whole[FILE_NAME_BYTES];
        name_file(event, PARTIAL_SUFFIX, partial);
        name_file(event, WHOLE_SUFFIX, whole);

        /* The hook is root in another user's directory: O_EXCL follows no link that was planted there. */
        int fd = openat(spool_fd, partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0)
                return -errno;

        r = fill_file(fd, directory.st_uid, event);
        if (r >= 0 && renameat(spool_fd, partial, spool_fd, whole) < 0)
                r = -errno;
        if (r < 0)
                (void) spool_remove(spool_fd, partial);
        return r;
}
