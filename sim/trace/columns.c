/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "sim/trace/columns.h"

#include <errno.h>
#include <math.h>

#include "sim/trace/csv-value.h"

#define DELIMITERS ",;\t|"
/* How far down a title may push the header. */
#define HEADER_ROWS_MAX 100
#define VMTABLE_WIDTH 11

/* No trace lasts 30 years, so a larger number is a Unix time, and one past the year 5000 is in another unit.
 */
#define UNIX_SECONDS_MIN 1e9
#define UNIX_SECONDS_MAX 1e11

#define IN_VMS (1U << TRACE_FILE_VMS)
#define IN_READINGS (1U << TRACE_FILE_READINGS)

static const struct {
        const char *name;
        unsigned required;
        bool numeric;
        size_t vmtable_index;
} specs[COLUMN_COUNT] = {
        [COLUMN_VM] = { "vm", IN_VMS | IN_READINGS, false, 0 },
        [COLUMN_START] = { "start", IN_VMS, true, 3 },
        [COLUMN_END] = { "end", IN_VMS, true, 4 },
        [COLUMN_VCPUS] = { "vcpus", IN_VMS, true, 9 },
        [COLUMN_MEMORY] = { "memory_mib", IN_VMS, true, 10 },
        [COLUMN_GROUP] = { "group", 0, false, 1 }, /* the subscription */
        [COLUMN_TIME] = { "time", IN_READINGS, true, SIZE_MAX },
        [COLUMN_CPU_PERCENT] = { "cpu_percent", IN_READINGS, true, SIZE_MAX },
};

static const char *const headers[] = {
        [TRACE_FILE_VMS] = "vm,start,end,vcpus,memory_mib,group",
        [TRACE_FILE_READINGS] = "vm,time,cpu_percent",
};

static bool is_required(TraceColumn column, TraceFileKind kind) {
        return specs[column].required & (1U << kind);
}

static const char *skip_punctuation(const char *text) {
        return text + strspn(text, " \t\n_-.()[]#");
}

/* "Memory (MiB)" is memory_mib. */
static bool is_name(const char *text, const char *name) {
        for (;; text++, name++) {
                text = skip_punctuation(text);
                name = skip_punctuation(name);
                if (!*name || g_ascii_tolower(*text) != *name)
                        return !*name && !*text;
        }
}

static size_t find_name(const CsvReader *csv, TraceColumn column, size_t from) {
        for (size_t i = from; i < csv_reader_width(csv); i++)
                if (is_name(csv_reader_cell(csv, i), specs[column].name))
                        return i;
        return SIZE_MAX;
}

/* How many of the required columns the current row names. Gives one that it lacks, or COLUMN_COUNT. */
static size_t count_names(const CsvReader *csv, TraceFileKind kind, TraceColumn *ret_missing) {
        size_t count = 0;

        *ret_missing = COLUMN_COUNT;
        for (TraceColumn column = 0; column < COLUMN_COUNT; column++) {
                if (!is_required(column, kind))
                        continue;
                if (find_name(csv, column, 0) != SIZE_MAX)
                        count++;
                else if (*ret_missing == COLUMN_COUNT)
                        *ret_missing = column;
        }
        return count;
}

static bool is_header(const CsvReader *csv, TraceFileKind kind) {
        TraceColumn missing;

        (void) count_names(csv, kind, &missing);
        return missing == COLUMN_COUNT;
}

static bool is_vmtable_row(const CsvReader *csv) {
        double number;

        return csv_reader_width(csv) == VMTABLE_WIDTH &&
               csv_parse_number(csv_reader_cell(csv, specs[COLUMN_START].vmtable_index), '.', &number) >=
                       0 &&
               csv_parse_number(csv_reader_cell(csv, specs[COLUMN_END].vmtable_index), '.', &number) >= 0;
}

static int take_header(TraceColumns *columns, TraceFileKind kind, Error *error) {
        CsvReader *csv = columns->csv;

        columns->width = csv_reader_width(csv);
        for (TraceColumn column = 0; column < COLUMN_COUNT; column++) {
                bool wanted = is_required(column, kind) || column == COLUMN_GROUP;
                size_t index = wanted ? find_name(csv, column, 0) : SIZE_MAX;

                if (index != SIZE_MAX && find_name(csv, column, index + 1) != SIZE_MAX)
                        return csv_reader_error(
                                csv, error, "two columns are called %s; remove one.", specs[column].name);
                columns->index[column] = index;
        }
        return 0;
}

static bool find_vmtable(TraceColumns *columns) {
        CsvReader *csv = columns->csv;

        for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
                csv_reader_rewind(csv, *delimiter);

                CsvPosition before = csv->next;
                for (size_t row = 0; row < HEADER_ROWS_MAX && csv_reader_next(csv, NULL) > 0; row++) {
                        if (is_vmtable_row(csv)) {
                                csv->next = before;
                                columns->vmtable = true;
                                columns->width = VMTABLE_WIDTH;
                                for (TraceColumn column = 0; column < COLUMN_COUNT; column++)
                                        columns->index[column] = specs[column].vmtable_index;
                                return true;
                        }
                        /* Only a title or the columns' names may come before it. */
                        if (g_ascii_isdigit(*csv_reader_cell(csv, specs[COLUMN_START].vmtable_index)))
                                break;
                        before = csv->next;
                }
        }
        return false;
}

