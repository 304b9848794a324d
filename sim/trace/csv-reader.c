/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "sim/trace/csv-reader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"

#define READ_BYTES (256 * KIB)
/* Some times the size of Azure's largest vmtable. */
#define TEXT_BYTES_MAX (4 * GIB)
/* Room for every column of a spreadsheet. */
#define ROW_BYTES_MAX MIB
/* gzip shrinks a trace about 5 times, and repeated bytes a thousand times. Small files are exempt. */
#define EXPANSION_MAX 100
#define EXPANSION_FREE_BYTES (16 * MIB)

#define UTF8_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

DEFINE_CLEANUP(gzFile, gzclose)

/* A file's bytes, ended by a NUL. Unlike a GString, it survives a lack of memory. */
typedef struct Text {
        char *bytes;
        size_t length, room;
        size_t line_start;
        size_t n_newlines;
} Text;

static void text_done(Text *text) {
        g_free(text->bytes);
}

static bool is_utf16(const Text *text) {
        return strncmp(text->bytes, "\xff\xfe", 2) == 0 || strncmp(text->bytes, "\xfe\xff", 2) == 0;
}

static int not_text(const CsvReader *csv, Error *error) {
        return error_set(error, -EINVAL, "%s is not text; save it as CSV, plain or gzip.", csv->name);
}

static int too_large(const CsvReader *csv, Error *error) {
        return error_set(error,
                         -EFBIG,
                         "%s holds more than %s of text; simulate a part of it.",
                         csv->name,
                         FORMAT_SIZE(TEXT_BYTES_MAX));
}

static int long_row(const CsvReader *csv, Error *error) {
        return csv_reader_error(csv,
                                error,
                                "the row is longer than %s; write each VM on a line of its own.",
                                FORMAT_SIZE(ROW_BYTES_MAX));
}

static int make_room(const CsvReader *csv, Text *text, Error *error) {
        if (text->length + READ_BYTES < text->room)
                return 0;

        size_t room = text->length + text->length / 4 + 2 * READ_BYTES;
        char *bytes = g_try_realloc(text->bytes, room);
        if (!bytes)
                return error_set(error,
                                 -ENOMEM,
                                 "%s doesn't fit in memory, after %s of text; simulate a part of it.",
                                 csv->name,
                                 FORMAT_SIZE(text->length));
        text->bytes = bytes;
        text->room = room;
        return 0;
}

/* Looks at each piece as it comes, so that what is no trace is refused before it fills the memory. */
static int take_piece(CsvReader *csv, gzFile file, Text *text, size_t count, Error *error) {
        size_t start = text->length;

        text->length += count;
        text->bytes[text->length] = 0;
        if (!is_utf16(text) && memchr(text->bytes + start, 0, count))
                return not_text(csv, error);

        for (size_t i = start; i < text->length; i++)
                if (text->bytes[i] == '\n' || text->bytes[i] == '\r') {
                        text->n_newlines += text->bytes[i] == '\n';
                        text->line_start = i + 1;
                } else if (i - text->line_start >= ROW_BYTES_MAX) {
                        csv->line = text->n_newlines + 1;
                        return long_row(csv, error);
                }

        /* A pipe has no offset. */
        z_off_t packed = gzoffset(file);
        if (packed > 0 && text->length > EXPANSION_FREE_BYTES &&
            text->length / EXPANSION_MAX > (size_t) packed)
                return error_set(error,
                                 -EFBIG,
                                 "%s unpacks to over %d times its size, as no trace does; if it is one, "
                                 "unpack it first.",
                                 csv->name,
                                 EXPANSION_MAX);
        if (text->length > TEXT_BYTES_MAX)
                return too_large(csv, error);
        return 0;
}

static int read_all(CsvReader *csv, gzFile file, Text *text, Error *error) {
        int count, cause, status;

        do {
                int r = make_room(csv, text, error);
                if (r < 0)
                        return r;

                count = gzread(file, text->bytes + text->length, READ_BYTES);
                cause = errno;
                r = take_piece(csv, file, text, (size_t) MAX(count, 0), error);
                if (r < 0)
                        return r;
        } while (count > 0);

        (void) gzerror(file, &status);
        if (status == Z_OK)
                return 0;
        if (status == Z_ERRNO)
                return error_set(error, -EIO, "%s can't be read: %s.", csv->name, strerror(cause));

        csv->line = text->n_newlines + 1;
        return csv_reader_error(csv,
                                error,
                                "the gzip data is %s; copy or compress the file again.",
                                status == Z_BUF_ERROR ? "cut off here" : "damaged here or further on");
}

/* Returns NULL if the bytes aren't UTF-16. */
static char *from_utf16(const Text *text, bool big_endian) {
        const unsigned char *bytes = (const unsigned char *) text->bytes;
        size_t count = text->length / 2;
        _cleanup_free_ gunichar2 *units = new0(gunichar2, count + 1);

        for (size_t i = 0; i < count; i++) {
                units[i] = (gunichar2) (bytes[2 * i + !big_endian] << 8 | bytes[2 * i + big_endian]);
                if (units[i] == 0)
                        return NULL;
        }
        return text->length % 2 == 0 ? g_utf16_to_utf8(units, -1, NULL, NULL, NULL) : NULL;
}

