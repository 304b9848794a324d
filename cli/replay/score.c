/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Prints a replay's score. */

#include "cli/replay/score.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "cli/print/json.h"
#include "cli/print/progress.h"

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

double hours(double seconds) {
        return seconds / usec_to_seconds(USEC_PER_HOUR);
}

static double share_of(double part, double whole) {
        return whole > 0 ? part / whole : 0;
}

/* Returns the share of host time that was empty, in a fleet just large enough for its peak. */
static double empty_share(const Trace *trace, const Score *score) {
        double fleet_seconds =
                (double) score->peak_hosts * usec_to_seconds(trace->end_usec - trace->begin_usec);

        return share_of(MAX(fleet_seconds - score->host_seconds, 0), fleet_seconds);
}

void print_replay(const Trace *trace, const ReplayResult *result, SavingTotals savings) {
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
        if (savings.promised_seconds > 0)
                printf("   Promised: %.1f host-hours, and the emptied hosts saved %.1f\n",
                       hours(savings.promised_seconds),
                       hours(savings.saved_seconds));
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

json_object *replay_to_json(const Trace *trace, const ReplayResult *result, SavingTotals savings) {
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
        json_add_number(object, "benefit_host_hours", hours(savings.benefit_seconds), 1);
        json_add_number(object, "promised_host_hours", hours(savings.promised_seconds), 1);
        json_add_number(object, "saved_host_hours", hours(savings.saved_seconds), 1);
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
        return object;
}
