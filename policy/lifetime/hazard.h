/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The arithmetic of lifetimes. Ages fall into bins that double in width, and within a bin a VM exits at a
 * constant rate, its hazard. All times here are in seconds. */

#include "base/random.h"

/* Bin 0 is the first second. The last begins at two years, and has no end. */
#define AGE_BINS 28

/* The most that one peer counts for in a bin, in exits. It is enough to know a rate within a tenth. */
#define PEER_EXITS_MAX 100.0
/* A bin is worth sharing again when it has grown by this factor. */
#define OUTGROWN_FACTOR 1.5

/* What was observed at each age: how many VMs exited, and how long VMs ran, which is their time at risk.
 * Tables add up, across VMs and across hosts. */
typedef struct LifeTable {
        double exits[AGE_BINS];
        double seconds[AGE_BINS]; /* at risk */
} LifeTable;

/* Adds the time at risk of a VM that ran from one age to the other. */
void life_table_expose(LifeTable *table, double from_age, double to_age);
/* Adds one exit at that age. */
void life_table_exit(LifeTable *table, double age);
/* Adds a peer's table. Its weight in each bin is bounded, so that one peer can't outweigh all others. */
void life_table_add_peer(LifeTable *restrict table, const LifeTable *restrict other);
/* Multiplies every figure by `factor`. */
void life_table_scale(LifeTable *table, double factor);
/* Returns how much evidence it holds: its exits, plus those that the prior would have expected. */
double life_table_weight(const LifeTable *table);
/* Returns whether any bin has grown enough since `old` to change a prediction. */
bool life_table_has_outgrown(const LifeTable *table, const LifeTable *old);
/* Returns the exits at all ages together. */
double life_table_exits(const LifeTable *table);
/* Returns about how many VMs of that age it has followed to their exits, or into the next bin. */
double life_table_lives(const LifeTable *table, double age);
/* Returns whether every figure is zero. */
bool life_table_is_blank(const LifeTable *table);
/* Returns whether every figure is a number that a host could have observed. */
bool life_table_is_sane(const LifeTable *table);

/* A Gamma posterior for each bin. */
typedef struct Hazard {
        double rate[AGE_BINS];  /* the mean, in exits a second */
        double shape[AGE_BINS]; /* how many exits it rests on */
} Hazard;

/* Fills in the hazard of all VMs, which `table` observed. Without evidence, a VM has even odds of living as
 * long again as it has lived, and at least 18 hours. */
void hazard_of_all(const LifeTable *table, Hazard *ret);
/* Turns the hazard of a wider cohort into that of the narrower one which `table` observed. */
void hazard_refine(Hazard *hazard, const LifeTable *table);

/* The random factors that were drawn lately. VMs of one cohort draw the same ones, and drawing is slow.
 * Initialise it to zero. */
typedef struct DrawCache {
        struct Draw {
                uint64_t seed;
                double shape;
                double factor;
        } recent[1024];
} DrawCache;

/* Fills in one draw from the posterior, for the bins between these ages. The cache doesn't affect the
 * result. */
void hazard_draw(
        const Hazard *hazard, double from_age, double to_age, Random *random, DrawCache *draws, Hazard *ret);

/* Fills in the chance that a VM of that age still runs at each of the times `ahead`, which must rise. */
void hazard_curve(const Hazard *hazard, double age, const double *ahead, size_t count, double *ret);
/* Returns the same for one time. */
double hazard_survival(const Hazard *hazard, double age, double ahead);
/* Returns the time from now by which it will have ended with that probability. */
double hazard_remaining(const Hazard *hazard, double age, double probability);

/* Returns the hazard summed from one age to the other, which is the exits to expect for each VM at risk. */
double hazard_sum(const Hazard *hazard, double from_age, double to_age);
/* Returns the time from that age until the sum reaches `sum`. */
double hazard_time_to_sum(const Hazard *hazard, double age, double sum);
