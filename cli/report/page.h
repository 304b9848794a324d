/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Writes the report, which is one HTML file that has no script and loads nothing else. */

#include "cli/report/alternatives.h"
#include "sim/history/totals.h"

typedef struct ReportPage {
        const FleetHistory *history;
        FleetTotals totals; /* of the history */
        bool simulated;     /* its times count from its beginning, and aren't dates */
        const char *source; /* a sentence on where the data comes from */
        GPtrArray *gaps;    /* sentences on missing data; may be NULL */

        const ReplayResult *replay;  /* whose predictions are scored; may be NULL */
        const Alternative *no_moves; /* if there are ladders */
        const Ladder *ladders;       /* one for a simulation, and for a real fleet one for each scenario */
        size_t n_ladders;
} ReportPage;

/* Writes the whole page. The caller checks the file for errors. */
void page_write(FILE *file, const ReportPage *page);

/* Each of these writes one section, in this order. They are page_write()'s parts. */
void page_write_timeline(FILE *file, const ReportPage *page);
void page_write_hosts_in_use(FILE *file, const ReportPage *page);
void page_write_alternatives(FILE *file, const ReportPage *page);
void page_write_survival(FILE *file, const ReportPage *page);
void page_write_predictions(FILE *file, const ReportPage *page);
void page_write_moves(FILE *file, const ReportPage *page);
void page_write_blockers(FILE *file, const ReportPage *page);

/* Returns a date, or in a simulation the time since the beginning. */
const char *page_format_time(char buffer[static FORMAT_MAX], const ReportPage *page, usec_t time_usec);
#define PAGE_TIME(page, time_usec) page_format_time((char[FORMAT_MAX]){ 0 }, (page), (time_usec))
