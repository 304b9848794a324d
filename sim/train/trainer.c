/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Runs rounds of rollouts on threads, updates the network with Adam, and validates it. */

#include "sim/train/trainer.h"

#include <errno.h>
#include <math.h>

#include "base/alloc.h"

/* The rollouts of each episode. A round has at least EPISODES_MIN episodes, and a rollout for each
 * processor. */
#define ROLLOUTS 4
#define EPISODES_MIN 2U
/* During a training, episodes grow from the first number of arrivals to the second. So does the discount's
 * horizon, in multiples of MigrationCost=. */
#define FIRST_ARRIVALS 500.0
#define LAST_ARRIVALS 2500.0
#define FIRST_HORIZON_COSTS 12.0
#define LAST_HORIZON_COSTS 32.0
#define ARRIVALS_MIN 20

/* Validation takes about a tenth of the work, so a short training has fewer and shorter held-out episodes.
 */
#define HELD_OUT_ARRIVALS_MIN 300
#define HELD_OUT_ARRIVALS_MAX 1500
#define HELD_OUT_EPISODES_MIN 3
#define WORK_PER_HELD_OUT_EPISODE 60000000

/* Adam (Kingma and Ba, ICLR 2015). The gradient is mostly noise, so the steps shrink to nothing, the inner
 * layers move slowly, and the scores are pulled back towards the rule. */
#define SCORE_RATE 0.01
#define INNER_RATE 0.005
#define SCORE_DECAY 0.05
#define FIRST_MOMENT_KEPT 0.8
#define SECOND_MOMENT_KEPT 0.99
#define SPREAD_MIN 0.15

typedef struct TrainingJob {
        const Trace *trace;
        const ReplayOptions *options;
        uint64_t seed;
        Rollout *rollout;
        double overhead_seconds;
} TrainingJob;

/* Results are combined in the jobs' order afterwards, so they don't depend on which thread ran first. */
static void run_all(const Trainer *trainer, GFunc run, TrainingJob *jobs, size_t count) {
        GThreadPool *pool = g_thread_pool_new(run, NULL, (int) trainer->options.jobs, true, NULL);

        for (size_t i = 0; i < count; i++)
                g_thread_pool_push(pool, &jobs[i], NULL);
        g_thread_pool_free(pool, false, true);
}

static void run_rollout(void *pointer, _unused_ void *userdata) {
        TrainingJob *job = pointer;

        job->rollout = rollout_run(job->trace, *job->options, job->seed);
}

static void run_validation(void *pointer, _unused_ void *userdata) {
        TrainingJob *job = pointer;
        ReplayResult result = replay(job->trace, job->options);

        job->overhead_seconds =
                score_objective_seconds(&result.score, job->options->fleet.settings->migration_cost_usec) -
                result.lower_bound_seconds;
}

/* The caller releases the settings. */
static Settings *options_with(const Trainer *trainer, const Network *network, ReplayOptions *ret) {
        Settings *settings = record_copy(trainer->options.replay.fleet.settings);

        record_assign(&settings->network, network);
        *ret = trainer->options.replay;
        ret->fleet.settings = settings;
        ret->fleet.policy = network ? POLICY_LEARNED : POLICY_LARS;
        return settings;
}

Validation trainer_validate(const Trainer *trainer, const Network *network) {
        ReplayOptions options;
        _cleanup_record_ _unused_ Settings *settings = options_with(trainer, network, &options);
        Validation validation = { trainer->held_out->len };
        TrainingJob jobs[HELD_OUT_EPISODES_MAX];

        for (size_t i = 0; i < validation.count; i++)
                jobs[i] = (TrainingJob){ trainer->held_out->pdata[i], &options };
        run_all(trainer, run_validation, jobs, validation.count);
        for (size_t i = 0; i < validation.count; i++)
                validation.overhead_seconds[i] = jobs[i].overhead_seconds;
        return validation;
}

double validation_overhead_seconds(const Validation *validation) {
        double sum = 0;

        for (size_t i = 0; i < validation->count; i++)
                sum += validation->overhead_seconds[i];
        return sum;
}

