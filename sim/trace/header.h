/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Finds the header of a trace's file, which tells the delimiter and where each column is. Azure's vmtable
 * has no header, and is known by the shape of its rows. */

#include "sim/trace/csv-reader.h"

typedef enum TraceColumn {
        COLUMN_VM,
        COLUMN_START,
        COLUMN_END,
        COLUMN_VCPUS,
        COLUMN_MEMORY,
        COLUMN_GROUP,
        COLUMN_DECLARED_END,
        COLUMN_TIME,
        COLUMN_CPU_PERCENT,
        COLUMN_COUNT,
} TraceColumn;

typedef enum TraceFileKind {
        TRACE_FILE_VMS,
        TRACE_FILE_READINGS,
} TraceFileKind;

typedef struct TraceHeader {
        TraceFileKind kind;
        bool vmtable;                   /* Azure's table, which counts memory in GiB */
        bool start_is_launch;           /* a VM with no start never ran, as in Nova's launched_at */
        size_t width;                   /* the number of cells */
        size_t index[COLUMN_COUNT];     /* SIZE_MAX if absent */
        const char *name[COLUMN_COUNT]; /* for messages */
} TraceHeader;

/* Sets the reader's delimiter, and leaves it before the first row of data. Returns -EINVAL if no header near
 * the top has all the columns that this kind of file needs. */
int trace_header_find(CsvReader *csv, TraceFileKind kind, TraceHeader *ret, Error *error);

/* Returns whether the current row is the header again, as in files that were joined with cat. */
bool trace_header_is_repeated(const TraceHeader *header, const CsvReader *csv);
