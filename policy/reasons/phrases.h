/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Parts of sentences that the plain summaries of decisions, hosts and VMs share. */

#include "policy/core/context.h"

/* Returns what a move for that reason is for, to follow "Moving to kvm2": " to repair a broken rule". It is
 * empty for a reason that has no such phrase. */
const char *phrase_purpose(Reason reason);

/* Returns a new clause on why this host starts no moves at all, such as "moves are paused on kvm1", or NULL
 * if it does start them. */
char *phrase_halt(const Agent *agent);
/* The same for automatic moves, which MoveWindows= and MaxMovesPerHour= hold back too. */
char *phrase_delay(const Agent *agent, usec_t now_usec);

/* Ends a summary that says what larsd would do. */
#define PHRASE_ONLY_ADVISES "Nothing moves, since larsd only advises here (Mode=advise)."
