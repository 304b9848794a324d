/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "sim/sheet.h"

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

static int not_text(const Sheet *sheet, Error *error) {
        return error_set(error, -EINVAL, "%s is not text; save it as CSV, plain or gzip.", sheet->name);
}

static int too_large(const Sheet *sheet, Error *error) {
        return error_set(error,
                         -EFBIG,
                         "%s holds more than %s of text; simulate a part of it.",
                         sheet->name,
                         FORMAT_SIZE(TEXT_BYTES_MAX));
}

static int long_row(const Sheet *sheet, Error *error) {
        return sheet_error(sheet,
                           error,
                           "the row is longer than %s; write each VM on a line of its own.",
                           FORMAT_SIZE(ROW_BYTES_MAX));
}

static int make_room(const Sheet *sheet, Text *text, Error *error) {
        if (text->length + READ_BYTES < text->room)
                return 0;

        size_t room = text->length + text->length / 4 + 2 * READ_BYTES;
        char *bytes = g_try_realloc(text->bytes, room);
        if (!bytes)
                return error_set(error,
                                 -ENOMEM,
                                 "%s doesn't fit in memory, after %s of text; simulate a part of it.",
                                 sheet->name,
                                 FORMAT_SIZE(text->length));
        text->bytes = bytes;
        text->room = room;
        return 0;
}

/* Looks at each piece as it comes, so that what is no trace is refused before it fills the memory. */
static int take_piece(Sheet *sheet, gzFile file, Text *text, size_t count, Error *error) {
        size_t start = text->length;

        text->length += count;
        text->bytes[text->length] = 0;
        if (!is_utf16(text) && memchr(text->bytes + start, 0, count))
                return not_text(sheet, error);

        for (size_t i = start; i < text->length; i++)
                if (text->bytes[i] == '\n' || text->bytes[i] == '\r') {
                        text->n_newlines += text->bytes[i] == '\n';
                        text->line_start = i + 1;
                } else if (i - text->line_start >= ROW_BYTES_MAX) {
                        sheet->line = text->n_newlines + 1;
                        return long_row(sheet, error);
                }

        /* A pipe has no offset. */
        z_off_t packed = gzoffset(file);
        if (packed > 0 && text->length > EXPANSION_FREE_BYTES &&
            text->length / EXPANSION_MAX > (size_t) packed)
                return error_set(error,
                                 -EFBIG,
                                 "%s unpacks to over %d times its size, as no trace does; if it is one, "
                                 "unpack it first.",
                                 sheet->name,
                                 EXPANSION_MAX);
        if (text->length > TEXT_BYTES_MAX)
                return too_large(sheet, error);
        return 0;
}