bool validation_wins(const Validation *validation, const Validation *alternate) {
        double count = (double) validation->count, squares = 0;
        double lead =
                (validation_overhead_seconds(alternate) - validation_overhead_seconds(validation)) / count;

        for (size_t i = 0; i < validation->count; i++)
                squares += pow(alternate->overhead_seconds[i] - validation->overhead_seconds[i] - lead, 2);
        return lead > sqrt(squares / (count - 1) / count);
}

/* A long trace is drawn more often, but doesn't crowd out a short one. */
static const TrainingTrace *draw_source(const Trainer *trainer, Random *random) {
        const TrainingTrace *drawn = NULL;
        double sum = 0;

        ARRAY_FOREACH(const TrainingTrace, source, trainer->sources) {
                double weight = cbrt((double) source->n_arrivals[false]);

                sum += weight;
                if (random_chance(random, weight / sum))
                        drawn = source;
        }
        return drawn;
}

/* Widens the network's known range of each input. The first round also sets the means and spreads that
 * normalise them, which is safe because a new network doesn't yet change the rule's scores. */
static void note_inputs(Network *network, const TrainingJob *jobs, size_t count, bool first) {
        for (NetworkInput input = 0; input < INPUT_COUNT; input++) {
                double n = 0, sum = 0, squares = 0;

                for (size_t i = 0; i < count; i++) {
                        const InputTally *tally = &jobs[i].rollout->inputs[input];

                        if (tally->count == 0)
                                continue;
                        network->low[input] =
                                first && n == 0 ? tally->low : fmin(network->low[input], tally->low);
                        network->high[input] =
                                first && n == 0 ? tally->high : fmax(network->high[input], tally->high);
                        n += tally->count;
                        sum += tally->sum;
                        squares += tally->squares;
                }
                if (first && n > 0) {
                        network->mean[input] = sum / n;
                        network->spread[input] =
                                sqrt(fmax(squares / n - pow(sum / n, 2), SPREAD_MIN * SPREAD_MIN));
                }
        }
}

static void descend(Trainer *trainer, const double gradient[static WEIGHT_COUNT], double share_done) {
        TrainingProgress *progress = &trainer->progress;
        double *weights = trainer->network->weights;
        size_t first_score = layer_offset(LAYER_EMPTY_SCORE);

        progress->rounds++;
        for (size_t i = 0; i < WEIGHT_COUNT; i++) {
                double *first = &progress->first_moments[i], *second = &progress->second_moments[i];
                double rate = (1 - share_done) * (i >= first_score ? SCORE_RATE : INNER_RATE);

                *first += (1 - FIRST_MOMENT_KEPT) * (gradient[i] - *first);
                *second += (1 - SECOND_MOMENT_KEPT) * (gradient[i] * gradient[i] - *second);
                if (*second > 0)
                        weights[i] +=
                                rate * *first /
                                sqrt(*second / (1 - pow(SECOND_MOMENT_KEPT, (double) progress->rounds)));
                if (i >= first_score)
                        weights[i] -= rate * SCORE_DECAY * weights[i];
        }
}

static double between(double first, double last, double share) {
        return first * pow(last / first, share);
}

static void run_round(Trainer *trainer) {
        TrainingProgress *progress = &trainer->progress;
        bool first = progress->rounds == 0;
        size_t n_episodes =
                MAX((trainer->options.jobs + ROLLOUTS - 1) / ROLLOUTS, EPISODES_MIN * (first ? 2 : 1));
        size_t count = n_episodes * ROLLOUTS;
        double share_done = trainer_share_done(trainer), gradient[WEIGHT_COUNT] = { 0 };
        Random random = { trainer->options.replay.fleet.seed ^ (progress->work + 1) << 8 };
        g_autoptr(GPtrArray) episodes = g_ptr_array_new_with_free_func((GDestroyNotify) trace_free);
        _cleanup_free_ TrainingJob *jobs = new0(TrainingJob, count);
        ReplayOptions options;
        _cleanup_record_ Settings *settings = options_with(trainer, trainer->network, &options);

        for (size_t i = 0; i < count; i++) {
                if (i % ROLLOUTS == 0) {
                        const TrainingTrace *source = draw_source(trainer, &random);
                        double size = pow(random_unit(&random), 2);
                        size_t n_arrivals = (size_t) between(FIRST_ARRIVALS, LAST_ARRIVALS, share_done);

                        g_ptr_array_add(episodes, episode_cut(source, false, n_arrivals, size, &random));
                }
                jobs[i] = (TrainingJob){ episodes->pdata[i / ROLLOUTS], &options, random_u64(&random) };
        }
        run_all(trainer, run_rollout, jobs, count);

        double horizon = between(FIRST_HORIZON_COSTS, LAST_HORIZON_COSTS, share_done);
        for (size_t i = 0; i < count; i += ROLLOUTS) {
                Rollout *rollouts[ROLLOUTS];

                for (size_t j = 0; j < ROLLOUTS; j++)
                        rollouts[j] = jobs[i + j].rollout;
                rollouts_add_gradient(rollouts,
                                      ROLLOUTS,
                                      trainer->options.baseline,
                                      (usec_t) (horizon * (double) settings->migration_cost_usec),
                                      gradient);
        }

        note_inputs(trainer->network, jobs, count, first);
        if (first)
                memset(gradient, 0, sizeof(gradient));
        descend(trainer, gradient, share_done);
        for (size_t i = 0; i < count; i++) {
                progress->work += jobs[i].rollout->work + 1;
                rollout_free(jobs[i].rollout);
        }
        trainer->latest.count = 0;
}

