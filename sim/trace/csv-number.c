/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "sim/trace/csv-number.h"

#include <errno.h>
#include <glib.h>
#include <math.h>
#include <time.h>

#define DIGITS "0123456789"
#define GROUP_DIGITS 3
#define NUMBER_LENGTH_MAX 64

static char other_mark(char mark) {
        return mark == '.' ? ',' : '.';
}

/* Could the only mark in the text be there to group thousands? */
static bool looks_grouped(const char *text, const char *mark) {
        size_t leading = strspn(text, DIGITS);

        return text + leading == mark && leading >= 1 && leading <= GROUP_DIGITS && text[0] != '0' &&
               strspn(mark + 1, DIGITS) == GROUP_DIGITS && g_ascii_tolower(mark[1 + GROUP_DIGITS]) != 'e';
}

char csv_decimal_mark(const char *text, bool whole) {
        const char *first = strpbrk(text, ".,");
        if (!first || strchr(text, ':'))
                return 0;

        const char *second = strpbrk(first + 1, ".,");
        if (second)
                return other_mark(*first);
        if (!looks_grouped(text, first))
                return *first;
        if (whole && strncmp(first + 1, "000", GROUP_DIGITS) != 0)
                return other_mark(*first);
        return 0;
}

/* The length of the separator of thousands at `text`, or 0. */
static size_t separator_length(const char *text, char mark) {
        const char grouping[] = { other_mark(mark), 0 };
        const char *const separators[] = { grouping, " ", "'", "\u2019", "\u00a0", "\u202f" };

        for (size_t i = 0; i < ELEMENTSOF(separators); i++) {
                size_t length = strlen(separators[i]);

                if (strncmp(text, separators[i], length) == 0 &&
                    strspn(text + length, DIGITS) == GROUP_DIGITS)
                        return length;
        }
        return 0;
}

int csv_parse_number(const char *text, char mark, double *ret) {
        char plain[NUMBER_LENGTH_MAX], *end;
        size_t length = 0;
        bool fraction = false;

        char own_mark = csv_decimal_mark(text, false);
        if (own_mark)
                mark = own_mark;

        for (const char *p = text; *p;) {
                bool after_digit = p > text && g_ascii_isdigit(p[-1]);
                size_t separator =
                        after_digit && !fraction && !g_ascii_isdigit(*p) ? separator_length(p, mark) : 0;

                if (separator > 0) {
                        p += separator;
                        continue;
                }
                if (length + 1 == sizeof(plain) || !strchr(DIGITS "+-eE.,", *p))
                        return -EINVAL;
                fraction |= *p == '.' || *p == ',';
                plain[length++] = *p == ',' ? (char) '.' : *p;
                p++;
        }
        plain[length] = 0;

        double value = g_ascii_strtod(plain, &end);
        if (length == 0 || *end || !isfinite(value))
                return -EINVAL;
        if (!mark && strpbrk(text, ".,"))
                return -ENOTUNIQ;
        *ret = value;
        return 0;
}

static bool take_char(const char **text, const char *choices) {
        if (!**text || !strchr(choices, **text))
                return false;
        (*text)++;
        return true;
}

static bool take_digits(const char **text, size_t count, int maximum, int *ret) {
        int value = 0;

        if (strspn(*text, DIGITS) < count)
                return false;
        for (size_t i = 0; i < count; i++)
                value = 10 * value + (*(*text)++ - '0');
        *ret = value;
        return value <= maximum;
}

static bool take_day(const char **text, int64_t *ret_seconds) {
        int year, month, day;

        if (!take_digits(text, 4, 9999, &year))
                return false;

        bool dashes = take_char(text, "-");
        if (!take_digits(text, 2, 12, &month) || dashes != take_char(text, "-") ||
            !take_digits(text, 2, 31, &day))
                return false;
        /* Eight digits alone are a number of seconds. */
        if (!dashes && **text != 'T')
                return false;

        struct tm date = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
        *ret_seconds = timegm(&date);
        return date.tm_mon == month - 1 && date.tm_mday == day;
}

/* "14", "14:30", "143000". */
static bool take_clock(const char **text, int64_t *ret_seconds) {
        int hours, minutes = 0, seconds = 0;

        if (!take_digits(text, 2, 24, &hours))
                return false;
        if ((take_char(text, ":") || g_ascii_isdigit(**text)) && !take_digits(text, 2, 59, &minutes))
                return false;
        if ((take_char(text, ":") || g_ascii_isdigit(**text)) && !take_digits(text, 2, 60, &seconds))
                return false;
        *ret_seconds = (hours * INT64_C(60) + minutes) * 60 + seconds;
        return true;
}

static usec_t take_fraction(const char **text) {
        usec_t usec = 0;

        if (take_char(text, ".,"))
                for (usec_t unit = USEC_PER_SEC / 10; g_ascii_isdigit(**text); unit /= 10)
                        usec += unit * (usec_t) (*(*text)++ - '0');
        return usec;
}

static bool parse_zone(const char *text, int64_t *ret_seconds) {
        *ret_seconds = 0;
        if (!*text || g_ascii_strcasecmp(text, "Z") == 0 || g_ascii_strcasecmp(text, "UTC") == 0)
                return true;

        bool west = *text == '-';
        if (!take_char(&text, "+-") || !take_clock(&text, ret_seconds) || *text)
                return false;
        if (west)
                *ret_seconds = -*ret_seconds;
        return true;
}

int cell_parse_date(const char *text, usec_t *ret_usec, bool *ret_has_zone) {
        int64_t day_seconds, clock_seconds = 0, zone_seconds;

        if (!take_day(&text, &day_seconds) ||
            (take_char(&text, "Tt ") && !take_clock(&text, &clock_seconds)))
                return -EINVAL;

        usec_t fraction_usec = take_fraction(&text);
        (void) take_char(&text, " ");
        if (!parse_zone(text, &zone_seconds) || day_seconds + clock_seconds < zone_seconds)
                return -EINVAL;

        *ret_usec = (usec_t) (day_seconds + clock_seconds - zone_seconds) * USEC_PER_SEC + fraction_usec;
        *ret_has_zone = *text;
        return 0;
}

bool csv_is_missing(const char *text) {
        static const char *const words[] = { "",    "-",   "NA",   "N/A",  "#N/A",
                                             "NaN", "NaT", "NULL", "None", "\\N" };

        for (size_t i = 0; i < ELEMENTSOF(words) && !g_ascii_isdigit(*text); i++)
                if (g_ascii_strcasecmp(text, words[i]) == 0)
                        return true;
        return false;
}