static int read_all(Sheet *sheet, gzFile file, Text *text, Error *error) {
        int count, cause, status;

        do {
                int r = make_room(sheet, text, error);
                if (r < 0)
                        return r;

                count = gzread(file, text->bytes + text->length, READ_BYTES);
                cause = errno;
                r = take_piece(sheet, file, text, (size_t) MAX(count, 0), error);
                if (r < 0)
                        return r;
        } while (count > 0);

        (void) gzerror(file, &status);
        if (status == Z_OK)
                return 0;
        if (status == Z_ERRNO)
                return error_set(error, -EIO, "%s can't be read: %s.", sheet->name, strerror(cause));

        sheet->line = text->n_newlines + 1;
        return sheet_error(sheet,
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

static int load(Sheet *sheet, const char *path, Error *error) {
        int fd = streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
                return error_set(error, -EIO, "%s can't be read: %s.", sheet->name, strerror(errno));

        _cleanup_(gzclosep) gzFile file = must_have(gzdopen(fd, "r"));
        struct stat status;
        if (fstat(fd, &status) == 0 && (uint64_t) status.st_size > TEXT_BYTES_MAX)
                return too_large(sheet, error);

        _cleanup_(text_done) Text text = { 0 };
        int r = read_all(sheet, file, &text, error);
        if (r < 0)
                return r;

        sheet->text = is_utf16(&text) ? from_utf16(&text, text.bytes[0] == '\xfe') : TAKE_PTR(text.bytes);
        return sheet->text ? 0 : not_text(sheet, error);
}

int sheet_open(const char *path, Sheet **ret, Error *error) {
        _cleanup_(sheet_freep) Sheet *sheet = new0(Sheet, 1);

        sheet->name = streq(path, "-") ? "standard input" : path;
        sheet->cells = g_string_new(NULL);
        sheet->offsets = g_array_new(false, false, sizeof(size_t));

        int r = load(sheet, path, error);
        if (r < 0)
                return r;

        sheet_rewind(sheet, ',');
        *ret = TAKE_PTR(sheet);
        return 0;
}

void sheet_free(Sheet *sheet) {
        g_free(sheet->text);
        g_string_free(sheet->cells, true);
        g_array_unref(sheet->offsets);
        free(sheet);
}

void sheet_rewind(Sheet *sheet, char delimiter) {
        sheet->delimiter = delimiter;
        sheet->next = (Position){ sheet->text, 1 };
}

int sheet_error(const Sheet *sheet, Error *error, const char *format, ...) {
        Error cause;
        va_list arguments;

        va_start(arguments, format);
        error_formatv(&cause, format, arguments);
        va_end(arguments);

        for (char *p = cause.message; *p; p = g_utf8_next_char(p))
                if (g_unichar_iscntrl(g_utf8_get_char(p)))
                        memset(p, '?', (size_t) (g_utf8_next_char(p) - p));
        return error_set(error, -EINVAL, "%s:%zu: %s", sheet->name, sheet->line, cause.message);
}

static bool skip(Position *position, const char *prefix) {
        if (position->text[0] != prefix[0] || strncmp(position->text, prefix, strlen(prefix)) != 0)
                return false;
        position->text += strlen(prefix);
        return true;
}

static bool skip_line_end(Position *position) {
        bool found = skip(position, "\r\n") || skip(position, "\n") || skip(position, "\r");

        position->line += found;
        return found;
}

static void skip_spaces(Sheet *sheet) {
        Position *next = &sheet->next;

        while (skip(next, " ") || skip(next, NO_BREAK_SPACE) || skip(next, UTF8_MARK) ||
               (sheet->delimiter != '\t' && skip(next, "\t")))
                ;
}

static int take_quoted(Sheet *sheet, Error *error) {
        Position *next = &sheet->next;

        for (;;) {
                if (!*next->text)
                        return sheet_error(
                                sheet, error, "a quote opens and never closes; is the file cut off?");
                if (skip(next, "\"\""))
                        g_string_append_c(sheet->cells, '"');
                else if (skip(next, "\""))
                        return 0;
                else if (skip_line_end(next))
                        g_string_append_c(sheet->cells, '\n');
                else
                        g_string_append_c(sheet->cells, *next->text++);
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

static int take_cell(Sheet *sheet, Error *error) {
        const char stops[] = { sheet->delimiter, '\r', '\n', 0 };
        size_t start = sheet->cells->len;

        skip_spaces(sheet);
        if (skip(&sheet->next, "\"")) {
                skip_spaces(sheet);
                int r = take_quoted(sheet, error);
                if (r < 0)
                        return r;
        }

        size_t length = strcspn(sheet->next.text, stops);
        g_string_append_len(sheet->cells, sheet->next.text, (gssize) length);
        sheet->next.text += length;
        trim_end(sheet->cells, start);
        g_string_append_c(sheet->cells, 0);
        g_array_append_val(sheet->offsets, start);
        return 0;
}

static int take_row(Sheet *sheet, Error *error) {
        const char delimiter[] = { sheet->delimiter, 0 };

        sheet->line = sheet->next.line;
        g_string_truncate(sheet->cells, 0);
        g_array_set_size(sheet->offsets, 0);
        do {
                int r = take_cell(sheet, error);
                if (r < 0)
                        return r;
                if (sheet->cells->len > ROW_BYTES_MAX) /* quotes let it span lines */
                        return long_row(sheet, error);
        } while (skip(&sheet->next, delimiter));
        (void) skip_line_end(&sheet->next);

        while (sheet_width(sheet) > 0 && isempty(sheet_cell(sheet, sheet_width(sheet) - 1)))
                g_array_set_size(sheet->offsets, sheet_width(sheet) - 1);
        return 0;
}

int sheet_next(Sheet *sheet, Error *error) {
        while (*sheet->next.text) {
                int r = take_row(sheet, error);
                if (r < 0)
                        return r;
                if (sheet_width(sheet) > 1 || (sheet_width(sheet) == 1 && sheet_cell(sheet, 0)[0] != '#'))
                        return 1;
        }
        return 0;
}
