/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Reads the rows of a CSV file as scripts, databases and spreadsheets write them: with any delimiter and
 * line ends, and with quotes. The file is held in memory and can be read again, since its delimiter and its
 * decimal mark show only in its contents. */

#include <glib.h>

#include "base/error.h"

typedef struct CsvPosition {
        const char *text;
        size_t line;
} CsvPosition;

typedef struct CsvReader {
        const char *name; /* of the file, for messages */
        char *text;       /* NULL if another reader owns it */
        char delimiter;
        CsvPosition next; /* where the next row starts; it may be set back to an earlier value */

        size_t line;     /* where the current row starts */
        GString *cells;  /* the current row, each cell ended by a NUL */
        GArray *offsets; /* size_t, into `cells`, without the empty cells at the row's end */
} CsvReader;

/* Loads the file, or standard input for "-". `path` must outlast the reader. Returns -errno. */
int csv_reader_open(const char *path, CsvReader **ret, Error *error);
/* Returns a second reader of the same text, which `csv` must outlast. */
CsvReader *csv_reader_new_at(const CsvReader *csv, CsvPosition position);
void csv_reader_free(CsvReader *csv);
DEFINE_CLEANUP(CsvReader *, csv_reader_free)

/* Moves a reader from csv_reader_open() back to before the first row, and sets its delimiter. */
void csv_reader_rewind(CsvReader *csv, char delimiter);
/* Moves to the next row that isn't blank, a comment, or the rule or footer of a printed table. Returns 1, 0
 * at the end, or -EINVAL. */
int csv_reader_next(CsvReader *csv, Error *error);

/* Returns the number of cells in the current row, up to the last that isn't empty. */
static inline size_t csv_reader_width(const CsvReader *csv) {
        return csv->offsets->len;
}

/* Returns a cell of the current row without surrounding spaces, or "" beyond the row's width. */
static inline const char *csv_reader_cell(const CsvReader *csv, size_t column) {
        return column < csv_reader_width(csv) ? csv->cells->str + g_array_index(csv->offsets, size_t, column)
                                              : "";
}

/* Sets the error, with the file and line before the message, and with the cells that it quotes made safe for
 * a terminal. Returns -EINVAL. */
int csv_reader_error(const CsvReader *csv, Error *error, const char *format, ...) _printf_(3, 4);
