/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The report: one HTML file with no script, which loads nothing. */

#include "sim/replay/replay.h"

/* How a replay of the same VMs went under other terms. */
typedef struct Alternative {
        const char *label; /* NULL if only the cost differs */
        usec_t cost_usec;
        Score score;
} Alternative;

typedef struct ReportPage {
        const FleetHistory *history;
        bool simulated;     /* its times count from its beginning, and aren't dates */
        const char *source; /* a sentence on where it comes from */
        GPtrArray *gaps;    /* sentences on what it lacks; may be NULL */

        const ReplayResult *replay; /* whose predictions are scored; may be NULL */
        usec_t cost_usec;           /* the MigrationCost= in force */
        const Score *no_moves;      /* of a replay with no moves, if there are alternatives */
        const Alternative *alternatives;
        size_t n_alternatives;
} ReportPage;

void page_write(FILE *file, const ReportPage *page);

/* Its parts. */
void page_write_timeline(FILE *file, const ReportPage *page);
void page_write_hosts_in_use(FILE *file, const ReportPage *page);
void page_write_alternatives(FILE *file, const ReportPage *page);
void page_write_survival(FILE *file, const ReportPage *page);
void page_write_predictions(FILE *file, const ReportPage *page);
void page_write_moves(FILE *file, const ReportPage *page);
void page_write_blockers(FILE *file, const ReportPage *page);

/* A date, or in a simulation the time since the beginning. */
const char *page_format_time(char buffer[static FORMAT_MAX], const ReportPage *page, usec_t time_usec);
#define PAGE_TIME(page, time_usec) page_format_time((char[FORMAT_MAX]){ 0 }, (page), (time_usec))

typedef struct ReportTotals {
        double busy_seconds, empty_seconds, off_seconds, lower_bound_seconds;
        uint64_t migrations, moved_bytes;
} ReportTotals;

ReportTotals page_totals(const ReportPage *page);
