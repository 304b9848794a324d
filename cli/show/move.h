/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Describes moves in words. */

#include "cli/client/client.h"

/* Returns what an open move is doing and how far that has got, without a full stop. The caller frees it. */
char *describe_stage(const ShownMove *move);
/* Returns how long a move is predicted to take, and what its guest notices, as in "about 3s, with 50ms of
 * downtime". The caller frees it. */
char *describe_estimate(const char *mechanism, usec_t duration_usec, usec_t downtime_usec);
/* Returns a sentence on where the move goes and how it ended, which the caller frees. */
char *describe_move(const ShownMove *move);
/* Prints a list of ShownMove as a table, or nothing if the list is empty. */
void print_moves(const GPtrArray *moves);
/* Prints why the move is unsettled, and the commands that resolve it on `host`. */
void print_unsettled(const ShownMove *move, const char *host, bool remote);
