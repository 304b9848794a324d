/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Seeded random numbers (SplitMix64), so that a run can be replayed. Not for secrets. */

#include "base/macro.h"

typedef struct Random {
        uint64_t state; /* any value is a valid seed */
} Random;

/* Returns 64 random bits. Like every function here, it advances the state. */
static inline uint64_t random_u64(Random *random) {
        uint64_t z = random->state += UINT64_C(0x9e3779b97f4a7c15);

        z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
        z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
        return z ^ (z >> 31);
}

/* Returns a number from 0 to limit - 1, or 0 if the limit is 0. */
static inline uint64_t random_below(Random *random, uint64_t limit) {
        return limit > 0 ? random_u64(random) % limit : 0;
}

/* Returns a number above 0 and below 1. */
static inline double random_unit(Random *random) {
        return ((double) (random_u64(random) >> 12) + 0.5) * 0x1p-52;
}

/* Returns true with that probability. */
static inline bool random_chance(Random *random, double probability) {
        return random_unit(random) < probability;
}

/* Returns a draw from the normal distribution with mean 0 and variance 1. */
double random_normal(Random *random);
/* Returns a draw from the gamma distribution with scale 1, whose mean is `shape`. */
double random_gamma(Random *random, double shape);
