/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Draws a progress bar on the terminal. */

#include "cli/print/progress.h"

#include <glib.h>
#include <stdio.h>
#include <unistd.h>

#define BAR_WIDTH 40
#define BAR_DELAY_USEC USEC_PER_SEC
#define BAR_INTERVAL_USEC (200 * USEC_PER_MSEC)

ProgressBar progress_bar_new(size_t n_runs) {
        return (ProgressBar){ .enabled = isatty(STDERR_FILENO) && !streq(getenv("TERM"), "dumb"),
                              .due_usec = (usec_t) g_get_monotonic_time() + BAR_DELAY_USEC,
                              .n_runs = n_runs };
}

void progress_bar_show(ProgressBar *bar, double share) {
        usec_t now_usec = (usec_t) g_get_monotonic_time();
        char filled[BAR_WIDTH + 1] = "";

        if (!bar->enabled || now_usec < bar->due_usec)
                return;

        share = ((double) bar->n_done + share) / (double) bar->n_runs;
        memset(filled, '#', (size_t) (share * BAR_WIDTH));
        fprintf(stderr, "\r[%-*s] %3.0f%%", BAR_WIDTH, filled, 100 * share);
        bar->shown = true;
        bar->due_usec = now_usec + BAR_INTERVAL_USEC;
}

void progress_bar_hide(ProgressBar *bar) {
        if (bar->shown)
                fputs("\r\033[K", stderr);
        bar->shown = false;
}
