/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Seeded random numbers (SplitMix64), so that a run can be replayed. Not for secrets. */

#include "base/macro.h"

typedef struct Random {
        uint64_t state; /* any value is a valid seed */
} Random;

static inline uint64_t random_u64(Random *random) {
        uint64_t z = random->state += UINT64_C(0x9e3779b97f4a7c15);

        z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
        z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
        return z ^ (z >> 31);
}

/* From 0 to limit - 1. */
static inline uint64_t random_below(Random *random, uint64_t limit) {
        return limit > 0 ? random_u64(random) % limit : 0;
}

/* Above 0 and below 1. */
static inline double random_unit(Random *random) {
        return ((double) (random_u64(random) >> 12) + 0.5) * 0x1p-52;
}

static inline bool random_chance(Random *random, double probability) {
        return random_unit(random) < probability;
}

/* Mean 0, variance 1. */
double random_normal(Random *random);
/* Scale 1, so the mean is `shape`. */
double random_gamma(Random *random, double shape);
