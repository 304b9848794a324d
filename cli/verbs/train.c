/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl train: learns a model in the simulator, and writes it to a file. It needs no daemon. */

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text-file.h"
#include "cli/print/json.h"
#include "cli/print/progress.h"
#include "cli/print/text.h"
#include "cli/replay/arguments.h"
#include "cli/replay/load.h"
#include "cli/replay/score.h"
#include "cli/verbs/verbs.h"
#include "policy/neural/model-file.h"
#include "sim/train/checkpoint.h"
#include "sim/train/rollout.h"

/* --time is turned into a fixed amount of work, so that a seed gives the same model however busy the machine
 * is. A server's processor of about 2020 does this much in a second, validation included, with a fifth to
 * spare. */
#define WORK_PER_PROCESSOR_SECOND 600000
#define CHECKPOINT_EVERY_USEC (15 * USEC_PER_SEC)
#define CURVE_WIDTH 40
/* The curve's bars span this change in overhead, either way. */
#define CURVE_SPAN 0.25

#define JOBS_MAX 256
#define TIME_MAX_USEC (7 * USEC_PER_DAY)

static const char *arg_output_path;
static usec_t arg_time_usec = 20 * USEC_PER_MINUTE;
static uint64_t arg_jobs; /* 0 until given */
static bool arg_must_win;
static Baseline arg_baseline;
static uint64_t arg_seed = 1;

static volatile sig_atomic_t interrupted;

typedef struct TrainingSession {
        bool json;
        char *checkpoint_path;
        Trainer *trainer;
        ProgressBar bar;
        Validation old; /* empty if there is no old model */
        bool written;
} TrainingSession;

static void on_signal(_unused_ int number) {
        interrupted = true;
}

static usec_t now_usec(void) {
        return (usec_t) g_get_monotonic_time();
}

/* Replaces the file atomically. */
static int write_file(const char *path, const char *text, Error *error) {
        g_autoptr(GError) cause = NULL;

        if (!g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0644, &cause))
                return error_set(error, -EIO, "%s can't be written: %s.", path, cause->message);
        return 0;
}

static int save_checkpoint(const TrainingSession *session, Error *error) {
        _cleanup_free_ char *text = checkpoint_text(session->trainer);

        return write_file(session->checkpoint_path, text, error);
}

static void resume(const TrainingSession *session) {
        g_autoptr(GString) text = NULL;
        Error error;

        if (text_file_read(session->checkpoint_path, &text, NULL) < 0)
                return;
        if (checkpoint_restore(session->trainer, session->checkpoint_path, text->str, &error) < 0)
                fprintf(stderr, "%s Starting afresh.\n", error.message);
        else
                fprintf(stderr, "Resuming at %.0f%%.\n", 100 * trainer_share_done(session->trainer));
}

static double change_from_rule(const TrainingSession *session, double seconds) {
        return seconds / fmax(validation_overhead_seconds(&session->trainer->rule), 1) - 1;
}

static void print_point(TrainingSession *session, size_t index) {
        double seconds = session->trainer->progress.curve_seconds[index];
        double change = change_from_rule(session, seconds);
        int middle = CURVE_WIDTH / 2,
            end = middle + (int) lround(CLAMP(change / CURVE_SPAN, -1, 1) * middle);
        char bar[CURVE_WIDTH + 2] = "";

        for (int i = 0; i <= MAX(middle, end); i++)
                bar[i] = (char) (i == middle ? '|' : i >= MIN(middle, end) ? '#' : ' ');
        progress_bar_hide(&session->bar);
        printf("%6.0f%% %10.1f %+7.1f%%  %s\n",
               100.0 * (double) (index + 1) / CURVE_POINTS,
               hours(seconds),
               100 * change,
               bar);
        fflush(stdout);
}

