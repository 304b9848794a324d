/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Draws a progress bar or a status line on the terminal. */

#include "cli/print/progress.h"

#include <glib.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define BAR_WIDTH 40
#define BAR_DELAY_USEC USEC_PER_SEC
#define BAR_INTERVAL_USEC (200 * USEC_PER_MSEC)
#define DEFAULT_COLUMNS 80

static bool status_line_shown;

ProgressBar progress_bar_new(size_t n_runs) {
        return (ProgressBar){ .enabled = status_line_is_possible(),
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

bool status_line_is_possible(void) {
        return isatty(STDERR_FILENO) && !streq(getenv("TERM"), "dumb");
}

/* Returns how many of the text's bytes fit. A line that wrapped could not be erased. */
static int fitting_length(const char *text) {
        struct winsize size = { 0 };
        const char *end = text;

        (void) ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
        for (int left = size.ws_col ?: DEFAULT_COLUMNS; *end; end = g_utf8_next_char(end)) {
                left -= g_unichar_iswide(g_utf8_get_char(end)) ? 2 : 1;
                if (left <= 0)
                        break;
        }
        return (int) (end - text);
}

void status_line_show(const char *text) {
        if (isempty(text)) {
                status_line_hide();
                return;
        }

        (void) fflush(stdout);
        fprintf(stderr, "\r%.*s\033[K", fitting_length(text), text);
        status_line_shown = true;
}

void status_line_hide(void) {
        if (status_line_shown)
                fputs("\r\033[K", stderr);
        status_line_shown = false;
}
