/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The rows of a text table, as scripts, databases and spreadsheets write them: plain or gzip, UTF-8 or
 * UTF-16, with any line ends and with quotes. It can be read many times, since its delimiter and the form of
 * its numbers show only in its contents. */

#include <glib.h>

#include "base/error.h"

typedef struct CsvPosition {
        const char *text;
        size_t line;
} CsvPosition;

typedef struct CsvReader {
        const char *name; /* for messages */
        char *text;
        char delimiter;
        CsvPosition next;

        size_t line;     /* where the current row starts */
        GString *cells;  /* the current row, each cell ended by a NUL */
        GArray *offsets; /* size_t, into `cells`, without the empty cells at the row's end */
} CsvReader;

/* "-" is standard input. `path` must outlast the sheet. */
int csv_reader_open(const char *path, CsvReader **ret, Error *error);
void csv_reader_free(CsvReader *csv);
DEFINE_CLEANUP(CsvReader *, csv_reader_free)

void csv_reader_rewind(CsvReader *csv, char delimiter);
/* Moves to the next row that isn't blank or a comment. Returns 1, or 0 at the end. */
int csv_reader_next(CsvReader *csv, Error *error);

static inline size_t csv_reader_width(const CsvReader *csv) {
        return csv->offsets->len;
}

/* Without surrounding spaces; empty beyond the row's width. */
static inline const char *csv_reader_cell(const CsvReader *csv, size_t column) {
        return column < csv_reader_width(csv) ? csv->cells->str + g_array_index(csv->offsets, size_t, column)
                                              : "";
}

/* Puts the file and line before the message, and makes the cells that it quotes safe for a terminal. Returns
 * -EINVAL. */
int csv_reader_error(const CsvReader *csv, Error *error, const char *format, ...) _printf_(3, 4);
