/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Runs an episode with random exploration, and estimates the policy gradient from several such runs. */

#include "sim/train/rollout.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/agent.h"

DEFINE_NAMES(baseline_names, [BASELINE_INPUT] = "input", [BASELINE_PLAIN] = "plain");

/* A choice to empty a host holds for this many reviews, which covers the checks and offers before its
 * moves. */
#define COMMITMENT_REVIEWS 4
/* A draw of noise holds for this many times MigrationCost=. */
#define NOISE_COSTS 4

/* The state of one agent's random choice between waiting and emptying its host. */
typedef struct ExplorationNoise {
        usec_t drawn_usec;      /* when its noise was drawn */
        double declined_chance; /* the highest chance of emptying that it has declined since */
        usec_t committed_usec;
} ExplorationNoise;

typedef struct RolloutState {
        Rollout *rollout;
        const Settings *settings;
        Random random;
        GHashTable *noises; /* by Agent */
        size_t step;        /* the current step, counted from 1 */
        double objective_seconds;
} RolloutState;

static void tally_input(void *userdata, NetworkInput input, double value) {
        InputTally *tally = &((Rollout *) userdata)->inputs[input];

        tally->low = tally->count > 0 ? fmin(tally->low, value) : value;
        tally->high = tally->count > 0 ? fmax(tally->high, value) : value;
        tally->count++;
        tally->sum += value;
        tally->squares += value * value;
}

/* Draws by the softmax, and sets the slopes to those of the logarithm of the drawn one's chance. */
static size_t draw_target(ScoredAction *all, size_t count, Random *random) {
        double best = -INFINITY, sum = 0;
        size_t drawn = 0;

        for (size_t i = 0; i < count; i++)
                best = fmax(best, all[i].score);
        for (size_t i = 0; i < count; i++) {
                all[i].slope = exp(all[i].score - best);
                sum += all[i].slope;
                if (random_chance(random, all[i].slope / sum))
                        drawn = i;
        }
        for (size_t i = 0; i < count; i++)
                all[i].slope = (i == drawn) - all[i].slope / sum;
        return drawn;
}

static ExplorationNoise *noise_of(RolloutState *run, const Agent *agent) {
        if (!g_hash_table_contains(run->noises, agent))
                g_hash_table_insert(run->noises, (void *) agent, new0(ExplorationNoise, 1));
        return g_hash_table_lookup(run->noises, agent);
}

/* Waiting is offered again and again, so a fresh draw each time would soon empty any host. Instead one draw
 * of logistic noise holds for a while, and the host is emptied once its score and that noise exceed 0. The
 * median run is thus the one that the daemon would make. Returns false if there was nothing to draw. */
static bool draw_emptying(RolloutState *run, const Agent *agent, ScoredAction *empty, size_t *ret_drawn) {
        ExplorationNoise *noise = noise_of(run, agent);
        double chance = 1 / (1 + exp(-empty->score));

        *ret_drawn = agent->now_usec < noise->committed_usec;
        if (agent->now_usec >= noise->drawn_usec + NOISE_COSTS * run->settings->migration_cost_usec)
                *noise = (ExplorationNoise){ .drawn_usec = agent->now_usec,
                                             .committed_usec = noise->committed_usec };
        if (*ret_drawn || chance <= noise->declined_chance)
                return false;

        *ret_drawn = random_chance(&run->random,
                                   (chance - noise->declined_chance) / (1 - noise->declined_chance));
        empty->slope = *ret_drawn ? 1 - chance : noise->declined_chance - chance;
        noise->declined_chance = chance;
        if (*ret_drawn)
                *noise = (ExplorationNoise){ .committed_usec = agent->now_usec +
                                                               COMMITMENT_REVIEWS * agent->pace_usec };
        return true;
}