const Validation *trainer_validate_latest(Trainer *trainer) {
        if (trainer->latest.count == 0)
                trainer->latest = trainer_validate(trainer, trainer->network);
        return &trainer->latest;
}

void trainer_advance(Trainer *trainer) {
        TrainingProgress *progress = &trainer->progress;

        if (trainer_share_done(trainer) * CURVE_POINTS < (double) (progress->n_points + 1))
                run_round(trainer);
        else
                progress->curve_seconds[progress->n_points++] =
                        validation_overhead_seconds(trainer_validate_latest(trainer));
}

int trainer_new(const TrainingOptions *options, Trainer **ret, Error *error) {
        _cleanup_(trainer_freep) Trainer *trainer = new0(Trainer, 1);
        Random random = { options->replay.fleet.seed };

        trainer->options = *options;
        trainer->network = network_new(&random);
        trainer->sources = g_array_new(false, false, sizeof(TrainingTrace));
        trainer->held_out = g_ptr_array_new_with_free_func((GDestroyNotify) trace_free);
        LIST_FOREACH(const Trace, trace, options->traces) {
                TrainingTrace source = training_trace_of(trace, options->replay.fleet.settings->room);

                if (MIN(source.n_arrivals[false], source.n_arrivals[true]) < ARRIVALS_MIN)
                        return error_set(
                                error,
                                -ENODATA,
                                "A trace is too short to learn from: %zu VMs start in its first three "
                                "quarters and %zu in the last, and each part needs %d.",
                                source.n_arrivals[false],
                                source.n_arrivals[true],
                                ARRIVALS_MIN);
                g_array_append_val(trainer->sources, source);
        }

        /* The held-out episodes don't depend on the seed, so that trainings can be compared. */
        size_t n_held_out = CLAMP(options->work / WORK_PER_HELD_OUT_EPISODE,
                                  MAX(HELD_OUT_EPISODES_MIN, trainer->sources->len),
                                  HELD_OUT_EPISODES_MAX);
        size_t n_arrivals =
                CLAMP(HELD_OUT_ARRIVALS_MAX * options->work / (n_held_out * WORK_PER_HELD_OUT_EPISODE),
                      HELD_OUT_ARRIVALS_MIN,
                      HELD_OUT_ARRIVALS_MAX);
        Random fixed = { 0 };
        for (size_t i = 0; i < n_held_out; i++) {
                const TrainingTrace *source =
                        &g_array_index(trainer->sources, TrainingTrace, i % trainer->sources->len);
                double size = ((double) i + 0.5) / (double) n_held_out;

                g_ptr_array_add(trainer->held_out,
                                episode_cut(source, true, n_arrivals, size * size, &fixed));
        }
        trainer->rule = trainer_validate(trainer, NULL);
        *ret = TAKE_PTR(trainer);
        return 0;
}

void trainer_free(Trainer *trainer) {
        g_array_unref(trainer->sources);
        g_ptr_array_unref(trainer->held_out);
        record_unref(trainer->network);
        free(trainer);
}
