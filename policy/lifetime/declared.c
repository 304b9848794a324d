/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Counts how declared lives turn out, estimates what a declaration is worth, and predicts with it. */

#include "policy/lifetime/declared.h"

#include <glib.h>
#include <math.h>

/* Where each bin begins, in declared lives. The last has no end. Peers and the store rely on these. */
static const double bin_starts[DECLARED_BINS] = {
        0, 1 / 32.0, 1 / 16.0, 0.125, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99, 1.01, 1.1, 1.5, 2, 4,
};
#define ON_TIME_BIN 12
#define LAST_BIN (DECLARED_BINS - 1)
/* Permanent VMs are counted after the bins. */
#define PERMANENT_BIN DECLARED_BINS

typedef struct __attribute__((may_alias)) Outcomes {
        double exits[DECLARED_BINS + 1];
        double expected[DECLARED_BINS + 1]; /* exits, by the VMs' ordinary hazards */
        double reached[DECLARED_BINS]; /* VMs; one that was watched for a part of the bin counts in part */
} Outcomes;
_Static_assert(sizeof(Outcomes) == sizeof(LifeTable), "outcomes fill a life table");

#define PRIOR_HOLDS 0.75
/* The wider cohort counts as this many VMs in a bin, and as this many exits in a phase. */
#define PRIOR_VMS 2.0
#define PRIOR_EXITS 4.0
/* A bin's exits may be put down to chance until there are about this many more than expected... */
#define CHANCE_EXITS 3.0
/* ...and to an error in the ordinary hazard until there are this many times as many. */
#define ERROR_FACTOR 2.0
/* Nothing is certain, so a VM that defies its declaration still has a prediction. */
#define END_CHANCE_MAX 0.999
#define ORDINARY_SHARE_MIN 0.001
/* A lesser chance of ending in a bin doesn't call for a new forecast. */
#define NOTABLE_CHANCE 0.1
/* Finds a time within a millionth of its bin. */
#define BISECTIONS 20

static size_t bin_at(double position) {
        size_t bin = 0;

        while (bin < LAST_BIN && position >= bin_starts[bin + 1])
                bin++;
        return bin;
}

static double position_at(DeclaredLife life, double age) {
        return fmax(age - life.from_age, 0) / life.length;
}

static double age_at_start(DeclaredLife life, size_t bin) {
        return life.from_age + bin_starts[bin] * life.length;
}

static double age_at_end(DeclaredLife life, size_t bin) {
        return bin < LAST_BIN ? age_at_start(life, bin + 1) : INFINITY;
}

/* Returns the share of the bin that lies before that age. */
static double share_passed(DeclaredLife life, size_t bin, double age) {
        double start = age_at_start(life, bin), share = (age - start) / (age_at_end(life, bin) - start);

        return share > 0 ? MIN(share, 1) : 0;
}

static DeclaredPhase phase_of(size_t bin) {
        if (bin == PERMANENT_BIN)
                return PHASE_PERMANENT;
        return bin <= ON_TIME_BIN ? PHASE_WITHIN_LIFE : PHASE_OUTLIVED;
}

/* --- Counting --- */

void outcomes_expose(
        LifeTable *table, DeclaredLife life, const Hazard *hazard, double from_age, double to_age) {
        Outcomes *outcomes = (Outcomes *) table;

        if (isinf(life.length)) {
                outcomes->expected[PERMANENT_BIN] += hazard_sum(hazard, from_age, to_age);
                return;
        }
        for (size_t bin = bin_at(position_at(life, from_age)); bin < DECLARED_BINS && from_age < to_age;
             bin++) {
                double end = CLAMP(age_at_end(life, bin), from_age, to_age);

                outcomes->expected[bin] += hazard_sum(hazard, from_age, end);
                outcomes->reached[bin] += share_passed(life, bin, end) - share_passed(life, bin, from_age);
                from_age = end;
        }
}

void outcomes_exit(LifeTable *table, DeclaredLife life, double age) {
        Outcomes *outcomes = (Outcomes *) table;
        size_t bin = isinf(life.length) ? PERMANENT_BIN : bin_at(position_at(life, age));

        outcomes->exits[bin]++;
        /* Its fate is known for the whole of the bin. */
        if (bin < LAST_BIN)
                outcomes->reached[bin] += 1 - share_passed(life, bin, age);
}

void outcomes_add_peer(LifeTable *table, const LifeTable *other) {
        Outcomes *sum = (Outcomes *) table;
        const Outcomes *peer = (const Outcomes *) other;

        for (size_t bin = 0; bin <= PERMANENT_BIN; bin++) {
                double reached = bin < DECLARED_BINS ? peer->reached[bin] : 0;
                double weight = MAX(MAX(peer->exits[bin], peer->expected[bin]), reached);
                double share = weight > PEER_EXITS_MAX ? PEER_EXITS_MAX / weight : 1;

                sum->exits[bin] += share * peer->exits[bin];
                sum->expected[bin] += share * peer->expected[bin];
                if (bin < DECLARED_BINS)
                        sum->reached[bin] += share * reached;
        }
}

