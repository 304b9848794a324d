/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The names of a trace's columns, and the search for them in a file's first rows. */

#include "sim/trace/header.h"

#include <errno.h>

#include "base/words.h"
#include "sim/trace/csv-value.h"

#define DELIMITERS ",;\t|"
/* How far down a title may push the header. */
#define HEADER_ROWS_MAX 100
/* A row of unknown names is called a header if it is as wide as the narrowest, that of CPU readings. */
#define HEADER_CELLS_MIN 3
/* In the choice among such rows, one known name outweighs any width. */
#define LIKENESS_PER_NAME 1000
/* As many as keep a message readable. */
#define CELLS_SHOWN_MAX 16

#define VMTABLE_WIDTH 11
/* Commas split a title into a few cells. A row with more, above a vmtable, is a header. */
#define TITLE_CELLS_MAX (VMTABLE_WIDTH / 2)

#define IN_VMS (1U << TRACE_FILE_VMS)
#define IN_READINGS (1U << TRACE_FILE_READINGS)
#define NAMES_MAX 6

/* Each column has larsd's own name, and then those in OpenStack Nova's database and usage reports. If a
 * header has several of them, the earliest here counts. Nova's memory_mb is in MiB. */
static const struct {
        const char *names[NAMES_MAX];
        unsigned required;
        size_t vmtable_index;
} specs[COLUMN_COUNT] = {
        [COLUMN_VM] = { { "vm", "uuid", "instance_uuid", "instance_id", "id", "display_name" },
                        IN_VMS | IN_READINGS,
                        0 },
        [COLUMN_START] = { { "start", "created_at", "launched_at", "started_at" }, IN_VMS, 3 },
        [COLUMN_END] = { { "end", "deleted_at", "terminated_at", "ended_at" }, IN_VMS, 4 },
        [COLUMN_VCPUS] = { { "vcpus" }, IN_VMS, 9 },
        [COLUMN_MEMORY] = { { "memory_mib", "memory_mb" }, IN_VMS, 10 },
        [COLUMN_GROUP] = { { "group", "project_id", "tenant_id" }, 0, 1 /* the subscription */ },
        [COLUMN_DECLARED_END] = { { "declared_end" }, 0, SIZE_MAX },
        [COLUMN_TIME] = { { "time" }, IN_READINGS, SIZE_MAX },
        [COLUMN_CPU_PERCENT] = { { "cpu_percent" }, IN_READINGS, SIZE_MAX },
};

static const char *const example_headers[] = {
        [TRACE_FILE_VMS] = "vm,start,end,vcpus,memory_mib,group",
        [TRACE_FILE_READINGS] = "vm,time,cpu_percent",
};

static bool is_required(TraceColumn column, TraceFileKind kind) {
        return specs[column].required & (1U << kind);
}

static const char *skip_punctuation(const char *text) {
        return text + strspn(text, " \t\n_-.()[]#");
}

/* Ignores letter case and punctuation, so "Memory (MiB)" is memory_mib. */
static bool is_name(const char *text, const char *name) {
        for (;; text++, name++) {
                text = skip_punctuation(text);
                name = skip_punctuation(name);
                if (!*name || g_ascii_tolower(*text) != *name)
                        return !*name && !*text;
        }
}

static size_t find_name(const CsvReader *csv, const char *name, size_t from) {
        for (size_t i = from; i < csv_reader_width(csv); i++)
                if (is_name(csv_reader_cell(csv, i), name))
                        return i;
        return SIZE_MAX;
}

static void find_column(const CsvReader *csv, TraceColumn column, size_t n_names, TraceHeader *header) {
        const char *const *names = specs[column].names;

        header->index[column] = SIZE_MAX;
        header->name[column] = names[0];
        for (size_t i = 0; i < n_names && names[i]; i++) {
                header->index[column] = find_name(csv, names[i], 0);
                if (header->index[column] != SIZE_MAX) {
                        header->name[column] = names[i];
                        return;
                }
        }
}

/* Reads the current row as a header, which may lack columns. */
static TraceHeader header_of_row(const CsvReader *csv, TraceFileKind kind) {
        TraceHeader header = { .kind = kind, .width = csv_reader_width(csv) };
        bool own_names = true;

        for (TraceColumn column = 0; column < COLUMN_COUNT; column++) {
                find_column(csv, column, is_required(column, kind) ? NAMES_MAX : 0, &header);
                own_names &= header.name[column] == specs[column].names[0];
        }
        /* Among larsd's own names, project_id is an extra column like any other. */
        find_column(csv, COLUMN_GROUP, own_names ? 1 : NAMES_MAX, &header);
        if (kind == TRACE_FILE_VMS)
                find_column(csv, COLUMN_DECLARED_END, 1, &header);
        header.start_is_launch = streq(header.name[COLUMN_START], "launched_at");
        return header;
}

