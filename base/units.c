/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Parses and prints durations, sizes, numbers and booleans. */

#include "base/units.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#define SPACES " \t\r\n"
#define DIGITS "0123456789"

/* Below 2^63, so that the conversion from a double is defined and two values can be added. */
#define QUANTITY_MAX 9e18

typedef struct Unit {
        uint64_t factor;
        const char *spellings[5]; /* the first is the one printed */
} Unit;

/* Largest first. */
static const Unit time_units[] = {
        { USEC_PER_YEAR, { "y", "year", "years" } },
        { USEC_PER_DAY, { "d", "day", "days" } },
        { USEC_PER_HOUR, { "h", "hr", "hour", "hours" } },
        { USEC_PER_MINUTE, { "min", "m", "mins", "minute", "minutes" } },
        { USEC_PER_SEC, { "s", "sec", "secs", "second", "seconds" } },
        { USEC_PER_MSEC, { "ms", "msec" } },
        { 1, { "us", "usec" } },
        /* These are read, and never printed. */
        { 7 * USEC_PER_DAY, { "w", "week", "weeks" } },
        { USEC_PER_MONTH, { "month", "months" } },
        { 0 },
};

static const Unit size_units[] = {
        { 1024 * GIB, { "T", "TiB", "TB" } }, { GIB, { "G", "GiB", "GB" } },   { MIB, { "M", "MiB", "MB" } },
        { KIB, { "K", "KiB", "KB" } },        { 1, { "B", "byte", "bytes" } }, { 0 },
};

static const char *skip_spaces(const char *text) {
        return text + strspn(text, SPACES);
}

/* Reads digits with an optional fraction, and nothing else that strtod() would take. */
static bool take_decimal(const char **text, double *ret) {
        char digits[64];
        size_t length = strspn(*text, DIGITS);

        if ((*text)[length] == '.' && g_ascii_isdigit((*text)[length + 1]))
                length += 1 + strspn(*text + length + 1, DIGITS);
        if (length == 0 || length >= sizeof digits)
                return false;

        memcpy(digits, *text, length);
        digits[length] = 0;
        *ret = g_ascii_strtod(digits, NULL);
        *text = skip_spaces(*text + length);
        return true;
}

static uint64_t take_unit(const char **text, const Unit *units) {
        size_t length = 0;

        while (g_ascii_isalpha((*text)[length]))
                length++;

        for (const Unit *unit = units; unit->factor > 0; unit++)
                for (size_t i = 0; i < ELEMENTSOF(unit->spellings) && unit->spellings[i]; i++)
                        if (strlen(unit->spellings[i]) == length &&
                            g_ascii_strncasecmp(unit->spellings[i], *text, length) == 0) {
                                *text = skip_spaces(*text + length);
                                return unit->factor;
                        }
        return 0;
}

/* Adds up pairs of a number and a unit. Returns -ENODATA for a number without a unit, unless it is zero. */
static int parse_quantity(const char *text, const Unit *units, uint64_t *ret) {
        const char *rest = skip_spaces(text);
        double total = 0;
        bool first = true;

        do {
                double number;

                if (!take_decimal(&rest, &number))
                        return -EINVAL;
                if (first && !*rest && number > 0)
                        return -ENODATA;
                if (first && !*rest)
                        break;

                uint64_t factor = take_unit(&rest, units);
                if (factor == 0)
                        return -EINVAL;
                total += number * (double) factor;
                first = false;
        } while (*rest);

        if (total > QUANTITY_MAX)
                return -ERANGE;
        *ret = (uint64_t) round(total);
        return 0;
}

/* Parses `spelled`. An error quotes `text`, which is what the user wrote. */
static int parse_spelled_duration(const char *text, const char *spelled, usec_t *ret_usec, Error *error) {
        int r = parse_quantity(spelled, time_units, ret_usec);
        if (r == -ENODATA)
                return error_set(error, -EINVAL, "%s has no unit; write %smin or %ss.", text, text, text);
        if (r == -ERANGE)
                return error_set(error, r, "%s is too long; write a shorter time.", text);
        if (r < 0)
                return error_set(error, r, "%s is not a duration; write one like 90s, 15min or 1.5h.", text);
        return 0;
}

int parse_duration(const char *text, usec_t *ret_usec, Error *error) {
        return parse_spelled_duration(text, text, ret_usec, error);
}

/* Returns the first M that is a unit by itself, or NULL. */
static const char *find_capital_m(const char *text) {
        for (const char *m = strchr(text, 'M'); m; m = strchr(m + 1, 'M'))
                if (m > text && !g_ascii_isalpha(m[-1]) && !g_ascii_isalpha(m[1]))
                        return m;
        return NULL;
}

