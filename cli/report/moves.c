/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The report's sections on moves: what they saved, what other settings would have saved, and what blocks
 * them. */

#include <math.h>

#include "base/alloc.h"
#include "cli/report/chart.h"
#include "cli/report/html.h"
#include "cli/report/page.h"

/* The rows shown before the table is unfolded, and the most in all, which keeps the page within a few
 * megabytes. */
#define ROWS_SHOWN 10
#define ROWS_MAX 5000

/* In pixels. */
#define CURVE_WIDTH 330
#define CURVE_HEIGHT 220

static void draw_trade_off(FILE *file, const ReportPage *page) {
        double no_moves = page->no_moves->host_seconds, bound = page_totals(page).lower_bound_seconds;
        Chart chart = { .file = file,
                        .summary = "Host-hours against migrations, at each cost",
                        .width = CURVE_WIDTH,
                        .height = CURVE_HEIGHT,
                        .x = { SCALE_COUNT, 0, 1, "Migrations" },
                        .y = { SCALE_HOURS, bound, no_moves, "Host-hours" } };

        for (size_t i = 0; i < page->n_alternatives; i++) {
                chart.x.high = fmax(chart.x.high, 1.2 * (double) page->alternatives[i].score.migrations);
                chart.y.high = fmax(chart.y.high, page->alternatives[i].score.host_seconds);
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
        for (size_t i = 0; i < page->n_alternatives; i++) {
                const Score *score = &page->alternatives[i].score;

                html(file,
                     "%.1f,%.1f ",
                     chart_x(&chart, (double) score->migrations),
                     chart_y(&chart, score->host_seconds));
        }
        html(file, "'/>\n");

        for (size_t i = 0; i < page->n_alternatives; i++) {
                const Alternative *other = &page->alternatives[i];
                double x = (double) other->score.migrations, y = other->score.host_seconds;
                const char *cost = FORMAT_DURATION(other->cost_usec);
                bool chosen = other->cost_usec == page->cost_usec;

                chart_mark(&chart, chosen ? "second" : "first", x, y, cost);
                if (chosen || i == 0 || i == page->n_alternatives - 1)
                        html(file,
                             "<text x='%.1f' y='%.1f'>%s</text>\n",
                             chart_x(&chart, x) + 5,
                             chart_y(&chart, y) - 6,
                             cost);
        }
        chart_end(&chart);
}

static void write_alternative(FILE *file, const ReportPage *page, const Alternative *other) {
        html(file,
             "<tr class='%s'><td>%s<td class=n>%s<td class=n>%s<td class=n>%s<td class=n>%s\n",
             !other->label && other->cost_usec == page->cost_usec ? "chosen" : "",
             other->label ? other->label : FORMAT_DURATION(other->cost_usec),
             HOURS(other->score.host_seconds),
             HOURS(page->no_moves->host_seconds - other->score.host_seconds),
             COUNT(other->score.migrations),
             FORMAT_SIZE(other->score.moved_bytes));
}

void page_write_alternatives(FILE *file, const ReportPage *page) {
        if (page->n_alternatives == 0)
                return;

        if (page->simulated)
                html(file,
                     "<h2>Choosing MigrationCost=</h2>\n<p class=note>The same VMs at other costs. The cost "
                     "is "
                     "the host time that a move must save.</p>\n");
        else
                html(file,
                     "<h2>What acting would have saved</h2>\n<p class=note>The recorded VMs, replayed on "
                     "these "
                     "hosts with Mode=act and MigrationCost=%s. Each starts where it really did, unless "
                     "larsd "
                     "is heeded and that host is closed or empty.</p>\n",
                     FORMAT_DURATION(page->cost_usec));

        html(file, "<div class=row>\n");
        if (page->simulated)
                draw_trade_off(file, page);
        html_table(file,
                   page->simulated ? "Cost" : "Terms",
                   ">Host-hours",
                   ">Saved",
                   ">Migrations",
                   ">Moved",
                   NULL);
        for (size_t i = 0; i < page->n_alternatives; i++)
                write_alternative(file, page, &page->alternatives[i]);
        write_alternative(file, page, &(Alternative){ .label = "No moves", .score = *page->no_moves });
        html(file, "</table></div>\n");
}

static void write_batch(FILE *file, const ReportPage *page, const MoveBatch *batch) {
        const PastMove *first = batch->moves->pdata[0];

        html(file,
             "<tr><td class=when>%s<td class=when>%s<td>",
             PAGE_TIME(page, first->time_usec),
             first->source->name);
        LIST_FOREACH(const PastMove, move, batch->moves) {
                html(file, "%s<bdi>%s</bdi> to %s", move == first ? "" : ", ", move->vm_name, move->target);
                if (!past_move_arrived(move))
                        html(file, " (%s)", move->outcome);
        }

        if (batch->expected)
                html(file,
                     "<td class=n>%s<td class=n>%s",
                     SPAN(batch->expected->cost_seconds),
                     SPAN(batch->expected->promise_seconds));
        else
                html(file, "<td class=n colspan=2>reason: %s", first->reason);
        html(file, "<td class=n>%s%s\n", SPAN(batch->saved_seconds), batch->saving ? " so far" : "");
}

static void write_emptyings(FILE *file, const ReportPage *page, size_t from, size_t until) {
        const GPtrArray *batches = page->history->batches;

        html_table(file, "When", "Host", "Moves", ">Cost", ">Promised", ">Saved", NULL);
        for (size_t i = from; i < MIN(until, batches->len); i++)
                write_batch(file, page, batches->pdata[batches->len - 1 - i]);
        html(file, "</table>\n");
}

void page_write_moves(FILE *file, const ReportPage *page) {
        const GPtrArray *batches = page->history->batches;
        SavingTotals totals = fleet_history_savings(page->history);

        html(file, "<h2>What moves promised, and what they saved</h2>\n");
        if (batches->len == 0) {
                html(file, "<p>Nothing was moved.</p>\n");
                return;
        }

        if (totals.promised_seconds > 0)
                html(file,
                     "<p>For a cost of %s host-hours, consolidation promised %s and saved %s.</p>\n",
                     HOURS(totals.cost_seconds),
                     HOURS(totals.promised_seconds),
                     HOURS(totals.saved_seconds));
        html(file,
             "<p class=note>A row is one decision. It saved the time for which the host then stayed empty "
             "while "
             "a VM that had left it still ran.</p>\n");

        write_emptyings(file, page, 0, ROWS_SHOWN);
        if (batches->len <= ROWS_SHOWN)
                return;
        html(file,
             "<details><summary>%s more, of %s in all</summary>\n",
             COUNT(MIN(batches->len, ROWS_MAX) - ROWS_SHOWN),
             COUNT(batches->len));
        write_emptyings(file, page, ROWS_SHOWN, ROWS_MAX);
        html(file, "</details>\n");
}

void page_write_blockers(FILE *file, const ReportPage *page) {
        size_t count = 0;

        html(file, "<h2>VMs that can't move</h2>\n");
        LIST_FOREACH(const HostHistory, host, page->history->hosts)
                LIST_FOREACH(const BlockedVm, blocker, host->blockers) {
                        if (count++ == 0)
                                html_table(file, "Host", "VM", "What blocks it", NULL);
                        html(file,
                             "<tr><td class=when>%s<td>%s<td>%s\n",
                             host->name,
                             blocker->vm_name,
                             blocker->reason);
                }
        if (count > 0)
                html(file, "</table>\n");
        else
                html(file, "<p>None is known to be blocked.</p>\n");
}