static size_t count_required(const TraceHeader *header, bool present) {
        size_t count = 0;

        for (TraceColumn column = 0; column < COLUMN_COUNT; column++)
                count += is_required(column, header->kind) && present == (header->index[column] != SIZE_MAX);
        return count;
}

static int check_unique(const CsvReader *csv, const TraceHeader *header, Error *error) {
        for (TraceColumn column = 0; column < COLUMN_COUNT; column++) {
                size_t index = header->index[column];

                if (index != SIZE_MAX && find_name(csv, header->name[column], index + 1) != SIZE_MAX)
                        return csv_reader_error(
                                csv, error, "two columns are called %s; remove one.", header->name[column]);
        }
        return 0;
}

static bool is_number(const char *text) {
        return csv_parse_number(text, '.', &(double){ 0 }) >= 0;
}

static bool is_date(const char *text) {
        return csv_parse_date(text, &(usec_t){ 0 }, NULL) >= 0;
}

static const char *vmtable_cell(const CsvReader *csv, TraceColumn column) {
        return csv_reader_cell(csv, specs[column].vmtable_index);
}

/* A vmtable has shares of CPU after its two times. Dates or large numbers there are some other table's. */
static bool is_vmtable_row(const CsvReader *csv) {
        for (size_t i = specs[COLUMN_END].vmtable_index + 1; i < specs[COLUMN_VCPUS].vmtable_index; i++) {
                const char *cell = csv_reader_cell(csv, i);
                double number;

                if (is_date(cell) ||
                    (csv_parse_number(cell, '.', &number) >= 0 && number >= UNIX_SECONDS_MIN))
                        return false;
        }
        return csv_reader_width(csv) == VMTABLE_WIDTH && is_number(vmtable_cell(csv, COLUMN_START)) &&
               is_number(vmtable_cell(csv, COLUMN_END));
}