/* Trains until the work is done or a signal comes, and saves checkpoints on the way. */
static int advance(TrainingSession *session, Error *error) {
        Trainer *trainer = session->trainer;
        usec_t saved_usec = 0;

        if (!session->json)
                printf("Overhead on held-out history: host-hours and moves, above the lower bound\n"
                       "%7s %10s %8s\n%7s %10.1f\n",
                       "Trained",
                       "Hours",
                       "Change",
                       "rule",
                       hours(validation_overhead_seconds(&session->trainer->rule)));

        for (size_t n_printed = 0;; trainer_advance(trainer)) {
                bool stop = trainer_is_done(trainer) || interrupted;

                while (!session->json && n_printed < trainer->progress.n_points)
                        print_point(session, n_printed++);
                progress_bar_show(&session->bar, trainer_share_done(trainer));
                if (!stop && saved_usec != 0 && now_usec() < saved_usec + CHECKPOINT_EVERY_USEC)
                        continue;

                int r = save_checkpoint(session, error);
                if (r < 0 || stop) {
                        progress_bar_hide(&session->bar);
                        return r;
                }
                saved_usec = now_usec();
        }
}

static int keep_model_if_better(TrainingSession *session, Error *error) {
        Trainer *trainer = session->trainer;
        const Validation *trial = trainer_validate_latest(trainer);

        session->written = (session->old.count == 0 || validation_wins(trial, &session->old)) &&
                           (!arg_must_win || validation_wins(trial, &session->trainer->rule));
        if (session->written) {
                g_autoptr(GKeyFile) file = model_file_new(trainer->network);
                _cleanup_free_ char *text = model_file_seal(file);

                int r = write_file(arg_output_path, text, error);
                if (r < 0)
                        return r;
        }
        (void) unlink(session->checkpoint_path);
        return 0;
}

static void print_result_json(const TrainingSession *session) {
        const Trainer *trainer = session->trainer;
        json_object *object = json_object_new_object(), *curve = json_object_new_array();

        json_object_object_add(object, "written", json_object_new_boolean(session->written));
        json_object_object_add(
                object,
                "beats_rule",
                json_object_new_boolean(validation_wins(&trainer->latest, &session->trainer->rule)));

        json_add_number(object, "overhead_hours", hours(validation_overhead_seconds(&trainer->latest)), 1);
        json_add_number(object,
                        "rule_overhead_hours",
                        hours(validation_overhead_seconds(&session->trainer->rule)),
                        1);
        json_add_number(object,
                        "old_overhead_hours",
                        session->old.count > 0 ? hours(validation_overhead_seconds(&session->old)) : NAN,
                        1);
        for (size_t i = 0; i < trainer->progress.n_points; i++) {
                json_object *point = json_object_new_object();

                json_add_number(point, "trained_share", (double) (i + 1) / CURVE_POINTS, 3);
                json_add_number(point, "overhead_hours", hours(trainer->progress.curve_seconds[i]), 1);
                json_object_array_add(curve, point);
        }
        json_object_object_add(object, "curve", curve);
        (void) print_json(object);
}

static void print_against(const Validation *trial, const Validation *rival, const char *name) {
        printf("The model %s %s: %.1f hours of overhead against %.1f.\n",
               validation_wins(trial, rival) ? "beats" : "doesn't clearly beat",
               name,
               hours(validation_overhead_seconds(trial)),
               hours(validation_overhead_seconds(rival)));
}

static void print_result(const TrainingSession *session) {
        const Trainer *trainer = session->trainer;

        print_against(&trainer->latest, &session->trainer->rule, "the hand-made rule");
        if (session->old.count > 0)
                print_against(&trainer->latest, &session->old, "the old model");
        printf(session->written ? "It is written to %s.\n" : "%s is left as it was.\n", arg_output_path);
}

static int train(TrainingSession *session, const Network *old, Error *error) {
        struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART };

        resume(session);
        (void) sigaction(SIGINT, &action, NULL);
        (void) sigaction(SIGTERM, &action, NULL);

        if (old)
                session->old = trainer_validate(session->trainer, old);

        int r = advance(session, error);
        if (r >= 0 && interrupted)
                return error_set(error,
                                 -EINTR,
                                 "Stopped at %.0f%%. The same command resumes from %s.",
                                 100 * trainer_share_done(session->trainer),
                                 session->checkpoint_path);
        if (r >= 0)
                r = keep_model_if_better(session, error);
        if (r < 0)
                return r;

        if (session->json)
                print_result_json(session);
        else
                print_result(session);
        return 0;
}

