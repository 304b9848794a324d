/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* When the fleet has room enough for this host's VMs, but in pieces too small, a few of the peers' VMs can
 * change hosts to join it up. This finds those moves, from the sizes in the peers' summaries. */

#include "policy/fleet/targets.h"

/* More seldom pays, and is more likely to be overtaken by new VMs. */
#define JOINING_MOVES_MAX 3

/* A move of one of a peer's VMs to another peer. */
typedef struct JoiningMove {
        Peer *from;
        Peer *to;
        Resources size;
} JoiningMove;

typedef struct JoiningPlan {
        size_t count;
        JoiningMove moves[JOINING_MOVES_MAX];
} JoiningPlan;

/* Returns the moves among `targets` after which plan_first_fit() would place `vm_sizes` on them, or none if
 * it finds no such moves. It leaves the targets as they were. */
JoiningPlan joining_find(Target *const *targets, size_t n_targets, const GPtrArray *vm_sizes);