static int load(CsvReader *csv, const char *path, Error *error) {
        int fd = streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
                return error_set(error, -EIO, "%s can't be read: %s.", csv->name, strerror(errno));

        _cleanup_(gzclosep) gzFile file = must_have(gzdopen(fd, "r"));
        struct stat status;
        if (fstat(fd, &status) == 0 && (uint64_t) status.st_size > TEXT_BYTES_MAX)
                return too_large(csv, error);

        _cleanup_(text_done) Text text = { 0 };
        int r = read_all(csv, file, &text, error);
        if (r < 0)
                return r;

        csv->text = is_utf16(&text) ? from_utf16(&text, text.bytes[0] == '\xfe') : TAKE_PTR(text.bytes);
        return csv->text ? 0 : not_text(csv, error);
}

int csv_reader_open(const char *path, CsvReader **ret, Error *error) {
        _cleanup_(csv_reader_freep) CsvReader *csv = new0(CsvReader, 1);

        csv->name = streq(path, "-") ? "standard input" : path;
        csv->cells = g_string_new(NULL);
        csv->offsets = g_array_new(false, false, sizeof(size_t));

        int r = load(csv, path, error);
        if (r < 0)
                return r;

        csv_reader_rewind(csv, ',');
        *ret = TAKE_PTR(csv);
        return 0;
}

void csv_reader_free(CsvReader *csv) {
        g_free(csv->text);
        g_string_free(csv->cells, true);
        g_array_unref(csv->offsets);
        free(csv);
}

void csv_reader_rewind(CsvReader *csv, char delimiter) {
        csv->delimiter = delimiter;
        csv->next = (CsvPosition){ csv->text, 1 };
}

int csv_reader_error(const CsvReader *csv, Error *error, const char *format, ...) {
        Error cause;
        va_list arguments;

        va_start(arguments, format);
        error_formatv(&cause, format, arguments);
        va_end(arguments);

        for (char *p = cause.message; *p; p = g_utf8_next_char(p))
                if (g_unichar_iscntrl(g_utf8_get_char(p)))
                        memset(p, '?', (size_t) (g_utf8_next_char(p) - p));
        return error_set(error, -EINVAL, "%s:%zu: %s", csv->name, csv->line, cause.message);
}

static bool skip(CsvPosition *position, const char *prefix) {
        if (position->text[0] != prefix[0] || strncmp(position->text, prefix, strlen(prefix)) != 0)
                return false;
        position->text += strlen(prefix);
        return true;
}

static bool skip_line_end(CsvPosition *position) {
        bool found = skip(position, "\r\n") || skip(position, "\n") || skip(position, "\r");

        position->line += found;
        return found;
}

static void skip_spaces(CsvReader *csv) {
        CsvPosition *next = &csv->next;

        while (skip(next, " ") || skip(next, NO_BREAK_SPACE) || skip(next, UTF8_MARK) ||
               (csv->delimiter != '\t' && skip(next, "\t")))
                ;
}

static int take_quoted(CsvReader *csv, Error *error) {
        CsvPosition *next = &csv->next;

        for (;;) {
                if (!*next->text)
                        return csv_reader_error(
                                csv, error, "a quote opens and never closes; is the file cut off?");
                if (skip(next, "\"\""))
                        g_string_append_c(csv->cells, '"');
                else if (skip(next, "\""))
                        return 0;
                else if (skip_line_end(next))
                        g_string_append_c(csv->cells, '\n');
                else
                        g_string_append_c(csv->cells, *next->text++);
        }
}

static void trim_end(GString *cells, size_t start) {
        while (cells->len > start) {
                const char *end = cells->str + cells->len;

                if (g_ascii_isspace(end[-1]))
                        g_string_truncate(cells, cells->len - 1);
                else if (cells->len - start >= 2 && streq(end - 2, NO_BREAK_SPACE))
                        g_string_truncate(cells, cells->len - 2);
                else
                        return;
        }
}

static int take_cell(CsvReader *csv, Error *error) {
        const char stops[] = { csv->delimiter, '\r', '\n', 0 };
        size_t start = csv->cells->len;

        skip_spaces(csv);
        if (skip(&csv->next, "\"")) {
                skip_spaces(csv);
                int r = take_quoted(csv, error);
                if (r < 0)
                        return r;
        }

        size_t length = strcspn(csv->next.text, stops);
        g_string_append_len(csv->cells, csv->next.text, (gssize) length);
        csv->next.text += length;
        trim_end(csv->cells, start);
        g_string_append_c(csv->cells, 0);
        g_array_append_val(csv->offsets, start);
        return 0;
}

static int take_row(CsvReader *csv, Error *error) {
        const char delimiter[] = { csv->delimiter, 0 };

        csv->line = csv->next.line;
        g_string_truncate(csv->cells, 0);
        g_array_set_size(csv->offsets, 0);
        do {
                int r = take_cell(csv, error);
                if (r < 0)
                        return r;
                if (csv->cells->len > ROW_BYTES_MAX) /* quotes let it span lines */
                        return long_row(csv, error);
        } while (skip(&csv->next, delimiter));
        (void) skip_line_end(&csv->next);

        while (csv_reader_width(csv) > 0 && isempty(csv_reader_cell(csv, csv_reader_width(csv) - 1)))
                g_array_set_size(csv->offsets, csv_reader_width(csv) - 1);
        return 0;
}

int csv_reader_next(CsvReader *csv, Error *error) {
        while (*csv->next.text) {
                int r = take_row(csv, error);
                if (r < 0)
                        return r;
                if (csv_reader_width(csv) > 1 ||
                    (csv_reader_width(csv) == 1 && csv_reader_cell(csv, 0)[0] != '#'))
                        return 1;
        }
        return 0;
}
