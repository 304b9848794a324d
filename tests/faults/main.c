/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Without arguments this is a test. With them it runs seeds by hand:
 *
 *   test-faults SEED          tells the story of one seed
 *   test-faults FIRST COUNT   runs many, and prints the tally */

#include <inttypes.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/faults/world.h"
#include "tests/unit/test.h"

#define TEST_SEEDS 1000
#define MEMORY_SEEDS 100
#define BROKEN_SEEDS_SHOWN 20

static bool run_seeds(uint64_t first, uint64_t count, Tally *tally) {
        unsigned broken = 0;
        Error violation;

        for (uint64_t seed = first; seed < first + count && broken < BROKEN_SEEDS_SHOWN; seed++)
                if (!world_run(seed, SABOTAGE_NONE, count == 1, tally, &violation)) {
                        printf("%s Replay it with: tests/faults/test-faults %" PRIu64 "\n",
                               violation.message,
                               seed);
                        broken++;
                }

        printf("%" PRIu64 " seeds, %" PRIu64 " faults, %" PRIu64 " restored databases, %" PRIu64
               " deeds of operators during moves\n",
               count,
               tally->faults,
               tally->restores,
               tally->deeds);
        printf("%" PRIu64 " handovers: %" PRIu64 " live, %" PRIu64 " suspend and %" PRIu64
               " restart moved; %" PRIu64 " failed, %" PRIu64 " stopped, %" PRIu64 " withdrawn, %" PRIu64
               " carried an edit, %" PRIu64 " were slow, %" PRIu64 " needed the operator\n",
               tally->handovers,
               tally->moved[MECHANISM_LIVE],
               tally->moved[MECHANISM_SUSPEND],
               tally->moved[MECHANISM_RESTART],
               tally->failed,
               tally->stopped,
               tally->withdrawn,
               tally->carried,
               tally->slow,
               tally->resolved);
        return broken == 0;
}

TEST(the_promises_hold_under_faults_and_all_settles) {
        Tally tally = { 0 };

        assert_true(run_seeds(1, TEST_SEEDS, &tally));

        /* An agent that never moved anything would keep every promise. */
        for (Mechanism mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++)
                assert_true(tally.moved[mechanism] > TEST_SEEDS);
        assert_true(tally.failed > TEST_SEEDS);
        assert_true(tally.withdrawn > TEST_SEEDS);
        assert_true(tally.restores > 0 && tally.carried > 0 && tally.slow > 0);
}

TEST(the_promises_hold_with_a_model_of_random_weights) {
        Tally tally = { 0 };
        Error violation;

        for (uint64_t seed = 1; seed <= TEST_SEEDS / 5; seed++)
                if (!world_run(seed, SABOTAGE_MODEL, false, &tally, &violation))
                        fail_msg("Seed %" PRIu64 ": %s", seed, violation.message);
        assert_true(tally.handovers > TEST_SEEDS);
}

static void assert_noticed(Sabotage sabotage, const char *words) {
        Tally tally = { 0 };
        Error violation;

        for (uint64_t seed = 1; seed <= 10 * TEST_SEEDS; seed++)
                if (!world_run(seed, sabotage, false, &tally, &violation) &&
                    strstr(violation.message, words)) {
                        print_message("Seed %" PRIu64 ": %s\n", seed, violation.message);
                        return;
                }
        fail_msg("No seed gave \"%s\".", words);
}

TEST(a_booking_that_is_not_written_is_noticed) {
        assert_noticed(SABOTAGE_BOOKING_WRITE, "Long after the last fault");
}

TEST(arriving_unpaused_is_noticed) {
        assert_noticed(SABOTAGE_UNPAUSED, "executes on both");
}

TEST(committing_a_copy_that_may_be_stale_is_noticed) {
        assert_noticed(SABOTAGE_FRESHNESS, "stale memory");
}

TEST(leaving_autostart_on_is_noticed) {
        assert_noticed(SABOTAGE_AUTOSTART, "executes on both");
}

TEST(taking_any_stop_for_the_moves_own_is_noticed) {
        assert_noticed(SABOTAGE_STOP_CAUSE, "which the operator had stopped");
}

TEST(overlooking_edits_is_noticed) {
        assert_noticed(SABOTAGE_EDITS, "lost an edit");
}

TEST(believing_a_restored_journal_is_noticed) {
        assert_noticed(SABOTAGE_MARKS, "executes on both");
}

static bool survives_failed_allocations(void) {
        Tally tally = { 0 };
        Error violation;

        for (uint64_t seed = 1; seed <= MEMORY_SEEDS; seed++)
                if (!world_run(seed, SABOTAGE_MEMORY, false, &tally, &violation)) {
                        dprintf(STDOUT_FILENO, "Seed %" PRIu64 ": %s\n", seed, violation.message);
                        return false;
                }

        dprintf(STDOUT_FILENO,
                "%" PRIu64 " allocations failed during %" PRIu64 " handovers\n",
                tally.failed_allocations,
                tally.handovers);
        return tally.failed_allocations > MEMORY_SEEDS && tally.moved[MECHANISM_LIVE] > MEMORY_SEEDS;
}

/* In a child, so that the other tests are still checked for leaks. */
TEST(a_failed_allocation_ends_the_agent_and_the_journal_keeps_the_promises) {
        int status;

        pid_t child = fork();
        if (child == 0) {
                stderr = fopen("/dev/null", "we"); /* for the last words of each agent */
                _exit(!survives_failed_allocations());
        }
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
}

TEST(a_seed_replays_exactly) {
        Tally first = { 0 }, second = { 0 };
        Error violation;

        assert_true(world_run(7, SABOTAGE_NONE, false, &first, &violation));
        assert_true(world_run(7, SABOTAGE_NONE, false, &second, &violation));
        assert_true(first.handovers > 0);
        assert_memory_equal(&first, &second, sizeof first);
}

int main(int argc, char **argv) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(the_promises_hold_under_faults_and_all_settles),
                cmocka_unit_test(the_promises_hold_with_a_model_of_random_weights),
                cmocka_unit_test(a_booking_that_is_not_written_is_noticed),
                cmocka_unit_test(arriving_unpaused_is_noticed),
                cmocka_unit_test(committing_a_copy_that_may_be_stale_is_noticed),
                cmocka_unit_test(leaving_autostart_on_is_noticed),
                cmocka_unit_test(taking_any_stop_for_the_moves_own_is_noticed),
                cmocka_unit_test(overlooking_edits_is_noticed),
                cmocka_unit_test(believing_a_restored_journal_is_noticed),
                cmocka_unit_test(a_failed_allocation_ends_the_agent_and_the_journal_keeps_the_promises),
                cmocka_unit_test(a_seed_replays_exactly),
        };
        uint64_t first, count = 1;
        Error error;

        if (argc == 1)
                return cmocka_run_group_tests(tests, NULL, NULL);

        if (parse_unsigned(argv[1], 0, INT64_MAX, &first, &error) < 0 ||
            (argc > 2 && parse_unsigned(argv[2], 1, INT64_MAX, &count, &error) < 0)) {
                (void) fprintf(stderr, "%s\n", error.message);
                return 2;
        }
        return run_seeds(first, count, &(Tally){ 0 }) ? 0 : 1;
}
