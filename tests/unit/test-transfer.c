/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a transfer is judged, and how the evidence of its end is read. */

#include "agent/qemu/monitor.h"
#include "agent/qemu/qemu-log.h"
#include "policy/move/convergence.h"
#include "tests/unit/test.h"

typedef struct ModelMigration {
        double memory_bytes;
        double disk_bytes; /* that are copied first */
        double link;       /* bytes a second, like the next two */
        double dirty;
        double written;            /* to the disk */
        unsigned silent_after_sec; /* the link is cut; 0 for never */
        unsigned unwatched_sec;    /* at the start, while the agent is down */
} ModelMigration;

/* Follows it second by second, as QEMU reports it. Gives the refusal that ends it, and when. */
static Refusal follow(ModelMigration migration, unsigned *ret_seconds) {
        _cleanup_record_ VmManifest *manifest = record_new(&manifest_schema);
        VmSettings settings = { .copy_disks = true };
        const Offer offer = { manifest, &settings, .mechanism = MECHANISM_LIVE };
        double disk_left = migration.disk_bytes, left = migration.memory_bytes, dirtied = 0;
        Convergence convergence = { 0 };
        Observation copy = { COPY_LEAVING, .remaining_bytes = 1 };
        char facts[64];

        g_snprintf(facts, sizeof facts, FACT_BYTES "%.0f", migration.disk_bytes);
        needs_add(&manifest->needs, NEED_DISK, "/disk", facts);

        for (*ret_seconds = 1; *ret_seconds < 100000; ++*ret_seconds) {
                bool cut = migration.silent_after_sec > 0 && *ret_seconds > migration.silent_after_sec;
                double sent = cut ? 0 : migration.link;

                copy.bytes += (uint64_t) sent;
                if (disk_left > 0) {
                        disk_left += migration.written - sent;
                        copy.remaining_bytes = (uint64_t) MAX(disk_left, 1);
                } else {
                        copy.pass = MAX(copy.pass, 1);
                        copy.memory_bytes += (uint64_t) sent;
                        left -= sent;
                        dirtied = MIN(dirtied + migration.dirty, migration.memory_bytes);
                }
                if (left <= 0 && dirtied <= migration.link)
                        return REFUSAL_NONE;
                if (left <= 0) {
                        left += dirtied;
                        dirtied = 0;
                        copy.pass++;
                }

                if (*ret_seconds <= migration.unwatched_sec)
                        continue;
                convergence_note(&convergence, &copy, *ret_seconds * USEC_PER_SEC);
                Refusal refusal = convergence_judge(&convergence, &offer, *ret_seconds * USEC_PER_SEC, NULL);
                if (refusal != REFUSAL_NONE)
                        return refusal;
        }
        fail_msg("It never ends.");
        return REFUSAL_OTHER;
}

TEST(a_migration_whose_passes_shrink_goes_on_however_long_it_takes) {
        unsigned seconds;

        assert_int_equal(follow((ModelMigration){ 125 * MIB, 0, 17e6 / 8, 0.8 * MIB }, &seconds),
                         REFUSAL_NONE);
        assert_true(seconds > 90);
        assert_int_equal(follow((ModelMigration){ 512 * GIB, 0, 100 * MIB, 80 * MIB }, &seconds),
                         REFUSAL_NONE);
        assert_true(seconds > 4 * 512 * 1024 / 100);
}

TEST(the_rest_of_a_pass_is_no_yardstick_for_an_agent_that_was_restarted) {
        ModelMigration migration = { 10 * GIB, 0, 100 * MIB, 80 * MIB };
        unsigned seconds;

        for (migration.unwatched_sec = 0; migration.unwatched_sec < 400; migration.unwatched_sec++)
                assert_int_equal(follow(migration, &seconds), REFUSAL_NONE);
}

TEST(hours_of_copying_disks_are_no_stall) {
        unsigned seconds;

        assert_int_equal(follow((ModelMigration){ GIB, 1024 * GIB, 100 * MIB, MIB, 10 * MIB }, &seconds),
                         REFUSAL_NONE);
        assert_true(seconds > 10000);
}

TEST(a_migration_whose_passes_stay_as_large_is_given_up_after_five) {
        unsigned seconds;

        assert_int_equal(follow((ModelMigration){ 1000 * MIB, 0, 100 * MIB, 200 * MIB }, &seconds),
                         REFUSAL_TOO_BUSY);
        assert_int_equal(seconds, 5 * 10);
}

TEST(a_disk_that_is_written_faster_than_it_is_copied_is_given_up) {
        unsigned seconds;

        assert_int_equal(follow((ModelMigration){ GIB, 1000 * MIB, 100 * MIB, 0, 120 * MIB }, &seconds),
                         REFUSAL_TOO_BUSY);
        assert_int_equal(seconds, 1 + 4 * 10 + 1);
}

/* As with synchronous writes: most of what is sent is the guest's own writing, and the rest gains. */
TEST(a_mirror_that_gains_on_a_busy_guest_goes_on) {
        unsigned seconds;

        assert_int_equal(follow((ModelMigration){ GIB, 1000 * MIB, 100 * MIB, 0, 95 * MIB }, &seconds),
                         REFUSAL_NONE);
        assert_true(seconds > 200);
}

