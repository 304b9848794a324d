/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Writes the page's head, style sheet and totals, and then each of its sections. */

#include "cli/report/page.h"

#include "cli/print/format.h"
#include "cli/report/energy.h"
#include "cli/report/html.h"

/* Blue and orange are from Okabe and Ito's palette, which the colour-blind can tell apart. */
static const char style[] =
        "body{font:15px/1.45 system-ui,sans-serif;color:#1f2328;background:#fff;max-width:1000px;"
        "margin:24px auto;padding:0 16px;overflow-wrap:anywhere}\n"
        "h1{font-size:24px;margin:0}h2{font-size:18px;margin:32px 0 4px}p{margin:6px 0}\n"
        ".note,.keys,figcaption small,dt{color:#59636e}\n"
        ".gap{border-left:4px solid #e69f00;padding-left:8px}\n"
        "dl,.row{display:flex;flex-wrap:wrap;gap:8px 16px;align-items:flex-start}\n"
        "dl{column-gap:40px}dd{margin:0;font-size:22px;font-weight:600}dt,.keys{font-size:13px}\n"
        "figure{margin:0;max-width:min-content}figcaption{font-size:14px}small{display:block}\n"
        "table{border-collapse:collapse;margin:8px 0;font-size:14px}\n"
        "th,td{text-align:left;vertical-align:top;padding:3px 10px;border-bottom:1px solid #e4e7eb}\n"
        "th,.when{overflow-wrap:normal}.n,.when{white-space:nowrap}.n{text-align:right}\n"
        "th.n{white-space:normal}.chosen{font-weight:600;background:#eef5fa}summary{cursor:pointer}\n"
        "svg{display:block;max-width:calc(100vw - 32px);height:auto}text{font-size:12px;fill:#59636e}\n"
        ".mid{text-anchor:middle}.end{text-anchor:end}\n"
        ".keys span{margin-right:16px;white-space:nowrap}\n"
        ".keys i{display:inline-block;width:12px;height:12px;margin-right:5px;vertical-align:-1px}\n"
        ".grid{stroke:#e4e7eb}.guide{stroke:#59636e;stroke-dasharray:3 3;fill:none}\n"
        ".line{stroke:#0072b2;stroke-width:2;fill:none}.bound{stroke:#1f2328;fill:none}\n"
        ".first,.open{fill:#0072b2;background:#0072b2}.second,.closed{fill:#e69f00;background:#e69f00}\n"
        ".area{fill:#9cc8e1;background:#9cc8e1}.empty{fill:#f0f1f3;background:#f0f1f3}\n"
        ".off{fill:#8c959f;background:#8c959f}\n"
        ".cells{shape-rendering:crispEdges}.faint{opacity:.35}i.first{border-radius:6px}\n"
        ".move{stroke:#000;fill:none;stroke-linecap:round}\n"
        ".keys .move{background:#000;width:6px;height:6px;border-radius:3px;vertical-align:1px}\n"
        ".keys .bound{background:#1f2328;height:2px;vertical-align:3px}\n";

const char *page_format_time(char buffer[static FORMAT_MAX], const ReportPage *page, usec_t time_usec) {
        if (page->simulated)
                return format_span(buffer, span_seconds((TimeSpan){ page->history->begin_usec, time_usec }));
        return format_timestamp(buffer, time_usec);
}

static void write_head(FILE *file, const ReportPage *page) {
        const char *title = page->simulated ? "larsd: a simulated fleet" : "larsd: this fleet's record";

        html(file,
             "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
             "<meta name=viewport content='width=device-width'>\n"
             "<meta http-equiv=Content-Security-Policy "
             "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
             "<title>%s</title>\n",
             title);
        fprintf(file, "<style>\n%s</style>\n", style);
        html(file, "<h1>%s</h1>\n<p class=note>%s</p>\n", title, page->source);
        LIST_FOREACH(const char, gap, page->gaps)
                html(file, "<p class=gap>%s</p>\n", gap);
}

static void write_totals(FILE *file, const ReportPage *page) {
        FleetTotals totals = page->totals;
        const char *const figures[][2] = {
                { "Hosts", COUNT(page->history->hosts->len) },
                { "Time", SPAN(span_seconds(fleet_history_span(page->history))) },
                { "Host-hours in use", HOURS(totals.times.busy_seconds) },
                { "Lower bound", HOURS(totals.lower_bound_seconds) },
                { "Host-hours empty but on", HOURS(totals.times.empty_seconds) },
                { "Host-hours powered off", HOURS(totals.times.off_seconds) },
                { "Migrations", COUNT(totals.migrations) },
                { "Moved", FORMAT_SIZE(totals.moved_bytes) },
        };

        html(file, "<dl>\n");
        for (size_t i = 0; i < ELEMENTSOF(figures); i++)
                html(file, "<div><dt>%s<dd>%s</div>\n", figures[i][0], figures[i][1]);
        html(file, "</dl>\n");
}

static void write_energy(FILE *file, const FleetTotals *totals) {
        if (totals->rates.mean_watts == 0)
                return;

        EnergySentences says = describe_energy(totals);
        html(file, "<h2>Energy</h2>\n<p>%s</p>\n<p>%s</p>\n", says.off, says.empty);
}

void page_write(FILE *file, const ReportPage *page) {
        write_head(file, page);
        write_totals(file, page);
        write_energy(file, &page->totals);
        page_write_timeline(file, page);
        page_write_hosts_in_use(file, page);
        page_write_alternatives(file, page);
        page_write_survival(file, page);
        page_write_predictions(file, page);
        page_write_moves(file, page);
        page_write_blockers(file, page);
        html(file, "</html>\n");
}
