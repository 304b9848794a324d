/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Splits a table's text into rows and cells. */

#include "sim/trace/csv-reader.h"

#include <errno.h>
#include <stdarg.h>

#include "base/alloc.h"
#include "sim/trace/load-file.h"

/* Files that were joined with cat have byte-order marks in the middle. */
#define UTF8_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

static CsvReader *csv_reader_new(const char *name) {
        CsvReader *csv = new0(CsvReader, 1);

        csv->name = name;
        csv->cells = g_string_new(NULL);
        csv->offsets = g_array_new(false, false, sizeof(size_t));
        return csv;
}

CsvReader *csv_reader_new_at(const CsvReader *csv, CsvPosition position) {
        CsvReader *second = csv_reader_new(csv->name);

        second->delimiter = csv->delimiter;
        second->next = position;
        return second;
}

int csv_reader_open(const char *path, CsvReader **ret, Error *error) {
        _cleanup_(csv_reader_freep) CsvReader *csv = csv_reader_new(trace_file_name(path));

        int r = trace_file_load(path, &csv->text, error);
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
                if (csv->cells->len > TRACE_ROW_BYTES_MAX) /* quotes let it span lines */
                        return csv_reader_error(csv, error, TRACE_LONG_ROW_MESSAGE);
        } while (skip(&csv->next, delimiter));
        (void) skip_line_end(&csv->next);

        while (csv_reader_width(csv) > 0 && isempty(csv_reader_cell(csv, csv_reader_width(csv) - 1)))
                g_array_set_size(csv->offsets, csv_reader_width(csv) - 1);
        return 0;
}

/* Database clients draw rules such as ---+--- around a table's header. */
static bool is_rule(const CsvReader *csv) {
        bool dashes = false;

        for (size_t i = 0; i < csv_reader_width(csv); i++) {
                const char *cell = csv_reader_cell(csv, i);

                if (cell[strspn(cell, "-+: ")])
                        return false;
                dashes = dashes || strstr(cell, "---");
        }
        return dashes;
}

/* Database clients end a table with "(2 rows)", in the user's language, or with "2 rows in set". */
static bool is_footer(const char *text) {
        return g_regex_match_simple("^(\\(\\d+ \\D+\\)$|\\d+ rows? in set)", text, G_REGEX_RAW, 0);
}

static bool has_content(const CsvReader *csv) {
        const char *first = csv_reader_cell(csv, 0);

        if (csv_reader_width(csv) <= 1 && (isempty(first) || first[0] == '#' || is_footer(first)))
                return false;
        return !is_rule(csv);
}

int csv_reader_next(CsvReader *csv, Error *error) {
        while (*csv->next.text) {
                int r = take_row(csv, error);
                if (r < 0)
                        return r;
                if (has_content(csv))
                        return 1;
        }
        return 0;
}
