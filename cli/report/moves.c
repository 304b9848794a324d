/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The report's sections on moves: what they saved, and what blocks them. */

#include "cli/report/html.h"
#include "cli/report/page.h"

/* The rows shown before the table is unfolded, and the most in all, which keeps the page within a few
 * megabytes. */
#define ROWS_SHOWN 10
#define ROWS_MAX 5000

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
