/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Parses the dates and times in traces and on command lines.
 *
 * GLib reads dates, but only as ISO 8601 in full. So each part of a date is first copied in that form, with
 * zeros for what it leaves out. */

#include "base/date.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "base/alloc.h"

#define DIGITS "0123456789"
#define ISO_DAY "0000-00-00"
#define ISO_TIME "T00:00:00.000000"

/* For strptime(). Each has the year first or the month by name, so that day and month can't be confused. */
static const char *const day_formats[] = { "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y",
                                           "%d-%b-%Y", "%b %d %Y", "%b %d, %Y" };

/* The copy_…() functions return the rest of the text. */

static const char *copy_day(const char *text, char day[static sizeof(ISO_DAY)]) {
        for (size_t i = 0; i < ELEMENTSOF(day_formats); i++) {
                struct tm fields = { 0 };
                const char *rest = strptime(text, day_formats[i], &fields);

                if (rest && strftime(day, sizeof(ISO_DAY), "%Y-%m-%d", &fields) > 0)
                        return rest;
        }

        /* The other days of ISO 8601: 20310504, 2031-124 and 2031-W18-7. */
        size_t length = MIN(strcspn(text, "Tt "), strlen(ISO_DAY));
        *(char *) mempcpy(day, text, length) = 0;
        return text + length;
}

/* Copies "14", "14:30", "9:30:15" or "143015" over "00:00:00". */
static const char *copy_clock(const char *text, char *clock) {
        for (size_t field = 0; field < 3; field++) {
                const char *digits = text + (field > 0 && *text == ':');
                size_t length = field == 0 && g_ascii_isdigit(text[0]) && text[1] == ':' ? 1 : 2;

                if (strspn(digits, DIGITS) < length)
                        break;
                memcpy(clock + 3 * field + 2 - length, digits, length);
                text = digits + length;
        }
        return text;
}

/* Copies ".5" or ",5" over ".000000". */
static const char *copy_fraction(const char *text, char *fraction) {
        if (*text != '.' && *text != ',')
                return text;

        size_t length = strspn(text + 1, DIGITS);
        memcpy(fraction + 1, text + 1, MIN(length, strlen(fraction + 1)));
        return text + 1 + length;
}

/* Sets a field of the clock to 00 if it has that value, and returns whether it had. */
static bool wrap_field(char *field, const char *value) {
        if (memcmp(field, value, 2) != 0)
                return false;
        field[0] = field[1] = '0';
        return true;
}

/* Reads "Z", "UTC" or an offset east of it. A GTimeZone for each date would slow a large trace by a third.
 */
static bool parse_offset(const char *text, int64_t *ret_seconds) {
        char clock[] = "00:00:00";

        if (g_ascii_strcasecmp(text, "Z") == 0 || g_ascii_strcasecmp(text, "UTC") == 0) {
                *ret_seconds = 0;
                return true;
        }
        if ((*text != '+' && *text != '-') || !text[1] || *copy_clock(text + 1, clock))
                return false;

        int64_t hours = strtol(clock, NULL, 10), minutes = strtol(clock + 3, NULL, 10),
                seconds = strtol(clock + 6, NULL, 10);
        if (hours > 24 || minutes > 59 || seconds > 60)
                return false;
        *ret_seconds = (*text == '-' ? -1 : 1) * ((hours * 60 + minutes) * 60 + seconds);
        return true;
}

/* Kept for good, since taking a reference for each date shows in the time to read a large trace. */
static GTimeZone *utc_zone(void) {
        static GTimeZone *zone;

        if (g_once_init_enter(&zone))
                g_once_init_leave(&zone, g_time_zone_new_utc());
        return zone;
}

