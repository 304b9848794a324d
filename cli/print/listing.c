/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Lays tables out with libsmartcols. */

#include "cli/print/listing.h"

#include <glib.h>
#include <libsmartcols.h>
#include <stdarg.h>

#include "base/alloc.h"
#include "cli/print/terminal.h"
#include "cli/print/text.h"

/* Returns a keyword's colour, or NULL. Colour adds no information, so nothing is lost without it. */
static const char *colour_of(const char *keyword) {
        static const char *const bad[] = { "down",    "unreachable", "unknown", "unsettled", "failed",
                                           "stopped", "interrupted", "blocked", NULL };
        static const char *const pending[] = {
                "closed", "maintenance", "wait", "refused", "cancelled", NULL
        };
        static const char *const good[] = { "move", "moving", "moved", "empty", "possible", NULL };

        if (g_strv_contains(bad, keyword))
                return ANSI_RED;
        if (g_strv_contains(pending, keyword))
                return ANSI_YELLOW;
        return g_strv_contains(good, keyword) ? ANSI_GREEN : NULL;
}

struct Listing {
        struct libscols_table *table;
        GString *marks; /* for each column the mark before its heading, or a space */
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
                _cleanup_free_ char *escaped = escape_controls(isempty(text) ? "-" : text, "");

                scols_line_set_data(line, i, escaped);
                if (listing->marks->str[i] == '*')
                        scols_cell_set_color(scols_line_get_cell(line, i), colour_of(escaped));
                else if (listing->marks->str[i] == '!' && !isempty(text))
                        scols_cell_set_color(scols_line_get_cell(line, i), ANSI_RED);
        }
        va_end(arguments);
}

void listing_print(Listing *listing) {
        scols_print_table(listing->table);
        scols_unref_table(listing->table);
        g_string_free(listing->marks, true);
        free(listing);
}