static size_t choose(void *userdata, const Agent *agent, FeatureGraph *features) {
        RolloutState *run = userdata;
        ScoredAction *all = &g_array_index(features->candidates, ScoredAction, 0);
        size_t drawn;

        features_visit(features, tally_input, run->rollout);
        if (!all[0].waits)
                drawn = draw_target(all, features->candidates->len, &run->random);
        else if (!draw_emptying(run, agent, &all[1], &drawn))
                return drawn;

        double **gradient = &run->rollout->gradients[run->step - 1];
        *gradient = *gradient ?: new0(double, WEIGHT_COUNT);
        features_add_gradient(features, run->settings->network, *gradient);
        return drawn;
}

static void end_step(RolloutState *run, const Score *score) {
        double seconds = score_objective_seconds(score, run->settings->migration_cost_usec);

        if (run->step > 0)
                run->rollout->objective_seconds[run->step - 1] = seconds - run->objective_seconds;
        run->objective_seconds = seconds;
}

static void next_step(void *userdata, Fleet *fleet) {
        RolloutState *run = userdata;

        LIST_FOREACH(SimHost, host, fleet->hosts)
                accounting_count(&fleet->accounting, host);
        end_step(run, &fleet->accounting.score);
        run->step++;
}

Rollout *rollout_run(const Trace *episode, ReplayOptions options, uint64_t seed) {
        g_autoptr(GHashTable) noises = g_hash_table_new_full(NULL, NULL, NULL, free);
        Rollout *rollout = new0(Rollout, 1);
        RolloutState run = { rollout, options.fleet.settings, { seed }, noises };

        rollout->step_usec = MAX((episode->end_usec - episode->begin_usec) / ROLLOUT_STEPS_MAX + 1,
                                 run.settings->migration_cost_usec / 2);
        options.fleet.training_hook = (TrainingHook){ choose, &run };
        options.visit = next_step;
        options.visit_usec = rollout->step_usec;
        options.userdata = &run;

        Score score = replay(episode, &options).score;
        end_step(&run, &score);
        rollout->n_steps = run.step;
        rollout->work = score.work;
        return rollout;
}

void rollout_free(Rollout *rollout) {
        for (size_t i = 0; i < rollout->n_steps; i++)
                free(rollout->gradients[i]);
        free(rollout);
}

static double mean_objective(Rollout *const *rollouts, size_t count, size_t first, size_t n_steps) {
        double sum = 0;

        for (size_t i = 0; i < count; i++)
                for (size_t step = first; step < first + n_steps; step++)
                        sum += rollouts[i]->objective_seconds[step];
        return sum / (double) (count * n_steps);
}

void rollouts_add_gradient(Rollout *const *rollouts,
                           size_t count,
                           Baseline baseline,
                           usec_t horizon_usec,
                           double gradient[static WEIGHT_COUNT]) {
        size_t n_steps = rollouts[0]->n_steps;
        double kept = exp(-(double) rollouts[0]->step_usec / (double) horizon_usec);
        double overall = mean_objective(rollouts, count, 0, n_steps), squares = 0, seen = 0;
        _cleanup_free_ double *advantages = new0(double, count);
        _cleanup_free_ double *sum = new0(double, WEIGHT_COUNT);

        for (size_t step = n_steps; step-- > 0;) {
                double usual =
                        baseline == BASELINE_INPUT ? mean_objective(rollouts, count, step, 1) : overall;

                /* A choice near the end shows its cost, but little of its gain, so it counts for less. */
                seen = kept * seen + 1 - kept;
                for (size_t i = 0; i < count; i++) {
                        const double *chances = rollouts[i]->gradients[step];

                        advantages[i] = kept * advantages[i] + usual - rollouts[i]->objective_seconds[step];
                        squares += advantages[i] * advantages[i];
                        for (size_t weight = 0; chances && weight < WEIGHT_COUNT; weight++)
                                sum[weight] += seen * seen * advantages[i] * chances[weight];
                }
        }

        double noise = sqrt(squares / (double) (count * n_steps));
        for (size_t weight = 0; noise > 0 && weight < WEIGHT_COUNT; weight++)
                gradient[weight] += sum[weight] / noise;
}
