/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Parses the numbers and dates in CSV cells. */

#include "sim/trace/csv-value.h"

#include <errno.h>
#include <float.h>
#include <glib.h>
#include <math.h>
#include <stdlib.h>

#include "base/date.h"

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
        if (!first || strchr(text, ':') || csv_parse_date(text, &(usec_t){ 0 }, NULL) >= 0)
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

        /* Most cells are short whole numbers, which need none of the following. */
        size_t n_digits = strspn(text, DIGITS);
        if (n_digits > 0 && n_digits <= DBL_DIG && !text[n_digits]) {
                *ret = (double) strtoull(text, NULL, 10);
                return 0;
        }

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

int csv_parse_date(const char *text, usec_t *ret_usec, bool *ret_has_zone) {
        const char *rest = text + strspn(text, DIGITS);

        if (*rest == '.' || *rest == ',')
                rest += 1 + strspn(rest + 1, DIGITS);
        if (!*rest)
                return -EINVAL;

        return parse_date(text, NULL, ret_usec, ret_has_zone);
}

bool csv_is_missing(const char *text) {
        static const char *const words[] = { "",    "-",   "NA",   "N/A",  "#N/A",
                                             "NaN", "NaT", "NULL", "None", "\\N" };

        /* MySQL writes a date of zeros for none. */
        if (g_str_has_prefix(text, "0000-00-00"))
                return !text[strspn(text, "0-:. TZ")];
        for (size_t i = 0; i < ELEMENTSOF(words) && !g_ascii_isdigit(*text); i++)
                if (g_ascii_strcasecmp(text, words[i]) == 0)
                        return true;
        return false;
}