int parse_long_duration(const char *text, usec_t *ret_usec, Error *error) {
        g_autoptr(GString) spelled = g_string_new(NULL);
        const char *rest = text;

        for (const char *m; (m = find_capital_m(rest)); rest = m + 1)
                g_string_append_printf(spelled, "%.*smonths", (int) (m - rest), rest);
        g_string_append(spelled, rest);
        return parse_spelled_duration(text, spelled->str, ret_usec, error);
}

bool duration_is_ambiguous(const char *text, Error *warning) {
        if (!find_capital_m(text))
                return false;
        error_format(warning,
                     "%s is read with M as minutes, though in systemd M is months; write min or months.",
                     text);
        return true;
}

int parse_size(const char *text, uint64_t *ret_bytes, Error *error) {
        int r = parse_quantity(text, size_units, ret_bytes);
        if (r == -ENODATA)
                return error_set(error, -EINVAL, "%s has no unit; write %sM or %sG.", text, text, text);
        if (r == -ERANGE)
                return error_set(error, r, "%s is too large; write a smaller size.", text);
        if (r < 0)
                return error_set(error, r, "%s is not a size; write one like 512M or 1.5G.", text);
        return 0;
}

int parse_unsigned(const char *text, uint64_t minimum, uint64_t maximum, uint64_t *ret, Error *error) {
        const char *start = skip_spaces(text);
        char *end;

        errno = 0;
        uint64_t value = strtoull(start, &end, 10);
        if (!g_ascii_isdigit(*start) || *skip_spaces(end) || errno != 0 || value < minimum ||
            value > maximum)
                return error_set(error,
                                 -EINVAL,
                                 "%s is not allowed; write a whole number from %" PRIu64 " to %" PRIu64 ".",
                                 text,
                                 minimum,
                                 maximum);
        *ret = value;
        return 0;
}

int parse_number(const char *text, double minimum, double maximum, double *ret, Error *error) {
        const char *rest = skip_spaces(text);
        double value;

        if (!take_decimal(&rest, &value) || *rest || value < minimum || value > maximum)
                return error_set(
                        error,
                        -EINVAL,
                        "%s is not allowed; write a number from %g to %g, with a point before any decimals.",
                        text,
                        minimum,
                        maximum);
        *ret = value;
        return 0;
}

int parse_share(const char *text, double *ret, Error *error) {
        const char *rest = skip_spaces(text);
        double value;

        bool valid = take_decimal(&rest, &value);
        if (valid && *rest == '%') {
                value /= 100;
                rest = skip_spaces(rest + 1);
        }
        if (!valid || *rest || value > 1)
                return error_set(error,
                                 -EINVAL,
                                 "%s is not a share; write one from 0%% to 100%%, like 25%% or 0.25.",
                                 text);
        *ret = value;
        return 0;
}

int parse_boolean(const char *text, bool *ret, Error *error) {
        static const char *const words[][2] = {
                { "no", "yes" }, { "false", "true" }, { "off", "on" }, { "0", "1" }
        };
        const char *word = skip_spaces(text);
        size_t length = strcspn(word, SPACES);

        for (size_t i = 0; i < ELEMENTSOF(words) && !*skip_spaces(word + length); i++)
                for (size_t value = 0; value < 2; value++)
                        if (strlen(words[i][value]) == length &&
                            g_ascii_strncasecmp(words[i][value], word, length) == 0) {
                                *ret = value;
                                return 0;
                        }
        return error_set(error, -EINVAL, "%s is not allowed; write yes or no.", text);
}

static const Unit *largest_unit(const Unit *units, uint64_t value) {
        while (units->factor > 1 && units->factor > value)
                units++;
        return units;
}

/* One decimal below ten, unless it is zero. */
static const char *format_scaled(char buffer[static FORMAT_MAX], uint64_t value, const Unit *unit) {
        double scaled = (double) value / (double) unit->factor;

        scaled = scaled < 10 ? round(scaled * 10) / 10 : round(scaled);
        (void) snprintf(buffer, FORMAT_MAX, "%.10g%s", scaled, unit->spellings[0]);
        return buffer;
}

const char *format_duration(char buffer[static FORMAT_MAX], usec_t usec) {
        if (usec == USEC_INFINITY)
                return "infinity";
        if (usec == 0)
                return "0s";

        const Unit *unit = largest_unit(time_units, usec);
        if (unit->factor <= USEC_PER_SEC)
                return format_scaled(buffer, usec, unit);

        uint64_t whole = usec / unit->factor, part = usec % unit->factor / unit[1].factor;
        if (part == 0)
                (void) snprintf(buffer, FORMAT_MAX, "%" PRIu64 "%s", whole, unit->spellings[0]);
        else
                (void) snprintf(buffer,
                                FORMAT_MAX,
                                "%" PRIu64 "%s %" PRIu64 "%s",
                                whole,
                                unit->spellings[0],
                                part,
                                unit[1].spellings[0]);
        return buffer;
}

const char *format_size(char buffer[static FORMAT_MAX], uint64_t bytes) {
        return format_scaled(buffer, bytes, largest_unit(size_units, bytes));
}
