/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* When this host may start moves at all: pauses, the fuse, MoveWindows= and MaxMovesPerHour=. `why` may be
 * NULL throughout. */

#include "policy/core/context.h"

typedef struct MoveLimits MoveLimits;

MoveLimits *limits_new(void);
void limits_free(MoveLimits *limits);

/* Refuses if the host is paused or going to sleep, its fuse has blown, its store is broken or libvirt is
 * down. Mode= is the caller's to consider. */
Refusal limits_check_host(const Agent *agent, Error *why);

/* Returns whether MoveWindows= allows automatic moves now. */
bool limits_in_window(const Agent *agent, Error *why);
/* Returns when MoveWindows= and MaxMovesPerHour= next let an automatic move start: now, or later with `why`.
 */
usec_t limits_next_start(const Agent *agent, Error *why);
/* Counts an automatic move that starts now against MaxMovesPerHour=. */
void limits_count_start(Agent *agent);
