/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Draws a VM's survival curve with block characters, or in ASCII if the locale has none. */

#include "cli/show/survival.h"

#include <math.h>
#include <stdio.h>

#include "cli/print/text.h"

#define ROWS 8
#define EIGHTHS 8
/* Columns from one label of the time axis to the next. */
#define TICK_COLUMNS 14

static const char *const blocks[][EIGHTHS + 1] = {
        { " ", " ", ".", ".", ":", ":", ":", "#", "#" },
        { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" },
};

static void print_row(const GPtrArray *points, int row, bool unicode) {
        g_autoptr(GString) line = g_string_new(NULL);

        LIST_FOREACH(const ShownSurvivalPoint, point, points) {
                double height = round((point->probability * ROWS - row) * EIGHTHS);

                g_string_append(line, blocks[unicode][(int) fmin(fmax(height, 0), EIGHTHS)]);
        }
        if (row % 2 == 1)
                printf("%*d%% ", LABEL_WIDTH - 2, 100 * (row + 1) / ROWS);
        else
                printf("%*s", LABEL_WIDTH, "");
        printf("%s %s\n", unicode ? "│" : "|", g_strchomp(line->str));
}

static void print_axis(const GPtrArray *points, bool unicode) {
        g_autoptr(GString) labels = g_string_new(NULL);

        printf("%*d%% %s", LABEL_WIDTH - 2, 0, unicode ? "└─" : "+-");
        for (size_t i = 0; i < points->len; i++) {
                const ShownSurvivalPoint *point = points->pdata[i];
                bool tick = i % TICK_COLUMNS == 0;

                fputs((const char *[][2]){ { "-", "+" }, { "─", "┬" } }[unicode][tick], stdout);
                if (tick)
                        g_string_append_printf(
                                labels, "%-*s", TICK_COLUMNS, FORMAT_DURATION(point->ahead_usec));
        }
        printf("\n%*s  %s\n", LABEL_WIDTH, "", g_strchomp(labels->str));
}

void print_survival(const GPtrArray *points) {
        bool unicode = g_get_charset(NULL);

        if (list_length(points) == 0)
                return;

        print_item("Survival", "the chance that it still runs this long from now");
        for (int row = ROWS - 1; row >= 0; row--)
                print_row(points, row, unicode);
        print_axis(points, unicode);
}
