/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Adds up life tables, estimates hazards from them, and turns hazards into survival curves. */

#include "policy/lifetime/hazard.h"

#include <glib.h>
#include <math.h>

/* The wider cohort counts as this many exits in judging how much faster or slower a cohort's VMs exit... */
#define SCALE_PRIOR_EXITS 1.0
/* ...and the result as this many in each bin. That is few, since a cohort's VMs tend to end at one age. */
#define BIN_PRIOR_EXITS 0.5
/* The weight of a bin's evidence in the next bin. It is less than 1 because a VM that has outlived its
 * cohort is probably unlike the others. */
#define NEIGHBOUR_WEIGHT 0.3
/* The most that one bin counts for in the others, in exits. */
#define NEIGHBOUR_EXITS_MAX 1.0

/* Until VMs have been seen to end young, the young are as safe as those in this bin, from 18 hours on... */
#define UNPROVEN_BIN 17
/* ...and it takes this many such exits to get halfway to even odds in each bin. */
#define YOUNG_EXITS 3.0

/* To be worth sharing again, a bin's time at risk must also have grown by this share of its width. */
#define OUTGROWN_BIN_SHARE 0.5

/* Far beyond what a host can observe, and far below where sums overflow. */
#define SANE_EXITS_MAX 1e9
#define SANE_SECONDS_MAX 1e15

static double bin_start(size_t bin) {
        return (double) ((UINT64_C(1) << bin) >> 1);
}

static double bin_end(size_t bin) {
        return bin + 1 < AGE_BINS ? bin_start(bin + 1) : INFINITY;
}

static size_t bin_of(double age) {
        if (age >= bin_start(AGE_BINS - 1))
                return AGE_BINS - 1;
        return age >= 1 ? g_bit_storage((gulong) age) : 0;
}

/* Half of those who enter a bin leave it alive. As a table, it lets loops over the bins be vectorised. */
#define PRIOR_RATE(bin) (M_LN2 / ((bin) > 0 ? (1 << (bin)) / 2 : 1))
#define PRIOR_RATES(bin) PRIOR_RATE(bin), PRIOR_RATE((bin) + 1), PRIOR_RATE((bin) + 2), PRIOR_RATE((bin) + 3)

static const double prior_rates[] = {
        PRIOR_RATES(0),  PRIOR_RATES(4),  PRIOR_RATES(8),  PRIOR_RATES(12),
        PRIOR_RATES(16), PRIOR_RATES(20), PRIOR_RATES(24),
};
_Static_assert(ELEMENTSOF(prior_rates) == AGE_BINS, "each bin has a rate");

void life_table_expose(LifeTable *table, double from_age, double to_age) {
        for (size_t bin = bin_of(from_age); from_age < to_age; bin++) {
                double end = MIN(to_age, bin_end(bin));

                table->seconds[bin] += end - from_age;
                from_age = end;
        }
}

void life_table_exit(LifeTable *table, double age) {
        table->exits[bin_of(age)]++;
}

void life_table_add_peer(LifeTable *restrict table, const LifeTable *restrict other) {
        double weights[AGE_BINS];

        for (size_t bin = 0; bin < AGE_BINS; bin++) {
                double weight = MAX(other->exits[bin], other->seconds[bin] * prior_rates[bin]);

                weights[bin] = MAX(weight, PEER_EXITS_MAX);
        }
        for (size_t bin = 0; bin < AGE_BINS; bin++) {
                double share = PEER_EXITS_MAX / weights[bin];

                table->exits[bin] += share * other->exits[bin];
                table->seconds[bin] += share * other->seconds[bin];
        }
}

void life_table_scale(LifeTable *table, double factor) {
        for (size_t bin = 0; bin < AGE_BINS; bin++) {
                table->exits[bin] *= factor;
                table->seconds[bin] *= factor;
        }
}

double life_table_weight(const LifeTable *table) {
        double weight = 0;

        for (size_t bin = 0; bin < AGE_BINS; bin++)
                weight += table->exits[bin] + table->seconds[bin] * prior_rates[bin];
        return weight;
}

bool life_table_has_outgrown(const LifeTable *table, const LifeTable *old) {
        for (size_t bin = 0; bin < AGE_BINS; bin++)
                if (table->exits[bin] > old->exits[bin] * OUTGROWN_FACTOR ||
                    table->seconds[bin] > old->seconds[bin] * OUTGROWN_FACTOR +
                                                  MAX(bin_start(bin), 1) * OUTGROWN_BIN_SHARE)
                        return true;
        return false;
}

double life_table_exits(const LifeTable *table) {
        double exits = 0;

        for (size_t bin = 0; bin < AGE_BINS; bin++)
                exits += table->exits[bin];
        return exits;
}

double life_table_lives(const LifeTable *table, double age) {
        double exits = 0, lives = 0;

        for (size_t bin = bin_of(age); bin < AGE_BINS; bin++) {
                double older = bin + 1 < AGE_BINS ? table->seconds[bin + 1] / bin_start(bin + 1) : 0;

                exits += table->exits[bin];
                lives = fmax(lives, exits + older);
        }
        return lives;
}

bool life_table_is_blank(const LifeTable *table) {
        for (size_t bin = 0; bin < AGE_BINS; bin++)
                if (table->seconds[bin] != 0 || table->exits[bin] != 0)
                        return false;
        return true;
}

