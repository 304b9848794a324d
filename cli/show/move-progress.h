/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Tells how moves are getting on while a command waits for them. A terminal gets one line that is redrawn.
 * Anything else gets a line for each new stage, and now and then for its progress. */

#include "cli/client/client.h"

typedef struct MoveReporter {
        GHashTable *moves; /* by id: what has been said of each */
} MoveReporter;

/* A zero-initialised MoveReporter is ready for use. This frees it, and erases its line on the terminal. */
void move_reporter_done(MoveReporter *reporter);
#define _cleanup_move_reporter_ _cleanup_(move_reporter_done)

/* Returns whether the move, which must be open, is worth a line now, and if so counts that as printed. */
bool move_reporter_is_due(MoveReporter *reporter, const ShownMove *move);

/* Reports on the outgoing moves in a list of ShownMove, on standard error. Call it at each poll. */
void move_reporter_show(MoveReporter *reporter, const GPtrArray *moves);
/* The same for one move, as a MoveObserver of cli/client/move.h. */
void move_reporter_observe(void *reporter, const ShownMove *move);
