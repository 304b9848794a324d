/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A progress bar on standard error, for work that consists of one or more runs of equal length. */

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