bool outcomes_have_outgrown(const LifeTable *table, const LifeTable *old) {
        const Outcomes *now = (const Outcomes *) table, *then = (const Outcomes *) old;

        for (size_t bin = 0; bin <= PERMANENT_BIN; bin++)
                if (now->exits[bin] > then->exits[bin] * OUTGROWN_FACTOR ||
                    now->expected[bin] > then->expected[bin] * OUTGROWN_FACTOR + 1)
                        return true;
        /* A VM that outlives its declaration is news, as an exit is. */
        return now->reached[ON_TIME_BIN] > then->reached[ON_TIME_BIN] * OUTGROWN_FACTOR + 0.9;
}

double outcomes_exits(const LifeTable *table) {
        double exits = 0;

        for (size_t bin = 0; bin <= PERMANENT_BIN; bin++)
                exits += ((const Outcomes *) table)->exits[bin];
        return exits;
}

double outcomes_tested(const LifeTable *table, DeclaredLife life) {
        const Outcomes *outcomes = (const Outcomes *) table;
        double tested = outcomes->reached[ON_TIME_BIN];

        if (isinf(life.length))
                return fmax(outcomes->exits[PERMANENT_BIN], outcomes->expected[PERMANENT_BIN]);
        for (size_t bin = 0; bin < ON_TIME_BIN; bin++)
                tested += outcomes->exits[bin];
        return tested;
}

/* --- Estimating --- */

void declared_prior(DeclaredOdds *ret) {
        *ret = (DeclaredOdds){ .ordinary_share = { [PHASE_WITHIN_LIFE] = 1 - PRIOR_HOLDS,
                                                   [PHASE_OUTLIVED] = 1,
                                                   [PHASE_PERMANENT] = 1 - PRIOR_HOLDS },
                               .end_chance[ON_TIME_BIN] = PRIOR_HOLDS };
}

/* Returns how sure it is, from 0 to 1, that so many exits are more than chance and error explain. */
static double stands_out(double exits, double expected) {
        if (exits <= expected)
                return 0;

        double error = (ERROR_FACTOR - 1) * (ERROR_FACTOR - 1) / ERROR_FACTOR;
        double doubt = exits * (CHANCE_EXITS + error * expected) / ((exits - expected) * (exits - expected));
        return 1 / (1 + doubt * doubt * doubt * doubt);
}

/* Fills in, for each bin, how sure it is that the declaration is why VMs end there. */
static void find_peaks(const DeclaredOdds *wider, const Outcomes *outcomes, double ret[static LAST_BIN]) {
        double exits = PRIOR_EXITS, expected = PRIOR_EXITS;

        for (size_t bin = 0; bin < DECLARED_BINS; bin++) {
                exits += outcomes->exits[bin];
                expected += outcomes->expected[bin];
        }
        for (size_t bin = 0; bin < LAST_BIN; bin++) {
                /* Exits that are too many everywhere show a wrong hazard, and not a telling declaration. */
                double elsewhere = (exits - outcomes->exits[bin]) / (expected - outcomes->expected[bin]);
                double ordinary = outcomes->expected[bin] * MAX(elsewhere, 1);
                double foreseen = wider->end_chance[bin] * outcomes->reached[bin];
                double by_wider =
                        foreseen > 0
                                ? foreseen / (foreseen + wider->ordinary_share[phase_of(bin)] * ordinary)
                                : 0;
                double by_itself = stands_out(outcomes->exits[bin], ordinary);

                ret[bin] = MAX(by_wider, by_itself);
        }
}

static double
refine_share(double wider, const Outcomes *outcomes, const double *peaks, DeclaredPhase phase) {
        double exits = 0, expected = PRIOR_EXITS, all_exits = PRIOR_EXITS;

        for (size_t bin = 0; bin <= PERMANENT_BIN; bin++) {
                double weight = bin < LAST_BIN ? 1 - peaks[bin] : 1;

                if (phase_of(bin) != phase)
                        continue;
                exits += weight * outcomes->exits[bin];
                expected += weight * outcomes->expected[bin];
                all_exits += outcomes->exits[bin];
        }

        /* A shortfall that chance explains leaves the ordinary hazard as it is. */
        exits += sqrt(exits) + PRIOR_EXITS * wider;

        /* Too few exits alone are for the ordinary hazard to learn. They must turn up at the peaks. */
        double least = phase == PHASE_PERMANENT ? 0 : fmin(exits / all_exits, wider);
        return CLAMP(fmax(exits / expected, least), ORDINARY_SHARE_MIN, 1);
}