static bool cell_matches(const CsvReader *csv, TraceColumn column, const char *pattern) {
        return g_regex_match_simple(pattern, vmtable_cell(csv, column), G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

/* People who add a header to a vmtable name its columns freely: "vmcreated", "timestamp vm created". */
static bool is_vmtable_header(const CsvReader *csv) {
        return cell_matches(csv, COLUMN_START, "creat|start|begin") &&
               cell_matches(csv, COLUMN_END, "delet|end|stop") &&
               cell_matches(csv, COLUMN_VCPUS, "core|cpu") && cell_matches(csv, COLUMN_MEMORY, "mem|ram") &&
               !cell_matches(csv, COLUMN_MEMORY, "[km]i?b\\b|bytes");
}

/* Programs label the columns of a table that has no header by their places: 0, 1, ... in pandas, V1, V2, ...
 * in R, or A, B, ... in a spreadsheet. */
static bool is_numbered_from(const CsvReader *csv, size_t first) {
        for (size_t i = 0; i < VMTABLE_WIDTH; i++) {
                const char *cell = csv_reader_cell(csv, i), *digits = cell + strlen(cell);
                bool is_letter = strlen(cell) == 1 && g_ascii_tolower(*cell) == 'a' + (int) i;

                while (digits > cell && g_ascii_isdigit(digits[-1]))
                        digits--;
                if (!is_letter && (isempty(digits) || g_ascii_strtoull(digits, NULL, 10) != first + i))
                        return false;
        }
        return true;
}

static bool is_title(const CsvReader *csv) {
        size_t n_filled = 0;

        for (size_t i = 0; i < csv_reader_width(csv); i++)
                n_filled += !isempty(csv_reader_cell(csv, i));
        return n_filled <= TITLE_CELLS_MAX;
}

/* Above a vmtable's rows there may be a title, and the columns' numbers. A header, which may have a row of
 * units below it, must agree with the vmtable's columns. */
static bool seek_vmtable(CsvReader *csv, char delimiter) {
        bool has_header = false;

        csv_reader_rewind(csv, delimiter);
        for (size_t row = 0; row < HEADER_ROWS_MAX; row++) {
                CsvPosition before = csv->next;

                if (csv_reader_next(csv, NULL) <= 0)
                        break;
                if (is_numbered_from(csv, 0) || is_numbered_from(csv, 1))
                        continue;
                if (is_vmtable_row(csv)) {
                        csv->next = before;
                        return true;
                }
                has_header |= is_vmtable_header(csv);
                if (g_ascii_isdigit(*vmtable_cell(csv, COLUMN_START)) || !(has_header || is_title(csv)))
                        break;
        }
        return false;
}

static bool find_vmtable(CsvReader *csv, TraceHeader *ret) {
        for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
                if (!seek_vmtable(csv, *delimiter))
                        continue;

                *ret = (TraceHeader){ .kind = TRACE_FILE_VMS, .vmtable = true, .width = VMTABLE_WIDTH };
                for (TraceColumn column = 0; column < COLUMN_COUNT; column++) {
                        ret->index[column] = specs[column].vmtable_index;
                        ret->name[column] = specs[column].names[0];
                }
                return true;
        }
        return false;
}

/* Rates how much a row that lacks columns looks like the header: by the names that it has, and then by its
 * width. Returns 0 for a title or a row of data, which may well hold one of the names. */
static size_t header_likeness(const CsvReader *csv, const TraceHeader *header) {
        size_t n_found = count_required(header, true), width = MIN(header->width, LIKENESS_PER_NAME - 1);

        if (n_found > 1)
                return n_found * LIKENESS_PER_NAME + width;
        for (size_t i = 0; i < header->width; i++)
                if (is_number(csv_reader_cell(csv, i)) || is_date(csv_reader_cell(csv, i)))
                        return 0;
        return width >= HEADER_CELLS_MIN ? width : 0;
}

static void append_to_list(GString *list, const char *item) {
        g_string_append_printf(list, "%s%.40s", list->len > 0 ? ", " : "", item);
}

static void describe_missing(const CsvReader *csv, const TraceHeader *header, Error *error) {
        g_autoptr(GString) missing = g_string_new(NULL), found = g_string_new(NULL);

        for (TraceColumn column = 0; column < COLUMN_COUNT; column++)
                if (is_required(column, header->kind) && header->index[column] == SIZE_MAX)
                        append_to_list(missing, header->name[column]);
        for (size_t i = 0; i < MIN(header->width, CELLS_SHOWN_MAX); i++)
                append_to_list(found, csv_reader_cell(csv, i));
        if (header->width > CELLS_SHOWN_MAX)
                append_to_list(found, "...");

        (void) csv_reader_error(csv,
                                error,
                                "the header has no column%s %s; it has %s. Name the columns %s.",
                                plural(count_required(header, false)),
                                missing->str,
                                found->str,
                                example_headers[header->kind]);
}

int trace_header_find(CsvReader *csv, TraceFileKind kind, TraceHeader *ret, Error *error) {
        size_t best = 0;

        error_format(
                error, "%s has no header; its first row should be %s.", csv->name, example_headers[kind]);
        for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
                csv_reader_rewind(csv, *delimiter);
                for (size_t row = 0; row < HEADER_ROWS_MAX && csv_reader_next(csv, NULL) > 0; row++) {
                        TraceHeader header = header_of_row(csv, kind);
                        TraceHeader readings = header_of_row(csv, TRACE_FILE_READINGS);

                        if (count_required(&header, false) == 0) {
                                int r = check_unique(csv, &header, error);
                                if (r >= 0)
                                        *ret = header;
                                return r;
                        }
                        if (count_required(&readings, false) == 0)
                                return csv_reader_error(
                                        csv, error, "these are CPU readings; name the file after --cpu.");

                        size_t likeness = header_likeness(csv, &header);
                        if (likeness > best) {
                                best = likeness;
                                describe_missing(csv, &header, error);
                        }
                }
        }
        return kind == TRACE_FILE_VMS && find_vmtable(csv, ret) ? 0 : -EINVAL;
}

static bool names_column(const char *text, TraceColumn column) {
        if (g_ascii_isdigit(*text))
                return false;
        for (size_t i = 0; i < NAMES_MAX && specs[column].names[i]; i++)
                if (is_name(text, specs[column].names[i]))
                        return true;
        return false;
}

bool trace_header_is_repeated(const TraceHeader *header, const CsvReader *csv) {
        /* From the last column, whose number is the quickest to tell from a name. */
        for (TraceColumn column = COLUMN_COUNT; column-- > 0;)
                if (is_required(column, header->kind) &&
                    !names_column(csv_reader_cell(csv, header->index[column]), column))
                        return false;
        return true;
}
