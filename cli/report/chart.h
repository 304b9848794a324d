/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Draws the frames of the report's SVG charts. */

#include <stdio.h>

typedef enum AxisScale {
        SCALE_BLANK, /* without ticks */
        SCALE_COUNT,
        SCALE_HOURS,    /* values are seconds, and labels are hours */
        SCALE_DURATION, /* seconds, on a logarithmic scale */
        SCALE_ELAPSED,  /* seconds, labelled as the time since `low` */
        SCALE_DATE,     /* seconds since 1970 */
        SCALE_SHARE,    /* from 0 to 1, labelled in percent */
} AxisScale;

typedef struct Axis {
        AxisScale scale;
        double low, high;
        const char *title; /* may be NULL */
} Axis;

typedef struct Chart {
        FILE *file;
        const char *summary;  /* for screen readers */
        double left;          /* the room for the labels of `y`; 0 for the usual */
        double width, height; /* of the plot alone, in pixels */
        Axis x, y;
} Chart;

/* Opens an SVG element whose origin is the plot's top left corner, and draws the axes. */
void chart_begin(const Chart *chart);
/* Closes it. */
void chart_end(const Chart *chart);

/* Returns a value's position in pixels. A value beyond the axis is put at its end. */
double chart_x(const Chart *chart, double value);
double chart_y(const Chart *chart, double value);

/* Draws a line from corner to corner, on which the predictions that came true lie. */
void chart_diagonal(const Chart *chart);
/* Draws a dot with a tooltip, or a square for the class "second", so that series differ by more than
 * colour. */
void chart_mark(const Chart *chart, const char *class, double x, double y, const char *tip);