int parse_date(const char *text, GTimeZone *default_zone, usec_t *ret_usec, bool *ret_has_zone) {
        char iso[sizeof(ISO_DAY ISO_TIME)];
        int64_t offset_seconds = 0;

        text = copy_day(text, iso);
        char *clock = iso + strlen(iso) + strlen("T");
        (void) g_strlcat(iso, ISO_TIME, sizeof(iso));
        if (*text && strchr("Tt ", *text) && g_ascii_isdigit(text[1]))
                text = copy_clock(text + 1, clock);
        text = copy_fraction(text, clock + strlen("00:00:00"));
        text += *text == ' ';
        if (*text && !parse_offset(text, &offset_seconds))
                return -EINVAL;

        /* GLib refuses 24:00, and reads a leap second as the one before it. */
        bool next_day = wrap_field(clock, "24"), next_minute = wrap_field(clock + strlen("00:00:"), "60");
        GTimeZone *zone = *text || !default_zone ? utc_zone() : default_zone;
        g_autoptr(GDateTime) plain = g_date_time_new_from_iso8601(iso, zone);
        g_autoptr(GDateTime) date = plain && (next_day || next_minute)
                                            ? g_date_time_add_full(plain, 0, 0, next_day, 0, next_minute, 0)
                                            : TAKE_PTR(plain);
        if (!date || g_date_time_to_unix(date) < offset_seconds)
                return -EINVAL;

        *ret_usec = (usec_t) (g_date_time_to_unix(date) - offset_seconds) * USEC_PER_SEC +
                    (usec_t) g_date_time_get_microsecond(date);
        if (ret_has_zone)
                *ret_has_zone = *text;
        return 0;
}

static bool is_time_of_day(const char *text) {
        text += strspn(text, " \t");
        return text[strspn(text, DIGITS)] == ':';
}

/* Returns the text as a date, where it is a word for a day or a time with no day. */
static char *with_day(const char *text, GDateTime *now) {
        bool yesterday = g_ascii_strcasecmp(text, "yesterday") == 0;
        g_autoptr(GDateTime) then = g_date_time_add_days(now, yesterday ? -1 : 0);
        g_autofree char *day = g_date_time_format(then, "%F");

        if (yesterday || g_ascii_strcasecmp(text, "today") == 0)
                return xstrdup(day);
        return is_time_of_day(text) ? xasprintf("%s %s", day, text) : xstrdup(text);
}

int parse_timestamp(const char *text, usec_t now_usec, usec_t *ret_usec, Error *error) {
        _cleanup_free_ char *plain = g_strstrip(xstrdup(text));
        usec_t usec;

        if (g_str_has_suffix(plain, " ago"))
                plain[strlen(plain) - strlen(" ago")] = '\0';
        if (parse_duration(plain + (plain[0] == '-'), &usec, NULL) >= 0) {
                *ret_usec = usec_sub(now_usec, usec);
                return 0;
        }

        g_autoptr(GDateTime) now = g_date_time_new_from_unix_local((gint64) (now_usec / USEC_PER_SEC));
        _cleanup_free_ char *date = with_day(plain, now);
        if (parse_date(date, g_date_time_get_timezone(now), &usec, NULL) < 0)
                return error_set(error,
                                 -EINVAL,
                                 "\"%s\" is not a time; write 2h, yesterday, 14:30 or 2031-05-04 14:30.",
                                 text);

        *ret_usec = usec - usec % USEC_PER_SEC;
        return 0;
}

int parse_deadline(const char *text, usec_t now_usec, usec_t *ret_usec, Error *error) {
        usec_t then_usec;

        if (parse_duration(text, ret_usec, NULL) >= 0)
                return 0;
        if (parse_timestamp(text, now_usec, &then_usec, NULL) < 0)
                return error_set(
                        error, -EINVAL, "\"%s\" is not a time; write 4h, 06:00 or 2031-05-04 06:00.", text);

        if (then_usec <= now_usec && is_time_of_day(text)) {
                g_autoptr(GDateTime) now =
                        g_date_time_new_from_unix_local((gint64) (now_usec / USEC_PER_SEC));
                g_autoptr(GDateTime) tomorrow = g_date_time_add_days(now, 1);

                (void) parse_timestamp(
                        text, (usec_t) g_date_time_to_unix(tomorrow) * USEC_PER_SEC, &then_usec, NULL);
        }
        if (then_usec <= now_usec)
                return error_set(error, -EINVAL, "\"%s\" has passed.", text);

        *ret_usec = then_usec - now_usec;
        return 0;
}

int deadline_to_date(const char *text, usec_t now_usec, char **ret, Error *error) {
        usec_t ahead_usec;

        int r = parse_deadline(text, now_usec, &ahead_usec, error);
        if (r < 0)
                return r;
        if (ahead_usec < USEC_PER_SEC)
                return error_set(error, -EINVAL, "\"%s\" has passed.", text);

        g_autoptr(GDateTime) then =
                g_date_time_new_from_unix_local((gint64) (usec_add(now_usec, ahead_usec) / USEC_PER_SEC));
        if (!then)
                return error_set(error, -EINVAL, "\"%s\" is too far ahead.", text);

        g_autofree char *date = g_date_time_format(then, "%F %T %:z");
        *ret = xstrdup(date);
        return 0;
}