static int parse_training_time(_unused_ const VerbOption *option, const char *value, Error *error) {
        warn_if_ambiguous_duration(value);
        int r = parse_duration(value, &arg_time_usec, error);
        if (r >= 0 && (arg_time_usec < USEC_PER_SEC || arg_time_usec > TIME_MAX_USEC))
                return error_set(error, -EINVAL, "%s is not allowed; write a time from 1s to 7d.", value);
        return r;
}

static int prepare(Invocation *invocation, _unused_ Error *error) {
        ReplayArguments *arguments = replay_arguments();

        arguments->replay.fleet.seed = arg_seed;
        if (arg_jobs == 0)
                arg_jobs = MIN(g_get_num_processors(), JOBS_MAX);

        int r = replay_arguments_set_traces(arguments, invocation->arguments);
        if (r == 0)
                r = replay_arguments_check_output(arguments, "--output", arg_output_path);
        if (r != 0)
                return r;
        if (arguments->settings->policy != DECISION_POLICY_RULE)
                return print_usage_error("Policy= can't be set for a training; leave it out.");
        if (isempty(arg_output_path))
                return print_usage_error("Name the model's file with --output.");
        return 0;
}

static int run(Invocation *invocation, Error *error) {
        const ReplayArguments *arguments = replay_arguments();
        _cleanup_free_ char *checkpoint_path = xasprintf("%s.checkpoint", arg_output_path);
        _cleanup_(trainer_freep) Trainer *trainer = NULL;
        _cleanup_record_ Network *old = NULL;
        g_autoptr(GPtrArray) traces = NULL;

        /* An existing file that isn't a model may be somebody's only copy of something else. */
        int r = load_model(arg_output_path, &old, error);
        if (r < 0 && r != -ENOENT)
                return error_set(error,
                                 r,
                                 "%s It is never overwritten: remove it, or name another --output.",
                                 error->message);

        r = load_traces(arguments, &traces, error);
        if (r < 0)
                return r;

        TrainingOptions options = {
                .replay = arguments->replay,
                .traces = traces,
                .baseline = arg_baseline,
                .work = (uint64_t) (usec_to_seconds(arg_time_usec) * (double) arg_jobs *
                                    WORK_PER_PROCESSOR_SECOND),
                .jobs = (unsigned) arg_jobs,
        };
        r = trainer_new(&options, &trainer, error);
        if (r < 0)
                return r;

        return train(&(TrainingSession){ invocation->json, checkpoint_path, trainer, progress_bar_new(1) },
                     old,
                     error);
}

static const char description[] =
        "Learn a policy in the simulator, and write it as a model file. The last quarter of\n"
        "each TRACE is held out, and a model in FILE is replaced only by one that beats it\n"
        "there. Exports of one fleet's hosts merge. The same command resumes a training.";

static const VerbOption options[] = {
        STRING_OPTION("output", "FILE", &arg_output_path, "The model"),
        { "time", "TIME", "How long to train, if the processors are idle (20min)", parse_training_time },
        NUMBER_OPTION("jobs", &arg_jobs, 1, JOBS_MAX, "Processors to use (all)"),
        FLAG_OPTION("must-win", &arg_must_win, "Write the model only if it beats the hand-made rule too"),
        CHOICE_OPTION("baseline",
                      "KIND",
                      &arg_baseline,
                      &baseline_names,
                      "input or plain",
                      "input, or plain for comparison (input)"),
        NUMBER_OPTION(
                "seed", &arg_seed, 0, UINT64_MAX, "The same seed, time and jobs give the same model (1)"),
        { 0 },
};

const Verb verb_train = {
        .name = "train",
        .summary = "Learn a policy from a trace, in the simulator",
        .description = description,
        .arguments = "--output FILE TRACE...",
        .brief_arguments = "TRACE...",
        .max_arguments = ANY_NUMBER,
        .options = options,
        .shared_options = replay_options,
        .needs = NEEDS_NO_AGENT,
        .prepare = prepare,
        .run = run,
};
