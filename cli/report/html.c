/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Writes escaped HTML, and formats figures. */

#include "cli/report/html.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

void html(FILE *file, const char *format, ...) {
        va_list arguments;

        va_start(arguments, format);
        g_autofree char *text = g_markup_vprintf_escaped(format, arguments);
        va_end(arguments);

        g_autofree char *valid = g_utf8_make_valid(text, -1);
        fputs(valid, file);
}

void html_table(FILE *file, const char *heading, ...) {
        va_list arguments;

        html(file, "<table>\n<tr>");
        va_start(arguments, heading);
        for (; heading; heading = va_arg(arguments, const char *))
                if (heading[0] == '>')
                        html(file, "<th class=n>%s", heading + 1);
                else
                        html(file, "<th>%s", heading);
        va_end(arguments);
        html(file, "\n");
}

void html_key(FILE *file, const char *class, const char *meaning) {
        html(file, "<span><i class='%s'></i>%s</span>\n", class, meaning);
}

const char *format_count(char buffer[static FORMAT_MAX], double count) {
        char digits[FORMAT_MAX / 2];
        char *end = buffer;

        (void) snprintf(digits, sizeof(digits), "%.0f", fabs(count));
        if (count < -0.5)
                *end++ = '-';
        for (size_t i = 0, length = strlen(digits); i < length; i++) {
                if (i > 0 && (length - i) % 3 == 0)
                        *end++ = ',';
                *end++ = digits[i];
        }
        *end = 0;
        return buffer;
}

const char *format_hours(char buffer[static FORMAT_MAX], double seconds) {
        double hours = seconds / usec_to_seconds(USEC_PER_HOUR);

        if (fabs(hours) >= 100 || fabs(seconds) < 1)
                return format_count(buffer, hours);
        (void) snprintf(buffer, FORMAT_MAX, fabs(hours) >= 1 ? "%.1f" : "%.2g", hours);
        return buffer;
}

const char *format_span(char buffer[static FORMAT_MAX], double seconds) {
        return format_duration(buffer, usec_from_seconds(seconds < 10 ? seconds : round(seconds)));
}