bool life_table_is_sane(const LifeTable *table) {
        for (size_t bin = 0; bin < AGE_BINS; bin++)
                if (!(table->exits[bin] >= 0 && table->exits[bin] <= SANE_EXITS_MAX &&
                      table->seconds[bin] >= 0 && table->seconds[bin] <= SANE_SECONDS_MAX))
                        return false;
        return true;
}

/* A low prior rate would take hours at risk to unlearn, so young exits lift the prior itself. */
void hazard_of_all(const LifeTable *table, Hazard *ret) {
        double exits = table->exits[0];

        for (size_t bin = 0; bin < AGE_BINS; bin++) {
                exits += bin + 1 < AGE_BINS ? table->exits[bin + 1] : 0;

                double proven = exits * exits / (exits * exits + YOUNG_EXITS * YOUNG_EXITS);
                ret->rate[bin] = MAX(proven * prior_rates[bin], prior_rates[MAX(bin, UNPROVEN_BIN)]);
        }
        hazard_refine(ret, table);
}

/* For each bin, the sum over the other bins, each weighed down by its distance. */
static void sum_around(const double values[static AGE_BINS], double ret[static AGE_BINS]) {
        double below = 0, above = 0;

        for (size_t bin = 0; bin < AGE_BINS; bin++) {
                ret[bin] = below;
                below = (below + values[bin]) * NEIGHBOUR_WEIGHT;
        }
        for (size_t bin = AGE_BINS; bin-- > 0;) {
                ret[bin] += above;
                above = (above + values[bin]) * NEIGHBOUR_WEIGHT;
        }
}

void hazard_refine(Hazard *hazard, const LifeTable *table) {
        double exits[AGE_BINS], expected[AGE_BINS], exits_around[AGE_BINS], expected_around[AGE_BINS];

        /* However well a bin is known, it counts for at most NEIGHBOUR_EXITS_MAX in the others. */
        for (size_t bin = 0; bin < AGE_BINS; bin++) {
                double all_expected = table->seconds[bin] * hazard->rate[bin];
                double share =
                        NEIGHBOUR_EXITS_MAX / (NEIGHBOUR_EXITS_MAX + MAX(all_expected, table->exits[bin]));

                exits[bin] = table->exits[bin] * share;
                expected[bin] = all_expected * share;
        }
        sum_around(exits, exits_around);
        sum_around(expected, expected_around);

        for (size_t bin = 0; bin < AGE_BINS; bin++) {
                double prior = hazard->rate[bin] * (exits_around[bin] + SCALE_PRIOR_EXITS) /
                               (expected_around[bin] + SCALE_PRIOR_EXITS);

                hazard->shape[bin] = BIN_PRIOR_EXITS + table->exits[bin];
                hazard->rate[bin] =
                        prior * hazard->shape[bin] / (BIN_PRIOR_EXITS + prior * table->seconds[bin]);
        }
}

static double draw_factor(DrawCache *draws, uint64_t seed, double shape) {
        struct Draw *draw = &draws->recent[seed % ELEMENTSOF(draws->recent)];

        if (draw->seed != seed || draw->shape != shape)
                *draw = (struct Draw){ seed, shape, random_gamma(&(Random){ seed }, shape) / shape };
        return draw->factor;
}

void hazard_draw(const Hazard *hazard,
                 double from_age,
                 double to_age,
                 Random *random,
                 DrawCache *draws,
                 Hazard *ret) {
        uint64_t seed = random_u64(random);

        /* A seed for each bin, so that VMs of one cohort share a draw whatever their ages. */
        *ret = *hazard;
        for (size_t bin = bin_of(from_age), last = bin_of(to_age); bin <= last; bin++)
                ret->rate[bin] *= draw_factor(draws, seed + bin, hazard->shape[bin]);
}

void hazard_curve(const Hazard *hazard, double age, const double *ahead, size_t count, double *ret) {
        size_t bin = bin_of(age);
        double reached = age, sum = 0;

        for (size_t i = 0; i < count; i++) {
                double goal = age + ahead[i];

                for (; goal > bin_end(bin); bin++) {
                        sum += hazard->rate[bin] * (bin_end(bin) - reached);
                        reached = bin_end(bin);
                }
                ret[i] = exp(-sum - hazard->rate[bin] * (goal - reached));
        }
}

double hazard_survival(const Hazard *hazard, double age, double ahead) {
        double survival;

        hazard_curve(hazard, age, &ahead, 1, &survival);
        return survival;
}

double hazard_remaining(const Hazard *hazard, double age, double probability) {
        return hazard_time_to_sum(hazard, age, -log1p(-CLAMP(probability, 0, 1)));
}

double hazard_sum(const Hazard *hazard, double from_age, double to_age) {
        double sum = 0;

        for (size_t bin = bin_of(from_age); from_age < to_age; bin++) {
                double end = MIN(to_age, bin_end(bin));

                sum += hazard->rate[bin] * (end - from_age);
                from_age = end;
        }
        return sum;
}

double hazard_time_to_sum(const Hazard *hazard, double age, double sum) {
        double left = sum, reached = age;
        size_t bin = bin_of(age);

        for (; bin + 1 < AGE_BINS && hazard->rate[bin] * (bin_end(bin) - reached) < left; bin++) {
                left -= hazard->rate[bin] * (bin_end(bin) - reached);
                reached = bin_end(bin);
        }
        return reached - age + left / hazard->rate[bin];
}
