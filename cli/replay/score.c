/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "cli/replay/score.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/print/text.h"

#define BAR_WIDTH 40
#define BAR_DELAY_USEC USEC_PER_SEC
#define BAR_INTERVAL_USEC (200 * USEC_PER_MSEC)

ProgressBar progress_bar_new(size_t n_runs) {
        return (ProgressBar){ .enabled = isatty(STDERR_FILENO) && !streq(getenv("TERM"), "dumb"),
                              .due_usec = (usec_t) g_get_monotonic_time() + BAR_DELAY_USEC,
                              .n_runs = n_runs };
}

void progress_bar_show(ProgressBar *bar, double share) {
        usec_t now_usec = (usec_t) g_get_monotonic_time();
        char filled[BAR_WIDTH + 1] = "";

        if (!bar->enabled || now_usec < bar->due_usec)
                return;

        share = ((double) bar->n_done + share) / (double) bar->n_runs;
        memset(filled, '#', (size_t) (share * BAR_WIDTH));
        fprintf(stderr, "\r[%-*s] %3.0f%%", BAR_WIDTH, filled, 100 * share);
        bar->shown = true;
        bar->due_usec = now_usec + BAR_INTERVAL_USEC;
}

void progress_bar_hide(ProgressBar *bar) {
        if (bar->shown)
                fputs("\r\033[K", stderr);
        bar->shown = false;
}

static void on_progress(void *bar, double share) {
        progress_bar_show(bar, share);
}

ReplayResult replay_with_bar(const Trace *trace, ReplayOptions options, ProgressBar *bar) {
        options.progress = on_progress;
        options.userdata = bar;

        ReplayResult result = replay(trace, &options);
        if (++bar->n_done == bar->n_runs)
                progress_bar_hide(bar);
        return result;
}

static int output_error(const char *path, Error *error) {
        return error_set(error, -EIO, "%s can't be written: %s.", path, strerror(errno));
}

int output_open(const char *path, FILE **ret, Error *error) {
        FILE *file = fopen(path, "we");

        if (!file)
                return output_error(path, error);
        *ret = file;
        return 0;
}

int output_close(const char *path, FILE *file, Error *error) {
        bool failed = file && ferror(file);

        return file && (fclose(file) != 0 || failed) ? output_error(path, error) : 0;
}

double hours(double seconds) {
        return seconds / usec_to_seconds(USEC_PER_HOUR);
}

static double share_of(double part, double whole) {
        return whole > 0 ? part / whole : 0;
}

/* Of a fleet that is just large enough for its peak. */
static double empty_share(const Trace *trace, const Score *score) {
        double fleet_seconds =
                (double) score->peak_hosts * usec_to_seconds(trace->end_usec - trace->begin_usec);

        return share_of(MAX(fleet_seconds - score->host_seconds, 0), fleet_seconds);
}

void print_replay(const Trace *trace, const ReplayResult *result) {
        const Score *score = &result->score;

        printf("      Trace: %" PRIu64 " VMs over %s\n",
               score->arrivals,
               FORMAT_DURATION(trace->end_usec - trace->begin_usec));
        printf(" Host-hours: %.1f, which is %.1f%% above the lower bound of %.1f\n",
               hours(score->host_seconds),
               100 * share_of(MAX(score->host_seconds - result->lower_bound_seconds, 0),
                              result->lower_bound_seconds),
               hours(result->lower_bound_seconds));
        printf("      Hosts: %" PRIu64 " at the peak, %.1f%% of them empty on average\n",
               score->peak_hosts,
               100 * empty_share(trace, score));
        printf("   Stranded: %.1f%% of busy hosts' vCPUs, %.1f%% of their memory\n",
               100 * share_of(score->stranded_cpu_seconds, score->host_seconds),
               100 * share_of(score->stranded_memory_seconds, score->host_seconds));
        printf(" Migrations: %" PRIu64 ", moving %s\n", score->migrations, FORMAT_SIZE(score->moved_bytes));
        printf("     Wasted: %" PRIu64 " moved a VM that was gone within an hour, %" PRIu64
               " one that had just moved\n",
               score->short_lived_moves,
               score->repeated_moves);
        printf("   Closings: %" PRIu64 ", and %" PRIu64 " arrivals forced a host open\n",
               score->closings,
               score->forced_openings);
        if (score->off_seconds > 0)
                printf("      Power: %.1f host-hours off, %" PRIu64 " boots; %" PRIu64
                       " arrivals waited for one, for %s in all\n",
                       hours(score->off_seconds),
                       score->boots,
                       score->waiting_arrivals,
                       FORMAT_DURATION(usec_from_seconds(score->waited_seconds)));

        if (score->model_decisions + score->fallback_decisions > 0)
                printf("      Model: made %" PRIu64 " decisions; for %" PRIu64
                       " an agent fell back to the rule\n",
                       score->model_decisions,
                       score->fallback_decisions);

        if (isnan(calibration_auc(&result->hour)))
                printf("Predictions: too few outcomes to score\n");
        else
                printf("Predictions: \"gone within an hour\" has a calibration error of %.3f and an AUC of "
                       "%.3f\n",
                       calibration_error(&result->hour),
                       calibration_auc(&result->hour));
}

void json_add_count(json_object *object, const char *key, uint64_t count) {
        json_object_object_add(object, key, json_object_new_uint64(count));
}

void json_add_number(json_object *object, const char *key, double number, int decimals) {
        _cleanup_free_ char *text = xasprintf("%.*f", decimals, number);

        json_object_object_add(object, key, isnan(number) ? NULL : json_object_new_double_s(number, text));
}

void print_replay_json(const Trace *trace, const ReplayResult *result) {
        const Score *score = &result->score;
        json_object *object = json_object_new_object();

        json_add_count(object, "vms", score->arrivals);
        json_add_number(
                object, "trace_hours", hours(usec_to_seconds(trace->end_usec - trace->begin_usec)), 1);
        json_add_number(object, "host_hours", hours(score->host_seconds), 1);
        json_add_number(object, "lower_bound", hours(result->lower_bound_seconds), 1);
        json_add_count(object, "peak_hosts", score->peak_hosts);
        json_add_number(object, "empty_host_share", empty_share(trace, score), 4);
        json_add_number(
                object, "stranded_cpu_share", share_of(score->stranded_cpu_seconds, score->host_seconds), 4);
        json_add_number(object,
                        "stranded_memory_share",
                        share_of(score->stranded_memory_seconds, score->host_seconds),
                        4);
        json_add_count(object, "migrations", score->migrations);
        json_add_count(object, "moved_mib", score->moved_bytes / MIB);
        json_add_count(object, "moves_of_vms_gone_within_an_hour", score->short_lived_moves);
        json_add_count(object, "second_moves_within_an_hour", score->repeated_moves);
        json_add_count(object, "closings", score->closings);
        json_add_count(object, "arrivals_that_forced_a_host_open", score->forced_openings);
        json_add_number(object, "powered_off_host_hours", hours(score->off_seconds), 1);
        json_add_count(object, "boots", score->boots);
        json_add_count(object, "arrivals_that_waited", score->waiting_arrivals);
        json_add_number(object, "waited_seconds", score->waited_seconds, 1);
        json_add_count(object, "model_decisions", score->model_decisions);
        json_add_count(object, "fallback_decisions", score->fallback_decisions);
        json_add_count(object, "predictions", result->hour.count);
        json_add_number(object, "calibration_error", calibration_error(&result->hour), 4);
        json_add_number(object, "auc", calibration_auc(&result->hour), 4);

        (void) print_json(object);
}
