/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "cli/print/text.h"

#include <inttypes.h>
#include <libsmartcols.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "base/alloc.h"
#include "cli/print/terminal.h"

#define RED "\033[1;31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define PLAIN "\033[0m"

/* Colour only repeats what the word says. */
static const char *colour_of(const char *keyword) {
        static const char *const bad[] = { "down",    "unreachable", "unknown", "unsettled", "failed",
                                           "stopped", "interrupted", "blocked", NULL };
        static const char *const pending[] = {
                "closed", "maintenance", "wait", "refused", "cancelled", NULL
        };
        static const char *const good[] = { "move", "moving", "moved", "empty", "possible", NULL };

        if (g_strv_contains(bad, keyword))
                return RED;
        if (g_strv_contains(pending, keyword))
                return YELLOW;
        return g_strv_contains(good, keyword) ? GREEN : NULL;
}

/* Control characters, and those that reorder the text around them. */
static bool is_unsafe(gunichar c) {
        return g_unichar_iscntrl(c) || (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

static char *escape(const char *text, const char *kept) {
        GString *escaped = g_string_new(NULL);

        for (const char *p = strempty(text); *p;) {
                gunichar c = g_utf8_get_char_validated(p, -1);
                bool valid = g_unichar_validate(c);
                bool plain = valid && (!is_unsafe(c) || strchr(kept, *p));

                for (const char *end = valid ? g_utf8_next_char(p) : p + 1; p < end; p++)
                        if (plain)
                                g_string_append_c(escaped, *p);
                        else
                                g_string_append_printf(escaped, "\\x%02x", (unsigned char) *p);
        }
        return g_string_free(escaped, false);
}

_printf_(2, 0) static void write_line(FILE *file, const char *format, va_list arguments) {
        _cleanup_free_ char *text = g_strdup_vprintf(format, arguments);
        _cleanup_free_ char *escaped = escape(text, "");

        fprintf(file, "%s\n", escaped);
}

void print_line(const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        write_line(stdout, format, arguments);
        va_end(arguments);
}

/* Breaks lines at spaces, to fit beside the labels. */
static void put_wrapped(const char *text, size_t columns) {
        g_auto(GStrv) words = g_strsplit(text, " ", -1);
        size_t indent = LABEL_WIDTH + 2, column = indent;

        for (char **word = words; *word; word++) {
                size_t width = g_utf8_strlen(*word, -1);

                if (word > words && columns > 2 * indent && column + 1 + width > columns) {
                        printf("\n%*s", (int) indent, "");
                        column = indent;
                } else if (word > words) {
                        putchar(' ');
                        column++;
                }
                fputs(*word, stdout);
                column += width;
        }
        putchar('\n');
}

_printf_(3, 0) static void write_item(const char *label, bool alert, const char *format, va_list arguments) {
        _cleanup_free_ char *text = g_strdup_vprintf(format, arguments);
        _cleanup_free_ char *escaped = escape(text, "");
        bool red = alert && terminal_has_colour();

        printf("%s%*s%c%s ",
               red ? RED : "",
               LABEL_WIDTH,
               label,
               isempty(label) ? ' ' : ':',
               red ? PLAIN : "");
        put_wrapped(escaped, terminal_columns());
}

void print_item(const char *label, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        write_item(label, false, format, arguments);
        va_end(arguments);
}

void print_alert(const char *label, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        write_item(label, true, format, arguments);
        va_end(arguments);
}

int print_error(const char *format, ...) {
        va_list arguments;

        fflush(stdout);
        va_start(arguments, format);
        write_line(stderr, format, arguments);
        va_end(arguments);
        return EXIT_FAILURE;
}

void print_document(const char *text) {
        _cleanup_free_ char *shown = terminal_columns() > 0 ? escape(text, "\n\t") : xstrdup(strempty(text));

        printf("%s%s", shown, g_str_has_suffix(shown, "\n") ? "" : "\n");
}

struct Listing {
        struct libscols_table *table;
        GString *marks; /* one for each column */
};

Listing *listing_new(const char *heading, ...) {
        Listing *listing = new0(Listing, 1);
        va_list arguments;

        *listing = (Listing){ scols_new_table(), g_string_new(NULL) };
        if (!listing->table)
                abort();
        scols_table_set_column_separator(listing->table, "  ");
        /* To fit a terminal, libsmartcols would break rows or drop columns. */
        scols_table_set_termforce(listing->table, SCOLS_TERMFORCE_NEVER);
        scols_table_enable_colors(listing->table, terminal_has_colour());
        /* The cells are escaped already. */
        scols_table_enable_noencoding(listing->table, true);

        va_start(arguments, heading);
        for (; heading; heading = va_arg(arguments, const char *)) {
                bool marked = strspn(heading, ">*!") > 0;

                g_string_append_c(listing->marks, marked ? heading[0] : ' ');
                scols_table_new_column(
                        listing->table, heading + marked, 0, heading[0] == '>' ? SCOLS_FL_RIGHT : 0);
        }
        va_end(arguments);
        return listing;
}

void listing_add(Listing *listing, ...) {
        struct libscols_line *line = scols_table_new_line(listing->table, NULL);
        va_list arguments;

        va_start(arguments, listing);
        for (size_t i = 0; i < listing->marks->len; i++) {
                const char *text = va_arg(arguments, const char *);
                _cleanup_free_ char *escaped = escape(isempty(text) ? "-" : text, "");

                scols_line_set_data(line, i, escaped);
                if (listing->marks->str[i] == '*')
                        scols_cell_set_color(scols_line_get_cell(line, i), colour_of(escaped));
                else if (listing->marks->str[i] == '!' && !isempty(text))
                        scols_cell_set_color(scols_line_get_cell(line, i), RED);
        }
        va_end(arguments);
}

void listing_print(Listing *listing) {
        scols_print_table(listing->table);
        scols_unref_table(listing->table);
        g_string_free(listing->marks, true);
        free(listing);
}

/* "VMId" is "vm_id", and "AgeUSec" is "age_usec". */
static char *snake_case(const char *name) {
        static const char *const words[] = { "USec", "VCPUs", "CPUs", "UUID", "URI", "VM" };
        GString *key = g_string_new(NULL);

        while (*name) {
                size_t length = 1 + strcspn(name + 1, G_CSET_A_2_Z);

                for (size_t i = 0; i < ELEMENTSOF(words); i++)
                        if (g_str_has_prefix(name, words[i]))
                                length = strlen(words[i]);
                g_string_append_printf(key, "%s%.*s", key->len > 0 ? "_" : "", (int) length, name);
                name += length;
        }
        return g_string_free(g_string_ascii_down(key), false);
}

static json_object *double_to_json(double value) {
        char text[G_ASCII_DTOSTR_BUF_SIZE];

        if (!isfinite(value))
                return NULL;
        return json_object_new_double_s(value, g_ascii_formatd(text, sizeof(text), "%.12g", value));
}

static json_object *doubles_to_json(const double *values, size_t count) {
        json_object *array = json_object_new_array();

        for (size_t i = 0; i < count; i++)
                json_object_array_add(array, double_to_json(values[i]));
        return array;
}

static json_object *fields_to_json(const Schema *schema, const void *record);

static json_object *value_to_json(const Field *field, const void *value) {
        switch (field->type) {
        case FIELD_BOOL:
                return json_object_new_boolean(*(const bool *) value);
        case FIELD_U32:
                return json_object_new_uint64(*(const uint32_t *) value);
        case FIELD_U64:
                return *(const uint64_t *) value == USEC_INFINITY
                               ? NULL
                               : json_object_new_uint64(*(const uint64_t *) value);
        case FIELD_DOUBLE:
                return double_to_json(*(const double *) value);
        case FIELD_DOUBLES:
                return doubles_to_json(value, field->count);
        case FIELD_STRING:
                return json_object_new_string(strempty(*(char *const *) value));
        case FIELD_ENUM:
                return json_object_new_string(name_of(field->names, *(const int *) value));
        case FIELD_STRUCT:
                return fields_to_json(field->schema, value);
        case FIELD_RECORD:
                return record_to_json(*(void *const *) value);
        case FIELD_LIST:
                return list_to_json(*(GPtrArray *const *) value);
        }
        return NULL;
}

static json_object *fields_to_json(const Schema *schema, const void *record) {
        json_object *object = json_object_new_object();

        FIELD_FOREACH(field, schema) {
                _cleanup_free_ char *key = snake_case(field->name);

                json_object_object_add(object, key, value_to_json(field, field_address(field, record)));
        }
        return object;
}

json_object *record_to_json(const void *record) {
        return record ? fields_to_json(record_schema(record), record) : NULL;
}

json_object *list_to_json(const GPtrArray *records) {
        json_object *array = json_object_new_array();

        LIST_FOREACH(const void, record, records)
                json_object_array_add(array, record_to_json(record));
        return array;
}

int print_json(json_object *json) {
        int flags = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;

        puts(json_object_to_json_string_ext(json, flags));
        json_object_put(json);
        return EXIT_SUCCESS;
}

void print_json_line(json_object *json) {
        puts(json_object_to_json_string_ext(json, JSON_C_TO_STRING_NOSLASHESCAPE));
        json_object_put(json);
}

const char *format_number(char buffer[static FORMAT_MAX], uint64_t number) {
        snprintf(buffer, FORMAT_MAX, "%" PRIu64, number);
        return buffer;
}

const char *format_timestamp(char buffer[static FORMAT_MAX], usec_t usec) {
        time_t seconds = (time_t) (usec / USEC_PER_SEC);
        struct tm local;

        if (usec == 0 || !localtime_r(&seconds, &local) ||
            strftime(buffer, FORMAT_MAX, "%F %T", &local) == 0)
                return "never";
        return buffer;
}

const char *format_seconds(char buffer[static FORMAT_MAX], double seconds) {
        snprintf(buffer,
                 FORMAT_MAX,
                 "%s%s",
                 seconds < 0 ? "-" : "",
                 FORMAT_DURATION(usec_from_seconds(fabs(seconds))));
        return buffer;
}
