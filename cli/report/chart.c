/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Scales values to pixels, and draws a chart's axes and ticks. */

#include "cli/report/chart.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

#include "cli/report/html.h"

#define MINUTE 60.0
#define HOUR 3600.0
#define DAY 86400.0

/* In pixels. */
#define MARGIN_LEFT 62
#define MARGIN_RIGHT 22
#define MARGIN_TOP 10
#define MARGIN_BOTTOM 24
#define TITLE_HEIGHT 18
#define TICK_SPACING_X 50
#define TICK_SPACING_Y 30
#define TICK_SPACING_TIME 110

static double place(const Axis *axis, double value) {
        value = fmin(fmax(value, axis->low), axis->high);
        if (axis->high <= axis->low)
                return 0;
        if (axis->scale == SCALE_DURATION)
                return log(value / axis->low) / log(axis->high / axis->low);
        return (value - axis->low) / (axis->high - axis->low);
}

double chart_x(const Chart *chart, double value) {
        return chart->width * place(&chart->x, value);
}

double chart_y(const Chart *chart, double value) {
        return chart->height * (1 - place(&chart->y, value));
}

/* 1, 2 or 5 times a power of ten. */
static double round_step(double least) {
        double power = pow(10, floor(log10(least)));

        return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static double time_step(double least) {
        static const double steps[] = { 1,    5,        15,       MINUTE,    5 * MINUTE, 15 * MINUTE,
                                        HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY };

        for (size_t i = 0; i < ELEMENTSOF(steps); i++)
                if (steps[i] >= least)
                        return steps[i];
        return DAY * round_step(least / DAY);
}

static struct tm local_time(double seconds) {
        struct tm local = { 0 };

        (void) localtime_r(&(time_t){ (time_t) seconds }, &local);
        return local;
}

static void draw_tick(const Chart *chart, const Axis *axis, double value, const char *label) {
        if (axis == &chart->x)
                html(chart->file,
                     "<path class=grid d='M%.1f 0v%.0f'/><text class=mid x='%.1f' y='%.0f'>%s</text>\n",
                     chart_x(chart, value),
                     chart->height + 4,
                     chart_x(chart, value),
                     chart->height + 17,
                     label);
        else
                html(chart->file,
                     "<path class=grid d='M-4 %.1fH%.0f'/><text class=end x='-7' y='%.1f'>%s</text>\n",
                     chart_y(chart, value),
                     chart->width,
                     chart_y(chart, value) + 4,
                     label);
}

static void draw_duration_ticks(const Chart *chart, const Axis *axis, double most) {
        static const double ticks[] = { 0.01, 0.1, 1,       10,       MINUTE,   10 * MINUTE,
                                        HOUR, DAY, 7 * DAY, 30 * DAY, 365 * DAY };
        double last = -INFINITY;

        for (size_t i = 0; i < ELEMENTSOF(ticks); i++)
                if (ticks[i] >= axis->low && ticks[i] <= axis->high &&
                    (place(axis, ticks[i]) - last) * most >= 0.9) {
                        draw_tick(chart, axis, ticks[i], SPAN(ticks[i]));
                        last = place(axis, ticks[i]);
                }
}

static const char *label_of(char buffer[static FORMAT_MAX], const Axis *axis, double value, double step) {
        struct tm local;

        switch (axis->scale) {
        case SCALE_SHARE:
                (void) snprintf(buffer, FORMAT_MAX, "%.0f%%", 100 * value);
                return buffer;
        case SCALE_HOURS:
                return step < HOUR ? format_hours(buffer, value) : format_count(buffer, value / HOUR);
        case SCALE_ELAPSED:
                return format_span(buffer, value - axis->low);
        case SCALE_DATE:
                local = local_time(value);
                if (step >= DAY)
                        (void) strftime(buffer, FORMAT_MAX, "%b %e", &local);
                else if (step >= MINUTE)
                        (void) strftime(buffer, FORMAT_MAX, "%b %e %H:%M", &local);
                else
                        (void) strftime(buffer, FORMAT_MAX, "%T", &local);
                return buffer;
        default:
                return format_count(buffer, value);
        }
}

static void draw_ticks(const Chart *chart, const Axis *axis, double most) {
        double range = axis->high - axis->low, origin = 0, step;
        char label[FORMAT_MAX];

        if (axis->scale == SCALE_BLANK || range <= 0)
                return;
        if (axis->scale == SCALE_DURATION) {
                draw_duration_ticks(chart, axis, most);
                return;
        }

        if (axis->scale == SCALE_ELAPSED || axis->scale == SCALE_DATE) {
                step = time_step(range / chart->width * TICK_SPACING_TIME);
                origin = axis->scale == SCALE_DATE ? (double) -local_time(axis->low).tm_gmtoff : axis->low;
        } else if (axis->scale == SCALE_HOURS)
                step = HOUR * round_step(range / HOUR / most);
        else
                step = fmax(round_step(range / most), axis->scale == SCALE_COUNT ? 1 : 0);

        double first = origin + step * ceil((axis->low - origin) / step);
        for (unsigned i = 0; first + i * step <= axis->high; i++)
                draw_tick(chart, axis, first + i * step, label_of(label, axis, first + i * step, step));
}

void chart_begin(const Chart *chart) {
        double left = chart->left > 0 ? chart->left : MARGIN_LEFT;
        double width = left + chart->width + MARGIN_RIGHT;
        double height = MARGIN_TOP + chart->height + MARGIN_BOTTOM + (chart->x.title ? TITLE_HEIGHT : 0);

        html(chart->file,
             "<svg role=img aria-label='%s' width='%.0f' viewBox='%.0f %d %.0f %.0f'>\n",
             chart->summary,
             width,
             -left,
             -MARGIN_TOP,
             width,
             height);
        draw_ticks(chart, &chart->x, chart->width / TICK_SPACING_X);
        draw_ticks(chart, &chart->y, chart->height / TICK_SPACING_Y);
        if (chart->x.title)
                html(chart->file,
                     "<text class=mid x='%.0f' y='%.0f'>%s</text>\n",
                     chart->width / 2,
                     chart->height + MARGIN_BOTTOM + TITLE_HEIGHT - 5,
                     chart->x.title);
        if (chart->y.title)
                html(chart->file,
                     "<text class=mid transform='rotate(-90)' x='%.0f' y='%.0f'>%s</text>\n",
                     -chart->height / 2,
                     12 - left,
                     chart->y.title);
}

void chart_end(const Chart *chart) {
        html(chart->file, "</svg>\n");
}

void chart_diagonal(const Chart *chart) {
        html(chart->file, "<path class=guide d='M0 %.0fL%.0f 0'/>\n", chart->height, chart->width);
}

void chart_mark(const Chart *chart, const char *class, double x, double y, const char *tip) {
        html(chart->file,
             "<rect class='mark %s' x='%.1f' y='%.1f' width='7' height='7' "
             "rx='%d'><title>%s</title></rect>\n",
             class,
             chart_x(chart, x) - 3.5,
             chart_y(chart, y) - 3.5,
             streq(class, "second") ? 0 : 4,
             tip);
}
