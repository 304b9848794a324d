/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The arithmetic of declared lives. A declaration is evidence and not a promise, so this counts how
 * declarations turn out, on a scale where 0 is the start of the declared life and 1 is its end. It learns
 * two things: the points on that scale where VMs end more often than their ordinary hazard explains, and how
 * much of the ordinary hazard is left elsewhere. Declarations that say nothing leave it all, and add no
 * points.
 *
 * The counts are kept in the 56 figures of a LifeTable, so that they are stored and sent as any Evidence.
 * All times here are in seconds. */

#include "policy/lifetime/hazard.h"

/* The parts into which that scale is cut. */
#define DECLARED_BINS 18

/* One VM's declaration, in terms of its age. */
typedef struct DeclaredLife {
        double from_age;
        double length; /* INFINITY if it is permanent */
} DeclaredLife;

/* Adds that a VM with this ordinary hazard ran from one age to the other. */
void outcomes_expose(
        LifeTable *table, DeclaredLife life, const Hazard *hazard, double from_age, double to_age);
/* Adds one exit at that age. */
void outcomes_exit(LifeTable *table, DeclaredLife life, double age);
/* These do for outcomes what their namesakes in hazard.h do for ages. */
void outcomes_add_peer(LifeTable *table, const LifeTable *other);
bool outcomes_have_outgrown(const LifeTable *table, const LifeTable *old);
double outcomes_exits(const LifeTable *table);
/* Returns about how many declarations like this one have been put to the test. */
double outcomes_tested(const LifeTable *table, DeclaredLife life);

typedef enum DeclaredPhase {
        PHASE_WITHIN_LIFE,
        PHASE_OUTLIVED,
        PHASE_PERMANENT,
        DECLARED_PHASE_COUNT,
} DeclaredPhase;

/* What a declaration does to a VM's ordinary hazard. */
typedef struct DeclaredOdds {
        double ordinary_share[DECLARED_PHASE_COUNT]; /* of that hazard, which still applies */
        double end_chance[DECLARED_BINS];            /* that a VM which reaches the bin ends there besides */
} DeclaredOdds;

/* Fills in what is assumed without evidence: that three declarations in four hold. */
void declared_prior(DeclaredOdds *ret);
/* Turns the odds of a wider cohort into those of the narrower one whose outcomes are in `table`. */
void declared_refine(DeclaredOdds *odds, const LifeTable *table);

/* All that a declared VM's prediction rests on. */
typedef struct DeclaredHazard {
        DeclaredLife life;
        const DeclaredOdds *odds;
        const Hazard *ordinary;
} DeclaredHazard;

/* As hazard_curve() and hazard_remaining(). */
void declared_curve(
        const DeclaredHazard *hazard, double age, const double *ahead, size_t count, double *ret);
double declared_remaining(const DeclaredHazard *hazard, double age, double probability);
/* Returns how long it is until the VM has passed the next point where it may well end, or INFINITY. */
double declared_next_turn(const DeclaredHazard *hazard, double age);
