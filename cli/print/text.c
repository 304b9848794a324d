/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Prints lines and labelled items, with control characters escaped. */

#include "cli/print/text.h"

#include <glib.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "cli/print/progress.h"
#include "cli/print/terminal.h"
#include "cli/util/exit-status.h"

/* Control characters, and those that reorder the text around them. */
static bool is_unsafe(gunichar c) {
        return g_unichar_iscntrl(c) || (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

char *escape_controls(const char *text, const char *kept) {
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
        _cleanup_free_ char *escaped = escape_controls(text, "");

        status_line_hide();
        fprintf(file, "%s\n", escaped);
}

void print_line(const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        write_line(stdout, format, arguments);
        va_end(arguments);
}

/* Breaks lines at spaces. The text begins at the column `indent`, and so do its further lines. */
static void put_wrapped(const char *text, size_t indent, size_t columns) {
        g_auto(GStrv) words = g_strsplit(text, " ", -1);
        size_t column = indent;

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

void print_paragraph(const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        _cleanup_free_ char *text = g_strdup_vprintf(format, arguments);
        va_end(arguments);

        _cleanup_free_ char *escaped = escape_controls(text, "");
        put_wrapped(escaped, 0, terminal_columns());
}

_printf_(3, 0) static void write_item(const char *label, bool alert, const char *format, va_list arguments) {
        _cleanup_free_ char *text = g_strdup_vprintf(format, arguments);
        _cleanup_free_ char *escaped = escape_controls(text, "");
        bool red = alert && terminal_has_colour();

        printf("%s%*s%c%s ",
               red ? ANSI_RED : "",
               LABEL_WIDTH,
               label,
               isempty(label) ? ' ' : ':',
               red ? ANSI_NORMAL : "");
        put_wrapped(escaped, LABEL_WIDTH + 2, terminal_columns());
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

int print_usage_error(const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        write_line(stderr, format, arguments);
        va_end(arguments);
        return EXIT_USAGE;
}

void print_document(const char *text) {
        _cleanup_free_ char *shown =
                terminal_columns() > 0 ? escape_controls(text, "\n\t") : xstrdup(strempty(text));

        printf("%s%s", shown, g_str_has_suffix(shown, "\n") ? "" : "\n");
}
