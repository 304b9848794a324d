/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Parses MoveWindows=, and works out when its next window opens. */

#include "policy/settings/window.h"

#include <errno.h>
#include <glib.h>

#define DAYS_PER_WEEK 7
#define USEC_PER_WEEK (DAYS_PER_WEEK * USEC_PER_DAY)
/* 1970 began on a Thursday. */
#define EPOCH_WEEKDAY 3

typedef struct Window {
        unsigned first_day, last_day; /* 0 is Monday */
        usec_t opens_usec, closes_usec;
} Window;

static void skip_spaces(const char **cursor) {
        *cursor += strspn(*cursor, " \t");
}

static bool take_dash(const char **cursor) {
        skip_spaces(cursor);

        size_t length = g_str_has_prefix(*cursor, "..") ? 2 : **cursor == '-';
        *cursor += length;
        skip_spaces(cursor);
        return length > 0;
}

static bool take_day(const char **cursor, unsigned *ret) {
        static const char *const names[DAYS_PER_WEEK] = { "monday", "tuesday",  "wednesday", "thursday",
                                                          "friday", "saturday", "sunday" };
        size_t length = 0;

        while (g_ascii_isalpha((*cursor)[length]))
                length++;
        for (unsigned day = 0; length >= 3 && day < DAYS_PER_WEEK; day++)
                if (g_ascii_strncasecmp(*cursor, names[day], length) == 0) {
                        *cursor += length;
                        *ret = day;
                        return true;
                }
        return false;
}

static bool take_time(const char **cursor, usec_t *ret_usec) {
        const char *text = *cursor;
        size_t digits = strspn(text, "0123456789");

        if (digits < 1 || digits > 2 || text[digits] != ':' || strspn(text + digits + 1, "0123456789") != 2)
                return false;

        uint64_t minutes = g_ascii_strtoull(text + digits + 1, NULL, 10);
        *ret_usec = g_ascii_strtoull(text, NULL, 10) * USEC_PER_HOUR + minutes * USEC_PER_MINUTE;
        *cursor += digits + 3;
        return minutes < 60 && *ret_usec <= USEC_PER_DAY;
}

static bool take_window(const char **cursor, Window *ret) {
        Window window = { 0, DAYS_PER_WEEK - 1, 0, USEC_PER_DAY };

        skip_spaces(cursor);
        bool has_days = take_day(cursor, &window.first_day);
        if (has_days) {
                window.last_day = window.first_day;
                if (take_dash(cursor) && !take_day(cursor, &window.last_day))
                        return false;
        }
        skip_spaces(cursor);
        if ((!has_days || g_ascii_isdigit(**cursor)) &&
            !(take_time(cursor, &window.opens_usec) && take_dash(cursor) &&
              take_time(cursor, &window.closes_usec) && window.opens_usec != window.closes_usec))
                return false;

        skip_spaces(cursor);
        *ret = window;
        return true;
}

static usec_t wait_for(const Window *window, usec_t week_usec) {
        usec_t length_usec = window->closes_usec +
                             (window->closes_usec < window->opens_usec ? USEC_PER_DAY : 0) -
                             window->opens_usec;
        usec_t wait_usec = USEC_INFINITY;

        for (unsigned day = window->first_day;; day = (day + 1) % DAYS_PER_WEEK) {
                usec_t since_usec = (week_usec + USEC_PER_WEEK - day * USEC_PER_DAY - window->opens_usec) %
                                    USEC_PER_WEEK;

                wait_usec = MIN(wait_usec, since_usec < length_usec ? 0 : USEC_PER_WEEK - since_usec);
                if (day == window->last_day)
                        return wait_usec;
        }
}

int windows_wait(const char *text, usec_t local_usec, usec_t *ret_wait_usec, Error *error) {
        usec_t week_usec = (local_usec + EPOCH_WEEKDAY * USEC_PER_DAY) % USEC_PER_WEEK;
        usec_t wait_usec = isempty(text) ? 0 : USEC_INFINITY;

        for (const char *cursor = strempty(text); *cursor; cursor += *cursor != 0) {
                Window window;

                if (!take_window(&cursor, &window) || (*cursor && !strchr(",;", *cursor)))
                        return error_set(error,
                                         -EINVAL,
                                         "%s is not a list of days and times; write it like Mon-Fri "
                                         "22:00-06:00, Sat-Sun.",
                                         text);

                usec_t its_usec = wait_for(&window, week_usec);
                wait_usec = MIN(wait_usec, its_usec);
        }
        *ret_wait_usec = wait_usec;
        return 0;
}
