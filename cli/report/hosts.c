/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The report's charts over time: each host's load, and the number of hosts in use. Time is cut into a fixed
 * number of columns, so a longer history doesn't make a larger page. */

#include <math.h>

#include "cli/report/chart.h"
#include "cli/report/html.h"
#include "cli/report/page.h"

#define COLUMNS 430
#define LOAD_LEVELS 8

/* In pixels. */
#define COLUMN_WIDTH 2
#define LABELS_WIDTH 116
#define TIMELINE_HEIGHT 420
#define ROW_MIN 2
#define ROW_MAX 36
#define LABEL_HEIGHT 14
#define IN_USE_HEIGHT 150

#define LABEL_CHARACTERS 15
/* With more moves than this, lines from source to target would hide the hosts, so dots are drawn. */
#define MOVE_LINES_MAX 100

static Chart
chart_over_time(FILE *file, const ReportPage *page, const char *summary, double height, Axis y) {
        Axis x = { page->simulated ? SCALE_ELAPSED : SCALE_DATE,
                   usec_to_seconds(page->history->begin_usec),
                   usec_to_seconds(page->history->end_usec) };

        return (Chart){ file, summary, LABELS_WIDTH, COLUMNS * COLUMN_WIDTH, height, x, y };
}

static int row_height(const FleetHistory *history) {
        return CLAMP(TIMELINE_HEIGHT / (int) MAX(history->hosts->len, 1), ROW_MIN, ROW_MAX);
}

/* Tall rows show load as the height of a bar, and thin ones as the strength of a colour. */
static bool is_tall(int height) {
        return height >= LABEL_HEIGHT;
}

/* What a host mostly was in each column: 0 for empty, else its level of load, negative if it was closed. */
static void find_cells(const FleetHistory *history, const HostHistory *host, int ret[static COLUMNS]) {
        HostPart parts[COLUMNS];

        host_history_parts(history, host, parts, COLUMNS);
        for (size_t i = 0; i < COLUMNS; i++) {
                int level = parts[i].busy < 0.5 ? 0 : (int) fmax(round(parts[i].load * LOAD_LEVELS), 1);

                ret[i] = parts[i].closed > parts[i].busy / 2 ? -level : level;
        }
}

static void draw_cells(FILE *file, const int cells[static COLUMNS], int cell, int top, int height) {
        double load = (double) abs(cell) / LOAD_LEVELS;
        double bar = is_tall(height) ? load * (height - 2) : height;
        bool begun = false;

        for (size_t from = 0, until = 1; from < COLUMNS; from = until++) {
                while (until < COLUMNS && cells[until] == cells[from])
                        until++;
                if (cells[from] != cell)
                        continue;

                if (!begun)
                        html(file,
                             "<path class=%s opacity='%.2f' d='",
                             cell < 0 ? "closed" : "open",
                             is_tall(height) || cell < 0 ? 1 : 0.2 + 0.7 * load);
                begun = true;
                fprintf(file,
                        "M%zu %dv-%.3gh%zuv%.3gz",
                        from * COLUMN_WIDTH,
                        top + height,
                        bar,
                        (until - from) * COLUMN_WIDTH,
                        bar);
        }
        if (begun)
                html(file, "'/>\n");
}

static void draw_label(FILE *file, const HostHistory *host, int middle) {
        g_autofree char *name = g_utf8_make_valid(host->name, -1);
        bool cut = g_utf8_strlen(name, -1) > LABEL_CHARACTERS;

        if (cut)
                *g_utf8_offset_to_pointer(name, LABEL_CHARACTERS - 1) = 0;
        html(file, "<text class=end x='-7' y='%d'>%s%s</text>\n", middle + 4, name, cut ? "…" : "");
}

static void
draw_sleeps(FILE *file, const FleetHistory *history, const HostHistory *host, int top, int height) {
        double off[COLUMNS] = { 0 };

        if (host->sleeps->len == 0)
                return;

        ARRAY_FOREACH(const TimeSpan, period, host->sleeps)
                fleet_history_spread(history, *period, 1, off, COLUMNS);
        html(file, "<path class=off d='");
        for (size_t from = 0, until = 1; from < COLUMNS; from = until++) {
                while (until < COLUMNS && (off[until] > 0.5) == (off[from] > 0.5))
                        until++;
                if (off[from] > 0.5)
                        fprintf(file,
                                "M%zu %dv%dH%zuV%dz",
                                from * COLUMN_WIDTH,
                                top,
                                height,
                                until * COLUMN_WIDTH,
                                top);
        }
        html(file, "'/>\n");
}

