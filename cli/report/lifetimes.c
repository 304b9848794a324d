/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The report's charts of how long VMs lived, and of how well their lifetimes and the moves' durations were
 * predicted. */

#include <math.h>

#include "base/alloc.h"
#include "cli/report/chart.h"
#include "cli/report/html.h"
#include "cli/report/page.h"
#include "sim/history/survival.h"

/* Together with the curve of all VMs, these fill two rows of four. */
#define GROUPS_MAX 7
#define YOUNGEST_SECONDS 60.0
/* A calibration bin with fewer predictions is only noise, and isn't drawn. */
#define CASES_MIN 20
#define MARKS_MAX 400

/* In pixels. */
#define CURVE_LEFT 42
#define CURVE_WIDTH 172
#define CURVE_HEIGHT 90
#define SQUARE_SIDE 230

static void draw_survival(FILE *file, const SurvivalCurve *curve, Axis ages) {
        Chart chart = { file,
                        "The share of VMs that outlive each age",
                        CURVE_LEFT,
                        CURVE_WIDTH,
                        CURVE_HEIGHT,
                        ages,
                        { SCALE_SHARE, 0, 1 } };
        double median = survival_median_seconds(curve), drawn_y = 0;

        html(file,
             "<figure><figcaption><b>%s</b><small>%s seen, ",
             curve->group ? curve->group : "All VMs",
             COUNT(curve->n_vms));
        if (isinf(median))
                html(file, "%s ended", COUNT(curve->n_exits));
        else
                html(file, "median %s", SPAN(median));
        html(file, "</small></figcaption>\n");

        chart_begin(&chart);
        html(file, "<path class=line d='M0 0");
        ARRAY_FOREACH(const SurvivalStep, point, curve->points)
                if (chart_y(&chart, point->share) >= drawn_y + 0.5) {
                        drawn_y = chart_y(&chart, point->share);
                        fprintf(file, "H%.1fV%.1f", chart_x(&chart, point->age_seconds), drawn_y);
                }
        html(file, "H%.1f'/>\n", chart_x(&chart, curve->oldest_seconds));
        chart_end(&chart);
        html(file, "</figure>\n");
}

void page_write_survival(FILE *file, const ReportPage *page) {
        g_autoptr(GPtrArray) curves = survival_curves(page->history, GROUPS_MAX);
        const SurvivalCurve *all = curves->pdata[0];
        double oldest = fmax(all->oldest_seconds, 1);
        Axis ages = { SCALE_DURATION, fmin(YOUNGEST_SECONDS, oldest / 100), oldest };

        html(file, "<h2>How long VMs live</h2>\n");
        if (all->n_vms == 0) {
                html(file, "<p>No VM's age is known.</p>\n");
                return;
        }

        html(file,
             "<p class=note>The share that outlives each age, for the largest groups. A VM that still runs "
             "counts for as long as it was watched.</p>\n<div class=row>\n");
        LIST_FOREACH(const SurvivalCurve, curve, curves)
                draw_survival(file, curve, ages);
        html(file, "</div>\n");
}

static void mark_bins(const Chart *chart, const Calibration *calibration, const char *class) {
        for (size_t i = 0; i < CALIBRATION_BINS; i++) {
                double cases = (double) calibration->cases[i];

                if (cases < CASES_MIN)
                        continue;

                _cleanup_free_ char *tip = xasprintf("%s predictions", COUNT(cases));
                chart_mark(chart,
                           class,
                           calibration->predicted[i] / cases,
                           (calibration->predicted[i] - calibration->surplus[i]) / cases,
                           tip);
        }
}

static void
write_calibration_key(FILE *file, const Calibration *calibration, const char *class, const char *time) {
        if (calibration->count < CASES_MIN)
                return;

        _cleanup_free_ char *meaning = xasprintf(
                "gone within %s: off by %.1f points on average", time, 100 * calibration_error(calibration));
        html_key(file, class, meaning);
        html(file, "<br>");
}

static void draw_calibration(FILE *file, const ReplayResult *replay) {
        Chart chart = { .file = file,
                        .summary = "Predicted against actual shares of VMs that ended",
                        .width = SQUARE_SIDE,
                        .height = SQUARE_SIDE,
                        .x = { SCALE_SHARE, 0, 1, "Predicted chance" },
                        .y = { SCALE_SHARE, 0, 1, "Share that ended" } };

        html(file, "<figure><figcaption><b>Lifetimes</b></figcaption>\n");
        chart_begin(&chart);
        chart_diagonal(&chart);
        mark_bins(&chart, &replay->day, "second");
        mark_bins(&chart, &replay->hour, "first");
        chart_end(&chart);
        html(file, "<p class=keys>");
        write_calibration_key(file, &replay->hour, "first", "an hour");
        write_calibration_key(file, &replay->day, "second", "a day");
        html(file, "</p></figure>\n");
}

static GPtrArray *timed_moves(const FleetHistory *history) {
        GPtrArray *moves = g_ptr_array_new();

        ARRAY_FOREACH(PastMove, move, history->moves)
                if (past_move_arrived(move) && move->predicted_usec > 0 && move->duration_usec > 0)
                        g_ptr_array_add(moves, move);
        return moves;
}

static void draw_move_times(FILE *file, const GPtrArray *moves) {
        Axis axis = { SCALE_DURATION, 1, 10 };

        LIST_FOREACH(const PastMove, move, moves) {
                axis.low =
                        fmin(axis.low, usec_to_seconds(MIN(move->predicted_usec, move->duration_usec)) / 2);
                axis.high =
                        fmax(axis.high, usec_to_seconds(MAX(move->predicted_usec, move->duration_usec)) * 2);
        }

        Chart chart = { file, "Predicted against actual times of moves", 0, SQUARE_SIDE, SQUARE_SIDE, axis,
                        axis };
        chart.x.title = "Predicted";
        chart.y.title = "Actual";
        html(file, "<figure><figcaption><b>Times of moves</b></figcaption>\n");
        chart_begin(&chart);
        chart_diagonal(&chart);
        for (size_t i = 0; i < moves->len; i += 1 + moves->len / MARKS_MAX) {
                const PastMove *move = moves->pdata[i];

                chart_mark(&chart,
                           moves->len > CASES_MIN ? "first faint" : "first",
                           usec_to_seconds(move->predicted_usec),
                           usec_to_seconds(move->duration_usec),
                           move->vm_name);
        }
        chart_end(&chart);
        html(file, "</figure>\n");
}

void page_write_predictions(FILE *file, const ReportPage *page) {
        g_autoptr(GPtrArray) moves = timed_moves(page->history);
        bool lifetimes = page->replay && page->replay->hour.count >= CASES_MIN;

        html(file, "<h2>Predicted against actual</h2>\n<p class=note>");
        if (lifetimes)
                html(file,
                     "Each hour of %s, every running VM was given a chance of ending, before the outcome "
                     "was "
                     "known. ",
                     page->simulated ? "the simulation" : "a replay of this record");
        else
                html(file, "Too few VMs have been watched for an hour to score predictions of lifetimes. ");
        if (lifetimes || moves->len > 0)
                html(file, "A perfect prediction lies on the dashed line.");
        html(file, "</p>\n<div class=row>\n");
        if (lifetimes)
                draw_calibration(file, page->replay);
        if (moves->len > 0)
                draw_move_times(file, moves);
        html(file, "</div>\n");
}
