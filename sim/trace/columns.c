/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Reads the cells of a trace's rows, and says what is wrong with a bad one. */

#include "sim/trace/columns.h"

#include <errno.h>
#include <math.h>

#include "sim/trace/csv-value.h"

/* Returns the decimal mark that the file's numbers agree on, or 0. */
static char find_decimal_mark(const TraceColumns *columns) {
        _cleanup_(csv_reader_freep) CsvReader *csv = csv_reader_new_at(columns->csv, columns->first_row);
        bool point = false, comma = false;

        while (csv_reader_next(csv, NULL) > 0)
                for (TraceColumn column = 0; column < COLUMN_COUNT; column++) {
                        if (column == COLUMN_VM || column == COLUMN_GROUP)
                                continue;

                        bool whole = column == COLUMN_VCPUS ||
                                     (column == COLUMN_MEMORY && !columns->header.vmtable);
                        char mark =
                                csv_decimal_mark(csv_reader_cell(csv, columns->header.index[column]), whole);
                        point |= mark == '.';
                        comma |= mark == ',';
                }

        if (point == comma)
                return 0;
        return point ? '.' : ',';
}

/* Only a number such as 1,234 needs the file's mark, so most files are spared the pass that finds it. */
static char decimal_mark_for(TraceColumns *columns, const char *cell) {
        if (!columns->decimal_mark_sought && strpbrk(cell, ".,") && !csv_decimal_mark(cell, false)) {
                columns->decimal_mark = find_decimal_mark(columns);
                columns->decimal_mark_sought = true;
        }
        /* Where commas separate the cells, a point is a decimal point. */
        if (!columns->decimal_mark && columns->csv->delimiter == ',' && !strchr(cell, ','))
                return '.';
        return columns->decimal_mark;
}

int columns_find(CsvReader *csv, TraceFileKind kind, TraceColumns *ret, Error *error) {
        TraceColumns columns = { .csv = csv };

        if (csv_reader_next(csv, NULL) == 0)
                return error_set(error, -EINVAL, "%s is empty.", csv->name);

        int r = trace_header_find(csv, kind, &columns.header, error);
        if (r < 0)
                return r;

        columns.first_row = csv->next;
        *ret = columns;
        return 0;
}

int columns_next(const TraceColumns *columns, Error *error) {
        CsvReader *csv = columns->csv;
        int r;

        do
                r = csv_reader_next(csv, error);
        while (r > 0 && trace_header_is_repeated(&columns->header, csv));

        if (r > 0 && csv_reader_width(csv) > columns->header.width)
                return csv_reader_error(
                        csv,
                        error,
                        "the row has %zu cells, not %zu; put quotes around a cell that holds '%c'.",
                        csv_reader_width(csv),
                        columns->header.width,
                        csv->delimiter);
        return r;
}

static int
parse_cell(TraceColumns *columns, TraceColumn column, const char *form, double *ret, Error *error) {
        const char *name = columns->header.name[column], *cell = columns_text(columns, column);
        g_autofree char *bare = NULL;

        if (isempty(cell))
                return csv_reader_error(columns->csv, error, "%s is empty; is the row cut off?", name);
        if (column == COLUMN_CPU_PERCENT && g_str_has_suffix(cell, "%"))
                bare = g_strchomp(g_strndup(cell, strlen(cell) - 1));

        const char *number = bare ?: cell;
        int r = csv_parse_number(number, decimal_mark_for(columns, number), ret);
        if (r == -ENOTUNIQ)
                return csv_reader_error(
                        columns->csv,
                        error,
                        "%s is %s, which could have decimals or thousands; write it without a "
                        "separator of thousands, or with four decimals.",
                        name,
                        cell);
        if (r < 0 || *ret < 0)
                return csv_reader_error(columns->csv, error, "%s is \"%.60s\"; write %s.", name, cell, form);
        return 0;
}

int columns_number(TraceColumns *columns, TraceColumn column, double *ret, Error *error) {
        return parse_cell(columns, column, "a number that is not negative, with no unit", ret, error);
}

static int check_time_kind(
        const TraceColumns *columns, TraceColumn column, TimeFormat *times, TimeKind kind, Error *error) {
        static const char *const descriptions[] = {
                [TIME_RELATIVE] = "seconds from the trace's start",
                [TIME_ABSOLUTE] = "a Unix time or a date with a zone",
                [TIME_LOCAL] = "a date with no zone",
        };

        if (times->kind != TIME_UNSEEN && times->kind != kind)
                return csv_reader_error(
                        columns->csv,
                        error,
                        "%s is %s, which is %s, but an earlier time is %s; write all times one way.",
                        columns->header.name[column],
                        columns_text(columns, column),
                        descriptions[kind],
                        descriptions[times->kind]);
        times->kind = kind;
        return 0;
}

int columns_time(
        TraceColumns *columns, TraceColumn column, TimeFormat *times, usec_t *ret_usec, Error *error) {
        const char *cell = columns_text(columns, column);
        double seconds = 0;
        bool has_zone;

        if (csv_is_missing(cell)) {
                *ret_usec = USEC_INFINITY;
                return 0;
        }
        if (csv_parse_date(cell, ret_usec, &has_zone) >= 0) {
                times->has_dates = true;
                return check_time_kind(columns, column, times, has_zone ? TIME_ABSOLUTE : TIME_LOCAL, error);
        }

        int r = parse_cell(columns,
                           column,
                           column == COLUMN_DECLARED_END
                                   ? "seconds from 0 up, a date such as 2025-01-31T14:30:00Z, or permanent"
                                   : "seconds from 0 up, or a date such as 2025-01-31T14:30:00Z",
                           &seconds,
                           error);
        if (r < 0)
                return r;
        if (seconds >= UNIX_SECONDS_MAX)
                return csv_reader_error(
                        columns->csv,
                        error,
                        "%s is %s, which is too large for seconds; if it is milliseconds, divide it.",
                        columns->header.name[column],
                        cell);

        *ret_usec = (usec_t) llround(seconds * (double) USEC_PER_SEC);
        return check_time_kind(
                columns, column, times, seconds < UNIX_SECONDS_MIN ? TIME_RELATIVE : TIME_ABSOLUTE, error);
}