TEST(the_allowed_downtime_rises_in_steps_to_the_limit) {
        static const struct {
                unsigned limit_msec, by_pass[8];
        } rows[] = {
                { 8000, { 300, 300, 300, 1000, 2000, 4000, 8000, 8000 } },
                { 1000, { 300, 300, 300, 300, 300, 500, 1000, 1000 } },
                { 70, { 70, 70, 70, 70, 70, 70, 70, 70 } },
        };

        for (size_t i = 0; i < ELEMENTSOF(rows); i++)
                for (uint64_t pass = 0; pass < ELEMENTSOF(rows[i].by_pass); pass++) {
                        VmSettings settings = { .max_downtime_usec = rows[i].limit_msec * USEC_PER_MSEC };

                        assert_int_equal(convergence_downtime_usec(&(Convergence){ .pass = pass },
                                                                   &(Offer){ .settings = &settings }),
                                         rows[i].by_pass[pass] * USEC_PER_MSEC);
                }
}

TEST(twenty_seconds_without_a_byte_are_a_stall_in_memory_and_in_disks) {
        unsigned seconds;

        assert_int_equal(follow((ModelMigration){ GIB, 0, MIB, .silent_after_sec = 7 }, &seconds),
                         REFUSAL_FAILED);
        assert_int_equal(seconds, 27);
        assert_int_equal(follow((ModelMigration){ GIB, GIB, MIB, .silent_after_sec = 7 }, &seconds),
                         REFUSAL_FAILED);
        assert_int_equal(seconds, 27);
}

TEST(a_target_may_take_minutes_to_allocate_the_memory) {
        const Offer offer = { &(VmManifest){ 0 }, &(VmSettings){ 0 }, .mechanism = MECHANISM_LIVE };
        Convergence convergence = { 0 };

        convergence_note(&convergence, &(Observation){ COPY_LEAVING }, USEC_PER_SEC);
        assert_int_equal(convergence_judge(&convergence, &offer, 9 * USEC_PER_MINUTE, NULL), REFUSAL_NONE);
        assert_int_equal(convergence_judge(&convergence, &offer, 10 * USEC_PER_MINUTE, NULL),
                         REFUSAL_FAILED);
}

#define AT "2024-01-31 12:00:00.000+0000: "
#define AT_USEC (1706702400 * USEC_PER_SEC)
#define STARTED AT "starting up libvirt version: 9.0.0\nLC_ALL=C \\\n"
#define BEGUN AT "initiating migration\n"
#define ENDED(reason) AT "shutting down, reason=" reason "\n"

TEST(the_log_tells_how_the_last_process_ended) {
        static const struct {
                const char *log;
                StopCause stop;
                bool migrated;
        } cases[] = {
                { BEGUN ENDED("migrated"), STOP_MIGRATED, true },
                { BEGUN ENDED("migrated") ENDED("crashed"), STOP_MIGRATED, true },
                { BEGUN ENDED("destroyed") ENDED("migrated"), STOP_DESTROYED },
                { BEGUN BEGUN ENDED("migrated"), STOP_MIGRATED },
                { STARTED BEGUN ENDED("migrated"), STOP_MIGRATED },
                { ENDED("migrated"), STOP_MIGRATED },
                { ENDED("shutdown") STARTED, STOP_UNKNOWN },
                { ENDED("saved") STARTED ENDED("failed"), STOP_CRASHED },
                { ENDED("daemon"), STOP_UNKNOWN },
                { BEGUN "qemu: shutting down, reason=migrated\n", STOP_UNKNOWN },
                { "", STOP_UNKNOWN },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                LogHistory history = qemu_log_parse(cases[i].log, 0);

                assert_int_equal(history.stop, cases[i].stop);
                assert_int_equal(qemu_log_shows_migrated(history), cases[i].migrated);
        }
        assert_int_equal(qemu_log_parse(STARTED, AT_USEC).starts, 1);
        assert_int_equal(qemu_log_parse(STARTED, AT_USEC + USEC_PER_SEC).starts, 0);
}

TEST(a_disk_whose_device_has_no_permission_is_inactive) {
        assert_int_equal(
                block_graph_is_inactive("{\"return\": {\"edges\": [{\"name\": \"backing\", \"perm\": []}, "
                                        "{\"name\": \"root\", \"perm\": [\"consistent-read\"]}]}}"),
                0);
        assert_int_equal(
                block_graph_is_inactive("{\"return\": {\"edges\": [{\"name\": \"root\", \"perm\": []}]}}"),
                1);
        assert_true(block_graph_is_inactive("{\"error\": {\"class\": \"CommandNotFound\"}}") < 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_migration_whose_passes_shrink_goes_on_however_long_it_takes),
                cmocka_unit_test(the_rest_of_a_pass_is_no_yardstick_for_an_agent_that_was_restarted),
                cmocka_unit_test(hours_of_copying_disks_are_no_stall),
                cmocka_unit_test(a_migration_whose_passes_stay_as_large_is_given_up_after_five),
                cmocka_unit_test(a_disk_that_is_written_faster_than_it_is_copied_is_given_up),
                cmocka_unit_test(a_mirror_that_gains_on_a_busy_guest_goes_on),
                cmocka_unit_test(the_allowed_downtime_rises_in_steps_to_the_limit),
                cmocka_unit_test(twenty_seconds_without_a_byte_are_a_stall_in_memory_and_in_disks),
                cmocka_unit_test(a_target_may_take_minutes_to_allocate_the_memory),
                cmocka_unit_test(the_log_tells_how_the_last_process_ended),
                cmocka_unit_test(a_disk_whose_device_has_no_permission_is_inactive),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
