/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The names of a trace's columns, and the search for them in a file's first rows. */

#include "sim/trace/header.h"

#include <errno.h>

#include "sim/trace/csv-value.h"

#define DELIMITERS ",;\t|"
/* How far down a title may push the header. */
#define HEADER_ROWS_MAX 100
#define VMTABLE_WIDTH 11

#define IN_VMS (1U << TRACE_FILE_VMS)
#define IN_READINGS (1U << TRACE_FILE_READINGS)

static const struct {
        const char *name;
        unsigned required;
        size_t vmtable_index;
} specs[COLUMN_COUNT] = {
        [COLUMN_VM] = { "vm", IN_VMS | IN_READINGS, 0 },
        [COLUMN_START] = { "start", IN_VMS, 3 },
        [COLUMN_END] = { "end", IN_VMS, 4 },
        [COLUMN_VCPUS] = { "vcpus", IN_VMS, 9 },
        [COLUMN_MEMORY] = { "memory_mib", IN_VMS, 10 },
        [COLUMN_GROUP] = { "group", 0, 1 }, /* the subscription */
        [COLUMN_TIME] = { "time", IN_READINGS, SIZE_MAX },
        [COLUMN_CPU_PERCENT] = { "cpu_percent", IN_READINGS, SIZE_MAX },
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

static int take_header(CsvReader *csv, TraceHeader *header, TraceFileKind kind, Error *error) {

        header->width = csv_reader_width(csv);
        for (TraceColumn column = 0; column < COLUMN_COUNT; column++) {
                bool wanted = is_required(column, kind) || column == COLUMN_GROUP;
                size_t index = wanted ? find_name(csv, column, 0) : SIZE_MAX;

                if (index != SIZE_MAX && find_name(csv, column, index + 1) != SIZE_MAX)
                        return csv_reader_error(
                                csv, error, "two columns are called %s; remove one.", specs[column].name);
                header->index[column] = index;
        }
        return 0;
}

static bool find_vmtable(CsvReader *csv, TraceHeader *header) {

        for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
                csv_reader_rewind(csv, *delimiter);

                CsvPosition before = csv->next;
                for (size_t row = 0; row < HEADER_ROWS_MAX && csv_reader_next(csv, NULL) > 0; row++) {
                        if (is_vmtable_row(csv)) {
                                csv->next = before;
                                header->vmtable = true;
                                header->width = VMTABLE_WIDTH;
                                for (TraceColumn column = 0; column < COLUMN_COUNT; column++)
                                        header->index[column] = specs[column].vmtable_index;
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

static int find_header(CsvReader *csv, TraceHeader *header, TraceFileKind kind, Error *error) {
        size_t most = 1; /* a title may well hold one of the names */

        error_format(error, "%s has no header; its first row should be %s.", csv->name, headers[kind]);
        for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
                csv_reader_rewind(csv, *delimiter);
                for (size_t row = 0; row < HEADER_ROWS_MAX && csv_reader_next(csv, NULL) > 0; row++) {
                        TraceColumn missing;
                        size_t count = count_names(csv, kind, &missing);

                        if (missing == COLUMN_COUNT)
                                return take_header(csv, header, kind, error);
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
        return kind == TRACE_FILE_VMS && most == 1 && find_vmtable(csv, header) ? 0 : -EINVAL;
}

int trace_header_find(CsvReader *csv, TraceFileKind kind, TraceHeader *ret, Error *error) {
        TraceHeader header = { .kind = kind };

        for (TraceColumn column = 0; column < COLUMN_COUNT; column++)
                header.name[column] = specs[column].name;

        int r = find_header(csv, &header, kind, error);
        if (r >= 0)
                *ret = header;
        return r;
}

bool trace_header_is_repeated(const TraceHeader *header, const CsvReader *csv) {
        TraceColumn other = header->kind == TRACE_FILE_READINGS ? COLUMN_TIME : COLUMN_START;

        return is_name(csv_reader_cell(csv, header->index[COLUMN_VM]), specs[COLUMN_VM].name) &&
               is_name(csv_reader_cell(csv, header->index[other]), specs[other].name);
}
