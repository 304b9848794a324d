/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Writes the report's HTML, and formats its figures. */

#include <glib.h>
#include <stdio.h>

#include "base/units.h"

/* Like fprintf(), but every argument is escaped, so that only the format can hold markup. */
void html(FILE *file, const char *format, ...) _printf_(2, 3);

/* Opens a table and writes its headings, which end with NULL. A leading '>' marks a column of figures. */
void html_table(FILE *file, const char *heading, ...) __attribute__((sentinel));
/* Writes one entry of a chart's legend: a swatch in the style `class`, and its meaning. */
void html_key(FILE *file, const char *class, const char *meaning);

/* These return `buffer`. The macros supply one that lasts to the end of the enclosing block. */

/* With thousands separated: "12,345". */
const char *format_count(char buffer[static FORMAT_MAX], double count);
/* In hours, with more decimals for smaller values: "1,234", "12.5", "0.004". */
const char *format_hours(char buffer[static FORMAT_MAX], double seconds);
/* As a rounded duration: "3h 20min", "45s". */
const char *format_span(char buffer[static FORMAT_MAX], double seconds);

#define COUNT(count) format_count((char[FORMAT_MAX]){ 0 }, (double) (count))
#define HOURS(seconds) format_hours((char[FORMAT_MAX]){ 0 }, (seconds))
#define SPAN(seconds) format_span((char[FORMAT_MAX]){ 0 }, (seconds))
