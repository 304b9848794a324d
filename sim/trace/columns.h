/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Finds the columns of a trace's file, and reads their cells as what they stand for. */

#include "base/units.h"
#include "sim/trace/csv-reader.h"

typedef enum TraceColumn {
        COLUMN_VM,
        COLUMN_START,
        COLUMN_END,
        COLUMN_VCPUS,
        COLUMN_MEMORY,
        COLUMN_GROUP,
        COLUMN_TIME,
        COLUMN_CPU_PERCENT,
        COLUMN_COUNT,
} TraceColumn;

typedef enum TraceFileKind {
        TRACE_FILE_VMS,
        TRACE_FILE_READINGS,
} TraceFileKind;

/* TimeFormat of different kinds can't be compared, so a trace has one kind. */
typedef enum TimeKind {
        TIME_UNSEEN,
        TIME_RELATIVE, /* seconds from the trace's start */
        TIME_ABSOLUTE, /* Unix time, or a date with a zone */
        TIME_LOCAL,    /* a date with no zone */
} TimeKind;

typedef struct TimeFormat {
        TimeKind kind;
        bool has_dates;
} TimeFormat;

typedef struct TraceColumns {
        CsvReader *csv;
        bool vmtable;               /* Azure's table, which has no header and counts memory in GiB */
        size_t index[COLUMN_COUNT]; /* SIZE_MAX if absent */
        size_t width;               /* of the header */
        char decimal_mark;          /* 0 if the file doesn't show it */
} TraceColumns;

/* Leaves the sheet before its first row of data. */
int columns_find(CsvReader *csv, TraceFileKind kind, TraceColumns *ret, Error *error);
/* Moves to the next row of data. Returns 1, or 0 at the end. */
int columns_next(const TraceColumns *columns, Error *error);

static inline const char *columns_text(const TraceColumns *columns, TraceColumn column) {
        return csv_reader_cell(columns->csv, columns->index[column]);
}

int columns_number(const TraceColumns *columns, TraceColumn column, double *ret, Error *error);
/* Gives USEC_INFINITY for an empty cell. `times` holds what the trace's earlier times were like. */
int columns_time(
        const TraceColumns *columns, TraceColumn column, TimeFormat *times, usec_t *ret_usec, Error *error);
