/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The rows of a text table, as scripts, databases and spreadsheets write them: plain or gzip, UTF-8 or
 * UTF-16, with any line ends and with quotes. It can be read many times, since its delimiter and the form of
 * its numbers show only in its contents. */

#include <glib.h>

#include "base/error.h"

typedef struct Position {
        const char *text;
        size_t line;
} Position;

typedef struct Sheet {
        const char *name; /* for messages */
        char *text;
        char delimiter;
        Position next;

        size_t line;     /* where the current row starts */
        GString *cells;  /* the current row, each cell ended by a NUL */
        GArray *offsets; /* size_t, into `cells`, without the empty cells at the row's end */
} Sheet;

/* "-" is standard input. `path` must outlast the sheet. */
int sheet_open(const char *path, Sheet **ret, Error *error);
void sheet_free(Sheet *sheet);
DEFINE_CLEANUP(Sheet *, sheet_free)

void sheet_rewind(Sheet *sheet, char delimiter);
/* Moves to the next row that isn't blank or a comment. Returns 1, or 0 at the end. */
int sheet_next(Sheet *sheet, Error *error);

static inline size_t sheet_width(const Sheet *sheet) {
        return sheet->offsets->len;
}

/* Without surrounding spaces; empty beyond the row's width. */
static inline const char *sheet_cell(const Sheet *sheet, size_t column) {
        return column < sheet_width(sheet)
                       ? sheet->cells->str + g_array_index(sheet->offsets, size_t, column)
                       : "";
}

/* Puts the file and line before the message, and makes the cells that it quotes safe for a terminal. Returns
 * -EINVAL. */
int sheet_error(const Sheet *sheet, Error *error, const char *format, ...) _printf_(3, 4);
