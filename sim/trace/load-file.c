/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Reads a trace's file through zlib, within limits on its size. */

#include "sim/trace/load-file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/text-file.h"

#define READ_BYTES (256 * KIB)
/* Several times the size of Azure's largest vmtable. */
#define TEXT_BYTES_MAX (4 * GIB)
/* gzip shrinks a trace about 5 times, and repeated bytes a thousand times. Small files are exempt. */
#define EXPANSION_MAX 100
#define EXPANSION_FREE_BYTES (16 * MIB)

_Static_assert(READ_BYTES <= TRACE_ROW_BYTES_MAX, "A line that is too long must span several reads.");

DEFINE_CLEANUP(gzFile, gzclose)

/* The bytes read so far, followed by a NUL. A GString would end the process if they didn't fit in memory. */
typedef struct LoadBuffer {
        const char *name; /* of the file */
        char *bytes;
        size_t length, capacity;
        size_t line_start; /* the offset of the last line */
} LoadBuffer;

static void load_buffer_done(LoadBuffer *buffer) {
        g_free(buffer->bytes);
}

static size_t last_line_number(const LoadBuffer *buffer) {
        size_t number = 1;

        for (size_t i = 0; i < buffer->line_start; i++)
                number += buffer->bytes[i] == '\n';
        return number;
}

static int not_text(const char *name, Error *error) {
        return error_set(error, -EINVAL, "%s is not text; save it as CSV, plain or gzip.", name);
}

static int too_large(const char *name, Error *error) {
        return error_set(error,
                         -EFBIG,
                         "%s holds more than %s of text; simulate a part of it.",
                         name,
                         FORMAT_SIZE(TEXT_BYTES_MAX));
}

static int make_room(LoadBuffer *buffer, Error *error) {
        if (buffer->length + READ_BYTES < buffer->capacity)
                return 0;

        size_t capacity = buffer->length + buffer->length / 4 + 2 * READ_BYTES;
        char *bytes = g_try_realloc(buffer->bytes, capacity);
        if (!bytes)
                return error_set(error,
                                 -ENOMEM,
                                 "%s doesn't fit in memory, after %s of text; simulate a part of it.",
                                 buffer->name,
                                 FORMAT_SIZE(buffer->length));
        buffer->bytes = bytes;
        buffer->capacity = capacity;
        return 0;
}

static bool is_line_end(char byte) {
        return byte == '\n' || byte == '\r';
}

/* Checks the bytes from `start` on, which have just been read. */
static int check_new_bytes(LoadBuffer *buffer, size_t start, Error *error) {
        size_t first_end = start, last_start = buffer->length;

        if (!text_is_utf16(buffer->bytes) && memchr(buffer->bytes + start, 0, buffer->length - start))
                return not_text(buffer->name, error);

        while (first_end < buffer->length && !is_line_end(buffer->bytes[first_end]))
                first_end++;
        if (first_end - buffer->line_start > TRACE_ROW_BYTES_MAX)
                return error_set(error,
                                 -EINVAL,
                                 "%s:%zu: " TRACE_LONG_ROW_MESSAGE,
                                 buffer->name,
                                 last_line_number(buffer));

        if (first_end < buffer->length) {
                while (!is_line_end(buffer->bytes[last_start - 1]))
                        last_start--;
                buffer->line_start = last_start;
        }
        return 0;
}

static int check_size(const LoadBuffer *buffer, gzFile file, Error *error) {
        z_off_t packed = gzoffset(file); /* a pipe has none */

        if (packed > 0 && buffer->length > EXPANSION_FREE_BYTES &&
            buffer->length / EXPANSION_MAX > (size_t) packed)
                return error_set(error,
                                 -EFBIG,
                                 "%s unpacks to over %d times its size, as no trace does; if it is one, "
                                 "unpack it first.",
                                 buffer->name,
                                 EXPANSION_MAX);
        return buffer->length > TEXT_BYTES_MAX ? too_large(buffer->name, error) : 0;
}

static int read_all(gzFile file, LoadBuffer *buffer, Error *error) {
        int count, cause, status;

        do {
                size_t start = buffer->length;

                int r = make_room(buffer, error);
                if (r < 0)
                        return r;

                count = gzread(file, buffer->bytes + start, READ_BYTES);
                cause = errno;
                buffer->length += (size_t) MAX(count, 0);
                buffer->bytes[buffer->length] = 0;

                r = check_new_bytes(buffer, start, error);
                if (r >= 0)
                        r = check_size(buffer, file, error);
                if (r < 0)
                        return r;
        } while (count > 0);

        (void) gzerror(file, &status);
        if (status == Z_OK)
                return 0;
        if (status == Z_ERRNO)
                return error_set(error, -EIO, "%s can't be read: %s.", buffer->name, strerror(cause));
        return error_set(error,
                         -EINVAL,
                         "%s:%zu: the gzip data is %s; copy or compress the file again.",
                         buffer->name,
                         last_line_number(buffer),
                         status == Z_BUF_ERROR ? "cut off here" : "damaged here or further on");
}

const char *trace_file_name(const char *path) {
        return streq(path, "-") ? "standard input" : path;
}

int trace_file_load(const char *path, char **ret_text, Error *error) {
        _cleanup_(load_buffer_done) LoadBuffer buffer = { .name = trace_file_name(path) };
        struct stat status;

        int fd = streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
                return error_set(error, -EIO, "%s can't be read: %s.", buffer.name, strerror(errno));

        _cleanup_(gzclosep) gzFile file = must_have(gzdopen(fd, "r"));
        if (fstat(fd, &status) == 0 && (uint64_t) status.st_size > TEXT_BYTES_MAX)
                return too_large(buffer.name, error);

        int r = read_all(file, &buffer, error);
        if (r < 0)
                return r;
        if (text_decode(&buffer.bytes, buffer.length) < 0)
                return not_text(buffer.name, error);

        *ret_text = TAKE_PTR(buffer.bytes);
        return 0;
}
