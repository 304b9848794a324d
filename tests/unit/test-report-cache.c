/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* When the agent works out a report, and what it answers meanwhile. A script stands in for larsd-report. */

#include <sys/stat.h>

#include "agent/loop/clock.h"
#include "agent/report/report-cache.h"
#include "tests/unit/loop.h"

static usec_t now_usec = USEC_PER_YEAR;
static sd_event *loop;
static char *directory, *program;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's name */
usec_t __wrap_clock_now(void);
usec_t __wrap_clock_now(void) {
        return now_usec;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void set_program(const char *commands) {
        _cleanup_free_ char *script = xasprintf("#!/bin/sh\n%s\n", commands);

        assert_true(g_file_set_contents(program, script, -1, NULL));
        assert_int_equal(chmod(program, 0700), 0);
}

static bool works(ReportCache *cache, usec_t max_age_usec) {
        _cleanup_record_ ShownReport *report = report_cache_get(cache, max_age_usec);

        return report->working;
}

/* Asks for a new report, lets the work take `took_usec`, and returns the answer after that. */
static ShownReport *renew(ReportCache *cache, const char *commands, usec_t took_usec) {
        set_program(commands);
        assert_true(works(cache, 0));
        now_usec += took_usec;
        run_until(loop, !works(cache, 0));
        return report_cache_get(cache, 0);
}

TEST(a_report_is_kept_until_it_is_older_than_asked) {
        _cleanup_(report_cache_freep) ReportCache *cache = report_cache_new(loop, program);
        _cleanup_record_ ShownReport *report = renew(cache, "echo warning >&2; echo '{\"MadeUSec\": 7}'", 0);

        assert_int_equal(report->made_usec, 7);
        assert_null(report->error);
        now_usec += USEC_PER_HOUR;
        assert_false(works(cache, USEC_PER_HOUR));

        _cleanup_record_ ShownReport *meanwhile = report_cache_get(cache, USEC_PER_HOUR - 1);
        assert_true(meanwhile->working);
        assert_int_equal(meanwhile->made_usec, 7);
}

TEST(it_rests_nine_times_as_long_as_it_worked_and_at_least_two_seconds) {
        _cleanup_(report_cache_freep) ReportCache *cache = report_cache_new(loop, program);

        record_unref(renew(cache, "echo {}", USEC_PER_MINUTE));
        now_usec += 9 * USEC_PER_MINUTE - 1;
        assert_false(works(cache, 0));
        now_usec++;

        record_unref(renew(cache, "exit 1", USEC_PER_MSEC));
        now_usec += 2 * USEC_PER_SEC - 1;
        assert_false(works(cache, 0));
        now_usec++;
        assert_true(works(cache, 0));
}

TEST(a_failure_is_named_beside_the_last_report_until_a_try_succeeds) {
        static const char *const tries[][2] = {
                { "echo '{\"MadeUSec\": 7}'", "" },
                { "echo '{\"MadeUSec\": 8}'; echo No bus. >&2; exit 1", "exited with status 1: No bus." },
                { "echo '{\"MadeUSec\": 8'", "is not a report" },
                { "echo '{\"MadeUSec\": 7}'", "" },
        };
        _cleanup_(report_cache_freep) ReportCache *cache = report_cache_new(loop, program);

        for (size_t i = 0; i < ELEMENTSOF(tries); i++) {
                _cleanup_record_ ShownReport *report = renew(cache, tries[i][0], 0);

                assert_int_equal(report->made_usec, 7);
                assert_contains(report->error, tries[i][1]);
                assert_int_equal(isempty(report->error), isempty(tries[i][1]));
                now_usec += USEC_PER_MINUTE;
        }
}

TEST(new_settings_drop_the_report_and_end_the_rest) {
        _cleanup_(report_cache_freep) ReportCache *cache = report_cache_new(loop, program);

        record_unref(renew(cache, "echo '{\"MadeUSec\": 7}'", USEC_PER_MINUTE));
        report_cache_clear(cache);

        _cleanup_record_ ShownReport *report = report_cache_get(cache, USEC_INFINITY);
        assert_true(report->working);
        assert_int_equal(report->made_usec, 0);
}

static int setup(_unused_ void **state) {
        clock_start();
        directory = g_dir_make_tmp("larsd report.XXXXXX", NULL);
        program = xasprintf("%s/larsd-report", directory);
        return sd_event_new(&loop) < 0;
}

static int teardown(_unused_ void **state) {
        remove_flat_directory(directory);
        g_free(directory);
        free(program);
        sd_event_unref(loop);
        return 0;
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_report_is_kept_until_it_is_older_than_asked),
                cmocka_unit_test(it_rests_nine_times_as_long_as_it_worked_and_at_least_two_seconds),
                cmocka_unit_test(a_failure_is_named_beside_the_last_report_until_a_try_succeeds),
                cmocka_unit_test(new_settings_drop_the_report_and_end_the_rest),
        };

        return cmocka_run_group_tests(tests, setup, teardown);
}
