/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Dates, and the times that larsctl's options take. The expected values are from date(1). */

#include <errno.h>

#include "base/alloc.h"
#include "base/date.h"
#include "tests/unit/test.h"

/* One hour east of UTC, and two in summer. The rule is spelled out, so that no zone file is needed. */
#define LOCAL_ZONE "CET-1CEST,M3.5.0,M10.5.0/3"
/* 2017-11-28 00:00:00 UTC, a Tuesday. */
#define DAY_USEC (1511827200 * USEC_PER_SEC)
#define AT(hours, minutes, seconds) (DAY_USEC + (((hours) *60 + (minutes)) * 60 + (seconds)) * USEC_PER_SEC)

typedef struct DateExample {
        const char *text;
        usec_t usec;
        bool has_zone;
} DateExample;

static void assert_dates(const DateExample *examples, size_t count) {
        g_autoptr(GTimeZone) utc = g_time_zone_new_utc();

        for (const DateExample *example = examples; example < examples + count; example++) {
                usec_t usec;
                bool has_zone;

                if (parse_date(example->text, utc, &usec, &has_zone) < 0)
                        fail_msg("%s is refused", example->text);
                assert_int_equal(usec, example->usec);
                assert_int_equal(has_zone, example->has_zone);
        }
}

TEST(iso_8601_is_read_with_or_without_its_optional_parts) {
        static const DateExample examples[] = {
                { "2017-11-28", AT(0, 0, 0) },
                { "2017-332", AT(0, 0, 0) },
                { "2017-W48-2", AT(0, 0, 0) },
                { "2017-11-28Z", AT(0, 0, 0), true },
                { "2017-11-28-05:00", AT(5, 0, 0), true },
                { "2017-11-28t16", AT(16, 0, 0) },
                { "2017-11-28 16:14", AT(16, 14, 0) },
                { "2017-11-28 16:14:28,5", AT(16, 14, 28) + 500000 },
                { "2017-11-28T16:14:28.123456789z", AT(16, 14, 28) + 123456, true },
                { "2017-11-28 16:14:28 UTC", AT(16, 14, 28), true },
                { "2017-11-28 17:14:28+01", AT(16, 14, 28), true },
                { "20171128T214428 +0530", AT(16, 14, 28), true },
                { "2017-11-27T24:00", AT(0, 0, 0) },
                { "2017-11-27T23:59:60Z", AT(0, 0, 0), true },
        };

        assert_dates(examples, ELEMENTSOF(examples));
}

TEST(a_day_with_its_year_first_or_its_month_by_name_is_read) {
        static const DateExample examples[] = {
                { "2017/11/28 16:14:28", AT(16, 14, 28) },
                { "2017/11/28", AT(0, 0, 0) },
                { "2017/12/1 9:05", AT(3 * 24 + 9, 5, 0) },
                { "2017/11/28 17:14:28.5 +0100", AT(16, 14, 28) + 500000, true },
                { "2017.11.28 16:14", AT(16, 14, 0) },
                { "28 November 2017 16:14", AT(16, 14, 0) },
                { "28-NOV-2017", AT(0, 0, 0) },
                { "Nov 28, 2017 16:14:28 UTC", AT(16, 14, 28), true },
        };

        assert_dates(examples, ELEMENTSOF(examples));
}

TEST(a_date_that_is_ambiguous_impossible_or_cut_off_is_refused) {
        static const char *const texts[] = {
                "",
                "01/02/2024",
                "01-02-2024",
                "01.02.2024",
                "01/02/03",
                "17-11-28",
                "28-Nov-17",
                "2017/28/11",
                "2017-02-29",
                "2017-13-01",
                "2017-11-45",
                "2017-11",
                "2017-11-28T",
                "2017-11-28 25:00",
                "2017-11-28 16:75",
                "2017-11-28 16:1",
                "2017-11-28 16:14 CET",
                "2017-11-28 16:14+",
                "1969-12-31",
        };
        g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
        usec_t usec;

        for (size_t i = 0; i < ELEMENTSOF(texts); i++)
                if (parse_date(texts[i], utc, &usec, NULL) != -EINVAL)
                        fail_msg("%s is read", texts[i]);
}

TEST(a_timestamp_is_in_local_time_unless_it_names_a_zone) {
        static const DateExample examples[] = {
                { "2h ago", AT(10, 0, 0) },
                { "Today", AT(0, 0, 0) - USEC_PER_HOUR },
                { "yesterday", AT(0, 0, 0) - 25 * USEC_PER_HOUR },
                { " 9:30 ", AT(8, 30, 0) },
                { "09:30:15Z", AT(9, 30, 15) },
                { "2017/11/28 16:14:28", AT(15, 14, 28) },
                { "20171129", AT(23, 0, 0) },
                { "2017-11-28 16:14:28.9", AT(15, 14, 28) },
                { "2017-07-01 02:00", 1498867200 * USEC_PER_SEC },
        };
        usec_t usec;

        for (size_t i = 0; i < ELEMENTSOF(examples); i++) {
                assert_int_equal(parse_timestamp(examples[i].text, AT(12, 0, 0), &usec, NULL), 0);
                assert_int_equal(usec, examples[i].usec);
        }
}

TEST(a_deadline_is_when_the_clock_next_shows_the_time) {
        usec_t usec;
        Error error;

        assert_int_equal(parse_deadline("14:00", AT(12, 0, 0), &usec, NULL), 0);
        assert_int_equal(usec, USEC_PER_HOUR);
        assert_int_equal(parse_deadline("06:00", AT(12, 0, 0), &usec, NULL), 0);
        assert_int_equal(usec, 17 * USEC_PER_HOUR);
        assert_int_equal(parse_deadline("2017-11-28 06:00", AT(12, 0, 0), &usec, &error), -EINVAL);
        assert_contains(error.message, "has passed");
}

static void assert_becomes(const char *text, usec_t now_usec, const char *expected) {
        _cleanup_free_ char *date = NULL;
        Error error;

        assert_contains(deadline_to_date(text, now_usec, &date, &error) < 0 ? error.message : date,
                        expected);
}

TEST(a_deadline_becomes_a_date_with_the_zone_that_holds_then) {
        /* 2018-03-24 19:00 UTC, the evening before summer time begins. */
        usec_t evening_usec = 1521918000 * USEC_PER_SEC;

        assert_becomes("18:00", AT(12, 0, 0), "2017-11-28 18:00:00 +01:00");
        assert_becomes("18:00", evening_usec, "2018-03-25 18:00:00 +02:00");
        assert_becomes("90min", AT(12, 0, 0), "2017-11-28 14:30:00 +01:00");
        assert_becomes("2018-07-01 12:00 UTC", AT(12, 0, 0), "2018-07-01 14:00:00 +02:00");
        assert_becomes("0", AT(12, 0, 0), "has passed");
        assert_becomes("9000000d", AT(12, 0, 0), "too far");
        assert_becomes("teatime", AT(12, 0, 0), "is not a time");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(iso_8601_is_read_with_or_without_its_optional_parts),
                cmocka_unit_test(a_day_with_its_year_first_or_its_month_by_name_is_read),
                cmocka_unit_test(a_date_that_is_ambiguous_impossible_or_cut_off_is_refused),
                cmocka_unit_test(a_timestamp_is_in_local_time_unless_it_names_a_zone),
                cmocka_unit_test(a_deadline_is_when_the_clock_next_shows_the_time),
                cmocka_unit_test(a_deadline_becomes_a_date_with_the_zone_that_holds_then),
        };

        g_setenv("TZ", LOCAL_ZONE, true);
        return cmocka_run_group_tests(tests, NULL, NULL);
}