void declared_refine(DeclaredOdds *odds, const LifeTable *table) {
        const Outcomes *outcomes = (const Outcomes *) table;
        double peaks[LAST_BIN];

        find_peaks(odds, outcomes, peaks);
        for (DeclaredPhase phase = 0; phase < DECLARED_PHASE_COUNT; phase++)
                odds->ordinary_share[phase] =
                        refine_share(odds->ordinary_share[phase], outcomes, peaks, phase);

        for (size_t bin = 0; bin < LAST_BIN; bin++) {
                double exits = outcomes->exits[bin];
                double ordinary = MIN(odds->ordinary_share[phase_of(bin)] * outcomes->expected[bin], exits);
                double chance = (peaks[bin] * (exits - ordinary) + PRIOR_VMS * odds->end_chance[bin]) /
                                (MAX(outcomes->reached[bin], exits) - ordinary + PRIOR_VMS);

                odds->end_chance[bin] = MIN(chance, END_CHANCE_MAX);
        }
}

/* --- Predicting --- */

/* A walk along a VM's life. Its chance to get this far is `spared` × exp(−`sum`). */
typedef struct DeclaredWalk {
        size_t bin;
        double age;
        double spared; /* by the bins' chances of ending */
        double sum;    /* of the ordinary hazard that applies */
} DeclaredWalk;

static DeclaredWalk walk_from(const DeclaredHazard *hazard, double age) {
        return (DeclaredWalk){
                isinf(hazard->life.length) ? PERMANENT_BIN : bin_at(position_at(hazard->life, age)), age, 1
        };
}

/* Goes on to an age within the same bin. The ends that a bin adds are spread evenly over it. */
static inline DeclaredWalk walk_to(const DeclaredHazard *hazard, DeclaredWalk walk, double age) {
        walk.sum += hazard->odds->ordinary_share[phase_of(walk.bin)] *
                    hazard_sum(hazard->ordinary, walk.age, age);
        if (walk.bin < LAST_BIN) {
                double chance = hazard->odds->end_chance[walk.bin];

                walk.spared *= (1 - chance * share_passed(hazard->life, walk.bin, age)) /
                               (1 - chance * share_passed(hazard->life, walk.bin, walk.age));
        }
        walk.age = age;
        return walk;
}

static double survival_of(DeclaredWalk walk) {
        return walk.spared * exp(-walk.sum);
}

void declared_curve(
        const DeclaredHazard *hazard, double age, const double *ahead, size_t count, double *ret) {
        DeclaredWalk walk = walk_from(hazard, age);

        for (size_t i = 0; i < count; i++) {
                for (; age + ahead[i] > age_at_end(hazard->life, walk.bin); walk.bin++)
                        walk = walk_to(hazard, walk, age_at_end(hazard->life, walk.bin));
                walk = walk_to(hazard, walk, age + ahead[i]);
                ret[i] = survival_of(walk);
        }
}

/* Returns the age, before the end of the walk's bin, at which the survival falls to `goal`. */
static double bisect(const DeclaredHazard *hazard, DeclaredWalk walk, double goal) {
        double late = age_at_end(hazard->life, walk.bin);

        for (int i = 0; i < BISECTIONS; i++) {
                DeclaredWalk middle = walk_to(hazard, walk, (walk.age + late) / 2);

                if (survival_of(middle) > goal)
                        walk = middle;
                else
                        late = middle.age;
        }
        return late;
}

double declared_remaining(const DeclaredHazard *hazard, double age, double probability) {
        double goal = 1 - CLAMP(probability, 0, 1);
        DeclaredWalk walk = walk_from(hazard, age);

        for (; walk.bin < LAST_BIN; walk.bin++) {
                DeclaredWalk end = walk_to(hazard, walk, age_at_end(hazard->life, walk.bin));

                if (survival_of(end) <= goal)
                        return fmax(bisect(hazard, walk, goal) - age, 0);
                walk = end;
        }

        double sum = log(survival_of(walk) / goal) / hazard->odds->ordinary_share[phase_of(walk.bin)];
        return walk.age - age + hazard_time_to_sum(hazard->ordinary, walk.age, sum);
}

double declared_next_turn(const DeclaredHazard *hazard, double age) {
        for (size_t bin = walk_from(hazard, age).bin; bin < LAST_BIN; bin++)
                if (hazard->odds->end_chance[bin] >= NOTABLE_CHANCE)
                        return age_at_end(hazard->life, bin) - fmin(age, age_at_start(hazard->life, bin));
        return INFINITY;
}
