/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Reads the cells of a trace's rows as what their columns hold: text, a number or a time. */

#include "base/units.h"
#include "sim/trace/header.h"

/* Times of different kinds can't be compared, so a trace has one kind. */
typedef enum TimeKind {
        TIME_UNSEEN,
        TIME_RELATIVE, /* seconds from the trace's start */
        TIME_ABSOLUTE, /* Unix time, or a date with a zone */
        TIME_LOCAL,    /* a date with no zone */
} TimeKind;

/* What a trace's times have been like so far. */
typedef struct TimeFormat {
        TimeKind kind;
        bool has_dates;
} TimeFormat;

typedef struct TraceColumns {
        CsvReader *csv;
        TraceHeader header;
        CsvPosition first_row; /* of data */
        bool decimal_mark_sought;
        char decimal_mark; /* 0 if the file doesn't show it */
} TraceColumns;

/* All of these that return an int fail with -EINVAL, and a message that names the file and the line. */

/* Finds the header, and leaves the reader before the first row of data. */
int columns_find(CsvReader *csv, TraceFileKind kind, TraceColumns *ret, Error *error);
/* Moves to the next row of data. Returns 1, or 0 at the end. */
int columns_next(const TraceColumns *columns, Error *error);

/* Returns the current row's cell, which is empty if the file has no such column. */
static inline const char *columns_text(const TraceColumns *columns, TraceColumn column) {
        return csv_reader_cell(columns->csv, columns->header.index[column]);
}

/* Gives the cell's number, which must not be negative. */
int columns_number(TraceColumns *columns, TraceColumn column, double *ret, Error *error);
/* Gives the cell's time, or USEC_INFINITY if it is missing. It must be of the kind in `times`, which this
 * updates. */
int columns_time(
        TraceColumns *columns, TraceColumn column, TimeFormat *times, usec_t *ret_usec, Error *error);
