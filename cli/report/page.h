/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Writes the report, which is one HTML file that has no script and loads nothing else. */

#include "sim/replay/replay.h"

/* The score of a replay of the same VMs with other settings. */
typedef struct Alternative {
        const char *label; /* NULL if only the cost differs */
        usec_t cost_usec;
        Score score;
} Alternative;

typedef struct ReportPage {
        const FleetHistory *history;
        bool simulated;     /* its times count from its beginning, and aren't dates */
        const char *source; /* a sentence on where the data comes from */
        GPtrArray *gaps;    /* sentences on missing data; may be NULL */

        const ReplayResult *replay; /* whose predictions are scored; may be NULL */
        usec_t cost_usec;           /* the MigrationCost= in force */
        const Score *no_moves;      /* of a replay with no moves, if there are alternatives */
        const Alternative *alternatives;
        size_t n_alternatives;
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

typedef struct ReportTotals {
        double busy_seconds, empty_seconds, off_seconds, lower_bound_seconds;
        uint64_t migrations, moved_bytes;
} ReportTotals;

/* Returns the sums over the page's history. */
ReportTotals page_totals(const ReportPage *page);
