/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Shows progress on standard error: a bar, for work that consists of one or more runs of equal length, or a
 * status line. */

#include "base/units.h"

typedef struct ProgressBar {
        bool enabled; /* standard error is a terminal */
        bool shown;
        usec_t due_usec; /* when it is next drawn */
        size_t n_runs;
        size_t n_done; /* the caller counts the finished runs here */
} ProgressBar;

/* Returns a bar that is first drawn after a second, so that short work shows none. */
ProgressBar progress_bar_new(size_t n_runs);
/* Redraws the bar if that is due. `share` is how much of the present run is done, from 0 to 1. */
void progress_bar_show(ProgressBar *bar, double share);
/* Erases the bar until it is next drawn. */
void progress_bar_hide(ProgressBar *bar);

/* The status line is a line of text on standard error that is redrawn in place. Printing any other line
 * erases it. */

/* Returns whether standard error is a terminal that can do that. */
bool status_line_is_possible(void);
/* Draws as much of the text as fits. It must be valid UTF-8 without control characters. */
void status_line_show(const char *text);
void status_line_hide(void);