static void draw_row(FILE *file, const FleetHistory *history, const HostHistory *host) {
        int height = row_height(history), top = height * (int) host->index, cells[COLUMNS];
        int gap = is_tall(height) ? 2 : 0;
        double watched = COLUMNS * COLUMN_WIDTH * span_seconds(fleet_history_watched(history, host)) /
                         span_seconds(fleet_history_span(history));

        html(file,
             "<g class=cells><title>%s</title><rect class=empty x='%.0f' y='%d' width='%.0f' "
             "height='%d'/>\n",
             host->name,
             COLUMNS * COLUMN_WIDTH - watched,
             top + gap,
             watched,
             height - gap);
        draw_sleeps(file, history, host, top + gap, height - gap);
        find_cells(history, host, cells);
        for (int cell = -LOAD_LEVELS; cell <= LOAD_LEVELS; cell++)
                if (cell != 0)
                        draw_cells(file, cells, cell, top, height);
        if (is_tall(height) || host->index % (size_t) (2 * LABEL_HEIGHT / height) == 0)
                draw_label(file, host, top + height / 2);
        html(file, "</g>\n");
}

static void draw_move_lines(const Chart *chart, const ReportPage *page) {
        double height = row_height(page->history);

        ARRAY_FOREACH(const PastMove, move, page->history->moves)
                LIST_FOREACH(const HostHistory, target, page->history->hosts)
                        if (streq(target->name, move->target))
                                html(chart->file,
                                     "<path class=move d='M%.1f %.1fV%.1fm-3 0h6'><title>%s: %s to "
                                     "%s</title></path>\n",
                                     chart_x(chart, usec_to_seconds(move->time_usec)),
                                     height * ((double) move->source->index + 0.5),
                                     height * ((double) target->index + 0.5),
                                     PAGE_TIME(page, move->time_usec),
                                     move->vm_name,
                                     move->target);
}

static void draw_move_dots(const Chart *chart, const FleetHistory *history) {
        int height = row_height(history);

        html(chart->file, "<path class=move stroke-width='%d' d='", CLAMP(height / 4, 2, 6));
        LIST_FOREACH(const MoveBatch, batch, history->batches) {
                const PastMove *move = batch->moves->pdata[0];

                fprintf(chart->file,
                        "M%.1f %.1fh0",
                        chart_x(chart, usec_to_seconds(move->time_usec)),
                        height * ((double) move->source->index + 0.5));
        }
        html(chart->file, "'/>\n");
}

void page_write_timeline(FILE *file, const ReportPage *page) {
        const FleetHistory *history = page->history;
        int height = row_height(history);
        bool lines = is_tall(height) && history->moves->len <= MOVE_LINES_MAX;
        Chart chart = chart_over_time(file,
                                      page,
                                      "Each host's load and state over time",
                                      height * (double) history->hosts->len,
                                      (Axis){ SCALE_BLANK });

        html(file, "<h2>Hosts filling, closing and emptying</h2>\n<p class=keys>");
        html_key(file,
                 "open",
                 is_tall(height) ? "open: the taller, the fuller" : "open: the darker, the fuller");
        html_key(file, "closed", "closed to new VMs (only on paper while a host advises)");
        html_key(file, "empty", "empty");
        if (page->totals.times.off_seconds > 0)
                html_key(file, "off", "powered off");
        html_key(file, "move", lines ? "VMs moved off, along the line" : "VMs moved off");
        html(file, "</p>\n");

        chart_begin(&chart);
        LIST_FOREACH(const HostHistory, host, history->hosts)
                draw_row(file, history, host);
        if (lines)
                draw_move_lines(&chart, page);
        draw_move_dots(&chart, history);
        chart_end(&chart);
}

static void draw_steps(const Chart *chart, const double means[static COLUMNS], bool filled) {
        html(chart->file,
             "<path class=%s d='M0 %.1f",
             filled ? "area" : "bound",
             chart_y(chart, filled ? 0 : means[0]));
        for (size_t i = 0; i < COLUMNS; i++)
                fprintf(chart->file, "V%.1fh%d", chart_y(chart, means[i]), COLUMN_WIDTH);
        if (filled)
                html(chart->file, "V%.0f", chart->height);
        html(chart->file, "'/>\n");
}

void page_write_hosts_in_use(FILE *file, const ReportPage *page) {
        const FleetHistory *history = page->history;
        double busy[COLUMNS] = { 0 }, bound[COLUMNS];
        Chart chart = chart_over_time(file,
                                      page,
                                      "Hosts in use and their lower bound over time",
                                      IN_USE_HEIGHT,
                                      (Axis){ SCALE_COUNT, 0, history->hosts->len });

        LIST_FOREACH(const HostHistory, host, history->hosts)
                ARRAY_FOREACH(const Occupancy, occupancy, host->occupancies)
                        fleet_history_spread(history, occupancy->span, occupancy->n_vms > 0, busy, COLUMNS);
        fleet_history_lower_bound(history, bound, COLUMNS);

        html(file, "<h2>Hosts in use</h2>\n<p class=keys>");
        html_key(file, "area", "hosts that hold a VM");
        html_key(file, "bound", "the lower bound: if VMs could be cut up, and moved for nothing");
        html(file, "</p>\n");
        chart_begin(&chart);
        draw_steps(&chart, busy, true);
        draw_steps(&chart, bound, false);
        chart_end(&chart);
}