static int find_header(TraceColumns *columns, TraceFileKind kind, Error *error) {
        CsvReader *csv = columns->csv;
        size_t most = 1; /* a title may well hold one of the names */

        error_format(error, "%s has no header; its first row should be %s.", csv->name, headers[kind]);
        for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
                csv_reader_rewind(csv, *delimiter);
                for (size_t row = 0; row < HEADER_ROWS_MAX && csv_reader_next(csv, NULL) > 0; row++) {
                        TraceColumn missing;
                        size_t count = count_names(csv, kind, &missing);

                        if (missing == COLUMN_COUNT)
                                return take_header(columns, kind, error);
                        if (kind == TRACE_FILE_VMS && is_header(csv, TRACE_FILE_READINGS))
                                return csv_reader_error(
                                        csv, error, "these are CPU readings; name the file after --cpu.");
                        if (count <= most)
                                continue;
                        most = count;
                        (void) csv_reader_error(csv,
                                                error,
                                                "the header has no column %s; the columns are %s.",
                                                specs[missing].name,
                                                headers[kind]);
                }
        }
        return kind == TRACE_FILE_VMS && most == 1 && find_vmtable(columns) ? 0 : -EINVAL;
}

/* The mark that the file's numbers agree on. */
static char find_decimal_mark(const TraceColumns *columns) {
        CsvReader *csv = columns->csv;
        CsvPosition first = csv->next;
        bool point = false, comma = false;

        while (csv_reader_next(csv, NULL) > 0)
                for (TraceColumn column = 0; column < COLUMN_COUNT; column++) {
                        bool whole =
                                column == COLUMN_VCPUS || (column == COLUMN_MEMORY && !columns->vmtable);
                        int mark = specs[column].numeric
                                           ? csv_decimal_mark(columns_text(columns, column), whole)
                                           : 0;

                        point |= mark == '.';
                        comma |= mark == ',';
                }
        csv->next = first;

        if (point == comma)
                return 0;
        return point ? '.' : ',';
}

int columns_find(CsvReader *csv, TraceFileKind kind, TraceColumns *ret, Error *error) {
        TraceColumns columns = { .csv = csv };

        if (csv_reader_next(csv, NULL) == 0)
                return error_set(error, -EINVAL, "%s is empty.", csv->name);

        int r = find_header(&columns, kind, error);
        if (r < 0)
                return r;

        columns.decimal_mark = find_decimal_mark(&columns);
        *ret = columns;
        return 0;
}

/* As in files that were joined with cat. */
static bool repeats_header(const TraceColumns *columns) {
        TraceColumn other = columns->index[COLUMN_TIME] != SIZE_MAX ? COLUMN_TIME : COLUMN_START;

        return is_name(columns_text(columns, COLUMN_VM), specs[COLUMN_VM].name) &&
               is_name(columns_text(columns, other), specs[other].name);
}

int columns_next(const TraceColumns *columns, Error *error) {
        CsvReader *csv = columns->csv;
        int r;

        do
                r = csv_reader_next(csv, error);
        while (r > 0 && repeats_header(columns));

        if (r > 0 && csv_reader_width(csv) > columns->width)
                return csv_reader_error(
                        csv,
                        error,
                        "the row has %zu cells, not %zu; put quotes around a cell that holds '%c'.",
                        csv_reader_width(csv),
                        columns->width,
                        csv->delimiter);
        return r;
}

static int
parse_cell(const TraceColumns *columns, TraceColumn column, const char *form, double *ret, Error *error) {
        const char *name = specs[column].name, *cell = columns_text(columns, column);
        g_autofree char *bare = NULL;
        char mark = columns->decimal_mark;

        if (isempty(cell))
                return csv_reader_error(columns->csv, error, "%s is empty; is the row cut off?", name);
        if (column == COLUMN_CPU_PERCENT && g_str_has_suffix(cell, "%"))
                bare = g_strchomp(g_strndup(cell, strlen(cell) - 1));
        /* Where commas part the cells, a point is a decimal point. */
        if (!mark && columns->csv->delimiter == ',' && !strchr(cell, ','))
                mark = '.';

        int r = csv_parse_number(bare ? bare : cell, mark, ret);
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

int columns_number(const TraceColumns *columns, TraceColumn column, double *ret, Error *error) {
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
                        specs[column].name,
                        columns_text(columns, column),
                        descriptions[kind],
                        descriptions[times->kind]);
        times->kind = kind;
        return 0;
}

int columns_time(
        const TraceColumns *columns, TraceColumn column, TimeFormat *times, usec_t *ret_usec, Error *error) {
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
                           "seconds from 0 up, or a date such as 2025-01-31T14:30:00Z",
                           &seconds,
                           error);
        if (r < 0)
                return r;
        if (seconds >= UNIX_SECONDS_MAX)
                return csv_reader_error(
                        columns->csv,
                        error,
                        "%s is %s, which is too large for seconds; if it is milliseconds, divide it.",
                        specs[column].name,
                        cell);

        *ret_usec = (usec_t) llround(seconds * (double) USEC_PER_SEC);
        return check_time_kind(
                columns, column, times, seconds < UNIX_SECONDS_MIN ? TIME_RELATIVE : TIME_ABSOLUTE, error);
}
