/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "sim/sheet.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"

#define READ_BYTES (256 * KIB)
/* Some times the size of Azure's largest vmtable. */
#define TEXT_BYTES_MAX (4 * GIB)

#define UTF8_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

DEFINE_CLEANUP(gzFile, gzclose)

static size_t last_line(const GString *text) {
        size_t line = 1;

        for (size_t i = 0; i < text->len; i++)
                line += text->str[i] == '\n';
        return line;
}

static int read_all(Sheet *sheet, gzFile file, GString *text, Error *error) {
        _cleanup_free_ char *buffer = new0(char, READ_BYTES);
        int count, status;

        while ((count = gzread(file, buffer, READ_BYTES)) > 0) {
                g_string_append_len(text, buffer, count);
                if (text->len > TEXT_BYTES_MAX)
                        return error_set(error,
                                         -EFBIG,
                                         "%s holds more than %s of text; simulate a part of it.",
                                         sheet->name,
                                         FORMAT_SIZE(TEXT_BYTES_MAX));
        }

        int cause = errno;
        (void) gzerror(file, &status);
        if (status == Z_OK)
                return 0;
        if (status == Z_ERRNO)
                return error_set(error, -EIO, "%s can't be read: %s.", sheet->name, strerror(cause));

        sheet->line = last_line(text);
        return sheet_error(sheet,
                           error,
                           "the gzip data is %s; copy or compress the file again.",
                           status == Z_BUF_ERROR ? "cut off here" : "damaged here or further on");
}

/* Returns NULL if the bytes aren't UTF-16. */
static char *from_utf16(const GString *text, bool big_endian) {
        const unsigned char *bytes = (const unsigned char *) text->str;
        size_t count = text->len / 2;
        _cleanup_free_ gunichar2 *units = new0(gunichar2, count + 1);

        for (size_t i = 0; i < count; i++) {
                units[i] = (gunichar2) (bytes[2 * i + !big_endian] << 8 | bytes[2 * i + big_endian]);
                if (units[i] == 0)
                        return NULL;
        }
        return text->len % 2 == 0 ? g_utf16_to_utf8(units, -1, NULL, NULL, NULL) : NULL;
}

static int load(Sheet *sheet, const char *path, Error *error) {
        int fd = streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
                return error_set(error, -EIO, "%s can't be read: %s.", sheet->name, strerror(errno));

        _cleanup_(gzclosep) gzFile file = gzdopen(fd, "r");
        g_autoptr(GString) text = g_string_new(NULL);
        int r = read_all(sheet, file, text, error);
        if (r < 0)
                return r;

        if (g_str_has_prefix(text->str, "\xff\xfe") || g_str_has_prefix(text->str, "\xfe\xff"))
                sheet->text = from_utf16(text, text->str[0] == '\xfe');
        else if (strlen(text->str) == text->len)
                sheet->text = g_string_free(TAKE_PTR(text), false);
        if (!sheet->text)
                return error_set(
                        error, -EINVAL, "%s is not text; save it as CSV, plain or gzip.", sheet->name);
        return 0;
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
        char cause[sizeof(error->message)];
        va_list arguments;

        va_start(arguments, format);
        (void) vsnprintf(cause, sizeof(cause), format, arguments);
        va_end(arguments);

        text_repair_utf8(cause);
        for (char *p = cause; *p; p = g_utf8_next_char(p))
                if (g_unichar_iscntrl(g_utf8_get_char(p)))
                        memset(p, '?', (size_t) (g_utf8_next_char(p) - p));
        return error_set(error, -EINVAL, "%s:%zu: %s", sheet->name, sheet->line, cause);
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
