/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The report's sections on what acting, and other values of MigrationCost=, would have saved. */

#include <math.h>

#include "cli/print/energy.h"
#include "cli/report/chart.h"
#include "cli/report/energy.h"
#include "cli/report/html.h"
#include "cli/report/page.h"

/* In pixels. */
#define CURVE_WIDTH 330
#define CURVE_HEIGHT 220

static void draw_trade_off(FILE *file, const ReportPage *page, const Ladder *ladder) {
        double no_moves = page->no_moves->score.host_seconds, bound = page->totals.lower_bound_seconds;
        Chart chart = { .file = file,
                        .summary = "Host-hours against migrations, at each cost",
                        .width = CURVE_WIDTH,
                        .height = CURVE_HEIGHT,
                        .x = { SCALE_COUNT, 0, 1, "Migrations" },
                        .y = { SCALE_HOURS, bound, no_moves, "Host-hours" } };

        for (size_t i = 0; i < ladder->n_steps; i++) {
                chart.x.high = fmax(chart.x.high, 1.2 * (double) ladder->steps[i].score.migrations);
                chart.y.high = fmax(chart.y.high, ladder->steps[i].score.host_seconds);
        }
        chart.y.high += fmax(0.1 * (chart.y.high - bound), 1);

        chart_begin(&chart);
        html(file,
             "<path class=guide d='M0 %.1fh%dM0 %dh%d'/><text class=end x='%d' y='%.1f'>no moves</text>"
             "<text x='4' y='%d'>lower bound</text>\n<polyline class=line points='",
             chart_y(&chart, no_moves),
             CURVE_WIDTH,
             CURVE_HEIGHT,
             CURVE_WIDTH,
             CURVE_WIDTH,
             chart_y(&chart, no_moves) - 4,
             CURVE_HEIGHT - 4);
        for (size_t i = 0; i < ladder->n_steps; i++) {
                const Score *score = &ladder->steps[i].score;

                html(file,
                     "%.1f,%.1f ",
                     chart_x(&chart, (double) score->migrations),
                     chart_y(&chart, score->host_seconds));
        }
        html(file, "'/>\n");

        for (size_t i = 0; i < ladder->n_steps; i++) {
                const Alternative *other = &ladder->steps[i];
                double x = (double) other->score.migrations, y = other->score.host_seconds;
                const char *cost = FORMAT_DURATION(other->cost_usec);
                bool chosen = other->cost_usec == ladder->chosen.cost_usec;

                chart_mark(&chart, chosen ? "second" : "first", x, y, cost);
                if (chosen || i == 0 || i == ladder->n_steps - 1)
                        html(file,
                             "<text x='%.1f' y='%.1f'>%s</text>\n",
                             chart_x(&chart, x) + 5,
                             chart_y(&chart, y) - 6,
                             cost);
        }
        chart_end(&chart);
}

static bool has_watts(const ReportPage *page) {
        return page->totals.rates.mean_watts > 0;
}

static void begin_table(FILE *file, const ReportPage *page, const char *first_heading) {
        html_table(file,
                   first_heading,
                   ">Host-hours",
                   ">Saved",
                   ">Migrations",
                   ">Moved",
                   has_watts(page) ? ">Saved if powered off" : NULL,
                   NULL);
}

static void
write_row(FILE *file, const ReportPage *page, const char *label, const Alternative *other, bool chosen) {
        Saving saving = alternative_saving(other, page->no_moves);

        html(file,
             "<tr class='%s'><td>%s<td class=n>%s<td class=n>%s<td class=n>%s<td class=n>%s",
             chosen ? "chosen" : "",
             label,
             HOURS(other->score.host_seconds),
             HOURS(saving.seconds),
             COUNT(other->score.migrations),
             FORMAT_SIZE(other->score.moved_bytes));
        if (has_watts(page))
                html(file,
                     "<td class=n>%s",
                     FORMAT_ENERGY(
                             saving.energy.kwh, saving.energy.money, currency_of(&page->totals.rates)));
        html(file, "\n");
}

static void end_table(FILE *file, const ReportPage *page) {
        write_row(file, page, "No moves", page->no_moves, false);
        html(file, "</table>\n");
}

static const char *terms_of(const Ladder *ladder) {
        return ladder->ignore_closed ? "Whatever creates VMs goes on as it did"
                                     : "Whatever creates VMs heeds larsd";
}

static void write_acting(FILE *file, const ReportPage *page) {
        html(file,
             "<h2>What acting would have saved</h2>\n<p class=note>An estimate: the recorded VMs, replayed "
             "on these hosts with Mode=act and MigrationCost=%s. Each starts where it really did, unless "
             "larsd is heeded and that host is closed or empty. Energy is saved only if the emptied hosts "
             "are powered off.</p>\n",
             FORMAT_DURATION(page->ladders[0].chosen.cost_usec));
        begin_table(file, page, "Terms");
        for (size_t i = 0; i < page->n_ladders; i++)
                write_row(file, page, terms_of(&page->ladders[i]), &page->ladders[i].chosen, false);
        end_table(file, page);
}

/* In a small fleet every cost may lead to the same moves, and the chart would be one dot. */
static bool has_trade_off(const Ladder *ladder) {
        for (size_t i = 0; i < ladder->n_steps; i++)
                if (ladder->steps[i].score.migrations != ladder->chosen.score.migrations)
                        return true;
        return false;
}

static void write_ladder(FILE *file, const ReportPage *page, const Ladder *ladder) {
        if (!page->simulated)
                html(file, "<p>%s:</p>\n", terms_of(ladder));
        html(file, "<div class=row>\n");
        if (has_trade_off(ladder))
                draw_trade_off(file, page, ladder);
        begin_table(file, page, "Cost");
        for (size_t i = 0; i < ladder->n_steps; i++) {
                const Alternative *step = &ladder->steps[i];

                write_row(file,
                          page,
                          FORMAT_DURATION(step->cost_usec),
                          step,
                          step->cost_usec == ladder->chosen.cost_usec);
        }
        end_table(file, page);
        html(file, "</div>\n");
}

void page_write_alternatives(FILE *file, const ReportPage *page) {
        if (page->n_ladders == 0)
                return;
        if (!page->simulated)
                write_acting(file, page);
        if (page->ladders[0].n_steps == 1)
                return;

        html(file,
             "<h2>Choosing MigrationCost=</h2>\n<p class=note>The same VMs at other costs. The cost is the "
             "host time that a move must save.</p>\n");
        for (size_t i = 0; i < page->n_ladders; i++)
                write_ladder(file, page, &page->ladders[i]);
}
