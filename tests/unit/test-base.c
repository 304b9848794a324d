/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tests units, errors and records, and how a VM's settings are combined. */

#include <errno.h>

#include "base/alloc.h"
#include "policy/records/vm.h"
#include "tests/unit/test.h"

TEST(a_duration_reads_the_same_in_any_spelling) {
        static const char *const texts[] = { "90min", " 1.5H ", "1h 30min", "1h30m", "5400s", "5400000 ms" };
        usec_t usec;

        for (size_t i = 0; i < ELEMENTSOF(texts); i++) {
                assert_int_equal(parse_duration(texts[i], &usec, NULL), 0);
                assert_int_equal(usec, 5400 * USEC_PER_SEC);
        }
}

TEST(a_size_reads_the_same_in_any_spelling) {
        static const char *const texts[] = { "1.5G", "1536 MiB", "1536m", "1572864K" };
        uint64_t bytes;

        for (size_t i = 0; i < ELEMENTSOF(texts); i++) {
                assert_int_equal(parse_size(texts[i], &bytes, NULL), 0);
                assert_int_equal(bytes, 3 * GIB / 2);
        }
}

TEST(what_is_no_quantity_is_refused_and_changes_nothing) {
        static const char *const texts[] = {
                "", "15", "-1s", "1e400s", "nan", "1 fortnight", "99999999999999999999h", "s"
        };
        uint64_t value = 7;
        Error error;

        for (size_t i = 0; i < ELEMENTSOF(texts); i++) {
                assert_true(parse_duration(texts[i], &value, &error) < 0);
                assert_contains(error.message, texts[i]);
                assert_true(parse_size(texts[i], &value, NULL) < 0);
                assert_int_equal(value, 7);
        }
}

TEST(a_share_is_a_percentage_or_a_fraction) {
        double share;

        assert_int_equal(parse_share("25%", &share, NULL), 0);
        assert_near(share, 0.25, 0);
        assert_int_equal(parse_share("0.5", &share, NULL), 0);
        assert_near(share, 0.5, 0);
        assert_true(parse_share("25", &share, NULL) < 0);
        assert_true(parse_share("101%", &share, NULL) < 0);
}

TEST(quantities_are_printed_as_people_read_them) {
        assert_string_equal(FORMAT_DURATION(200 * USEC_PER_MINUTE), "3h 20min");
        assert_string_equal(FORMAT_DURATION(1500 * USEC_PER_MSEC), "1.5s");
        assert_string_equal(FORMAT_SIZE(3 * GIB / 2), "1.5G");
}

TEST(times_and_resources_saturate) {
        assert_int_equal(usec_add(USEC_INFINITY - 1, 2), USEC_INFINITY);
        assert_int_equal(usec_sub(1, 2), 0);
        assert_int_equal(usec_from_seconds(NAN), 0);
        assert_int_equal(usec_from_seconds(INFINITY), USEC_INFINITY);
        assert_int_equal(resources_add((Resources){ UINT64_MAX, 0 }, (Resources){ 1, 0 }).vcpus, UINT64_MAX);
}

TEST(a_copy_of_a_record_can_change_alone) {
        _cleanup_record_ VmInfo *info = record_new(&vm_info_schema);

        info->name = xstrdup("web");
        list_append(&info->settings, record_new(&setting_schema));

        _cleanup_record_ VmInfo *copy = record_copy(info);
        assert_true(record_equal(info, copy));
        assert_int_equal(record_hash(info), record_hash(copy));
        set_string(&copy->name, "db");
        assert_int_not_equal(record_hash(info), record_hash(copy));
        list_append(&copy->settings, record_new(&setting_schema));
        assert_false(record_equal(info, copy));
        assert_string_equal(info->name, "web");
        assert_int_equal(list_length(info->settings), 1);
}

TEST(a_later_setting_wins_and_a_wrong_one_keeps_the_vm_still) {
        _cleanup_record_ Settings *settings = settings_new();
        _cleanup_list_ GPtrArray *own = NULL;
        Setting *line = record_new(&setting_schema);
        Error error;

        assert_int_equal(settings_set(settings, "VM", "KeepApart", "all", NULL), 0);
        assert_int_equal(settings_set(settings, "vm db-*", "keepapart", "DB, disks", NULL), 0);
        assert_int_equal(settings_set(settings, "VM db-*", "Priority", "3", NULL), 0);
        *line = (Setting){ NULL, xstrdup("Priority"), xstrdup("5") };
        list_append(&own, line);

        _cleanup_record_ VmSettings *good = vm_settings_resolve(settings, "db-1", own, &error);
        assert_int_equal(good->priority, 5);
        assert_int_equal(list_length(good->affinity), 2);
        assert_string_equal(((const AffinityRule *) good->affinity->pdata[0])->group, "db");

        set_string(&line->value, "high");
        _cleanup_record_ VmSettings *bad = vm_settings_resolve(settings, "db-1", own, &error);
        assert_int_equal(bad->mechanisms, 0);
        assert_contains(error.message, "Priority=high");
}

TEST(an_error_about_a_long_value_keeps_its_cause_and_its_remedy) {
        g_autofree char *value = g_strnfill(MIB, 'x');
        Error error;

        assert_true(parse_duration(value, &(usec_t){ 0 }, &error) < 0);
        error_format(&error, "larsd.conf:2: Rest=%s", error.message);
        assert_true(g_str_has_prefix(error.message, "larsd.conf:2: Rest=xxx"));
        assert_true(g_str_has_suffix(error.message,
                                     "xxx is not a duration; write one like 90s, 15min or 1.5h."));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_duration_reads_the_same_in_any_spelling),
                cmocka_unit_test(a_size_reads_the_same_in_any_spelling),
                cmocka_unit_test(what_is_no_quantity_is_refused_and_changes_nothing),
                cmocka_unit_test(a_share_is_a_percentage_or_a_fraction),
                cmocka_unit_test(quantities_are_printed_as_people_read_them),
                cmocka_unit_test(times_and_resources_saturate),
                cmocka_unit_test(a_copy_of_a_record_can_change_alone),
                cmocka_unit_test(a_later_setting_wins_and_a_wrong_one_keeps_the_vm_still),
                cmocka_unit_test(an_error_about_a_long_value_keeps_its_cause_and_its_remedy),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
