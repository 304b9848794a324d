/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Markup, and the frames of charts. */

#include <stdio.h>

#include "base/units.h"

/* Only the format is markup. Every argument is escaped, so a name stays text wherever it stands. */
void html(FILE *file, const char *format, ...) _printf_(2, 3);

/* A table's start and its row of headings, which end with NULL. One that starts with '>' is of figures. */
void html_table(FILE *file, const char *heading, ...) __attribute__((sentinel));
/* A sample of the style `class`, and what it stands for. */
void html_key(FILE *file, const char *class, const char *meaning);

/* "12,345". */
const char *format_count(char buffer[static FORMAT_MAX], double count);
/* In hours, with as many decimals as tell anything: "1,234", "12.5", "0.004". */
const char *format_hours(char buffer[static FORMAT_MAX], double seconds);
/* Rounded to what a reader takes in: "3h 20min", "45s". */
const char *format_span(char buffer[static FORMAT_MAX], double seconds);

#define COUNT(count) format_count((char[FORMAT_MAX]){ 0 }, (double) (count))
#define HOURS(seconds) format_hours((char[FORMAT_MAX]){ 0 }, (seconds))
#define SPAN(seconds) format_span((char[FORMAT_MAX]){ 0 }, (seconds))

typedef enum AxisScale {
        SCALE_BLANK, /* without ticks */
        SCALE_COUNT,
        SCALE_HOURS,    /* of seconds, as all that follow */
        SCALE_DURATION, /* logarithmic */
        SCALE_ELAPSED,  /* since `low` */
        SCALE_DATE,     /* since 1970 */
        SCALE_SHARE,
} AxisScale;

typedef struct Axis {
        AxisScale scale;
        double low, high;
        const char *title; /* may be NULL */
} Axis;

typedef struct Chart {
        FILE *file;
        const char *summary;  /* for those who can't see it */
        double left;          /* the room for the labels of `y`; 0 for the usual */
        double width, height; /* of the plot alone, in pixels */
        Axis x, y;
} Chart;

/* Opens an SVG element whose origin is the plot's top left corner, and draws the axes. */
void chart_begin(const Chart *chart);
void chart_end(const Chart *chart);

/* In pixels. What lies beyond an axis is put at its end. */
double chart_x(const Chart *chart, double value);
double chart_y(const Chart *chart, double value);

/* From corner to corner: where a prediction that came true lies. */
void chart_diagonal(const Chart *chart);
/* A dot, or for the class "second" a square, so that series differ by more than colour. */
void chart_mark(const Chart *chart, const char *class, double x, double y, const char *tip);
