/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The arithmetic of lifetimes. Ages fall into bins that double in width, and within a bin a VM exits at a
 * constant rate, its hazard. All times here are in seconds. */

#include "base/random.h"

/* Bin 0 is the first second. The last begins at two years, and has no end. */
#define AGE_BINS 28

/* What was observed. Tallies add up, across VMs and across hosts. */
typedef struct LifeTable {
        double exits[AGE_BINS];
        double seconds[AGE_BINS]; /* at risk */
} LifeTable;

void life_table_expose(LifeTable *table, double from_age, double to_age);
void life_table_exit(LifeTable *table, double age);
/* The say of `other` in each bin is bounded, so that one peer can't drown the rest. */
void life_table_add_peer(LifeTable *restrict table, const LifeTable *restrict other);
void life_table_scale(LifeTable *table, double factor);
/* How much it has to tell: its exits, and those that the prior would have expected. */
double life_table_weight(const LifeTable *table);
/* Has any bin grown enough since `old` to change a prediction? */
bool life_table_has_outgrown(const LifeTable *table, const LifeTable *old);
double life_table_exits(const LifeTable *table);
bool life_table_is_blank(const LifeTable *table);
bool life_table_is_sane(const LifeTable *table);

/* A Gamma posterior for each bin. */
typedef struct Hazard {
        double rate[AGE_BINS];  /* the mean, in exits a second */
        double shape[AGE_BINS]; /* how many exits it rests on */
} Hazard;

/* Even odds that a VM lives as long again as it has lived. */
void hazard_prior(Hazard *ret);
/* Turns what holds for a wider kind of VM into what holds for the kind that `table` observed. */
void hazard_refine(Hazard *hazard, const LifeTable *table);

/* The factors that were drawn lately. VMs of one kind draw the same ones, and drawing is dear. Zero it
 * first. */
typedef struct DrawCache {
        struct Draw {
                uint64_t seed;
                double shape;
                double factor;
        } recent[1024];
} DrawCache;

/* One draw from the posterior, of the bins between these ages. It doesn't depend on what `draws` holds. */
void hazard_draw(
        const Hazard *hazard, double from_age, double to_age, Random *random, DrawCache *draws, Hazard *ret);

/* The chance that a VM of that age still runs at each of the times `ahead`, which rise. */
void hazard_curve(const Hazard *hazard, double age, const double *ahead, size_t count, double *ret);
double hazard_survival(const Hazard *hazard, double age, double ahead);
/* The time by which it will have ended with that probability. */
double hazard_remaining(const Hazard *hazard, double age, double probability);
