/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The fault simulator's program. Without arguments it is a test. With them it runs seeds by hand:
 *
 *   test-faults SEED          prints all that happens in one seed
 *   test-faults FIRST COUNT   runs many, and prints their counts
 *
 * With "recovery" as the first argument, the seeds are those in which hosts die and are recovered. */

#include <inttypes.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/faults/simulation.h"
#include "tests/unit/test.h"

#define TEST_SEEDS 1000
#define RECOVERY_SEEDS 300
#define MEMORY_SEEDS 100
#define BROKEN_SEEDS_SHOWN 20

static void print_recoveries(const OutageCounts *counts) {
        printf("%" PRIu64 " outages, %" PRIu64 " runs of recover (%" PRIu64 " beside another), %" PRIu64
               " VMs recovered\n",
               counts->outages,
               counts->jobs,
               counts->overlaps,
               counts->recovered);
        printf("%" PRIu64 " living hosts were fenced and %" PRIu64 " could not be; %" PRIu64
               " times --powered-off was false, and %" PRIu64 " alarms followed\n",
               counts->fenced,
               counts->unfenced,
               counts->lies,
               counts->alarms);
}

static bool run_seeds(SimulationVariant variant, uint64_t first, uint64_t count, SimulationCounts *counts) {
        unsigned broken = 0;
        Error violation;

        for (uint64_t seed = first; seed < first + count && broken < BROKEN_SEEDS_SHOWN; seed++)
                if (!simulation_run(seed,
                                    (SimulationOptions){ variant, .verbose = count == 1 },
                                    counts,
                                    &violation)) {
                        printf("%s Replay it with: tests/faults/test-faults %s%" PRIu64 "\n",
                               violation.message,
                               variant == SIMULATION_RECOVERY ? "recovery " : "",
                               seed);
                        broken++;
                }

        printf("%" PRIu64 " seeds, %" PRIu64 " faults, %" PRIu64 " restored databases, %" PRIu64
               " actions of operators during moves\n",
               count,
               counts->faults,
               counts->restores,
               counts->commands);
        printf("%" PRIu64 " handovers: %" PRIu64 " live, %" PRIu64 " suspend and %" PRIu64
               " restart moved; %" PRIu64 " failed, %" PRIu64 " stopped, %" PRIu64 " withdrawn, %" PRIu64
               " carried an edit, %" PRIu64 " were slow, %" PRIu64 " needed the operator\n",
               counts->handovers,
               counts->moved[MECHANISM_LIVE],
               counts->moved[MECHANISM_SUSPEND],
               counts->moved[MECHANISM_RESTART],
               counts->failed,
               counts->stopped,
               counts->withdrawn,
               counts->carried,
               counts->slow,
               counts->resolved);
        printf("%" PRIu64 " copies of local disks were replaced or removed\n", counts->disks_removed);
        if (variant == SIMULATION_RECOVERY)
                print_recoveries(&counts->recovery);
        return broken == 0;
}

TEST(the_invariants_hold_under_faults_and_all_settles) {
        SimulationCounts counts = { 0 };

        assert_true(run_seeds(SIMULATION_PLAIN, 1, TEST_SEEDS, &counts));

        /* An agent that never moved anything would break no invariant. */
        for (Mechanism mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++)
                assert_true(counts.moved[mechanism] > TEST_SEEDS);
        assert_true(counts.failed > TEST_SEEDS);
        assert_true(counts.disks_removed > TEST_SEEDS);
        assert_true(counts.withdrawn > TEST_SEEDS);
        assert_true(counts.restores > 0 && counts.carried > 0 && counts.slow > 0);
}

TEST(the_invariants_hold_with_a_model_of_random_weights) {
        SimulationCounts counts = { 0 };
        Error violation;

        for (uint64_t seed = 1; seed <= TEST_SEEDS / 5; seed++)
                if (!simulation_run(
                            seed, (SimulationOptions){ SIMULATION_RANDOM_MODEL }, &counts, &violation))
                        fail_msg("Seed %" PRIu64 ": %s", seed, violation.message);
        assert_true(counts.handovers > TEST_SEEDS);
        assert_true(counts.made_gaps > 0);
}

TEST(a_recovered_vm_runs_once_or_sounds_the_alarm) {
        SimulationCounts counts = { 0 };

        assert_true(run_seeds(SIMULATION_RECOVERY, 1, RECOVERY_SEEDS, &counts));
        assert_true(counts.recovery.recovered > RECOVERY_SEEDS / 2);
        assert_true(counts.recovery.overlaps > RECOVERY_SEEDS);
        assert_true(counts.recovery.fenced > 0 && counts.recovery.unfenced > 0 &&
                    counts.recovery.alarms > 0);
}

static void assert_noticed_from(uint64_t first_seed, InjectedBug bug, const char *words) {
        SimulationVariant variant = bug >= BUG_FENCE_BELIEVED ? SIMULATION_RECOVERY : SIMULATION_PLAIN;
        SimulationCounts counts = { 0 };
        Error violation;

        for (uint64_t seed = first_seed; seed < first_seed + 10 * TEST_SEEDS; seed++)
                if (!simulation_run(seed, (SimulationOptions){ variant, bug }, &counts, &violation) &&
                    strstr(violation.message, words)) {
                        print_message("Seed %" PRIu64 ": %s\n", seed, violation.message);
                        return;
                }
        fail_msg("No seed gave \"%s\".", words);
}

static void assert_noticed(InjectedBug bug, const char *words) {
        assert_noticed_from(1, bug, words);
}

TEST(a_booking_that_is_not_written_is_noticed) {
        assert_noticed(BUG_BOOKING_NOT_WRITTEN, "Long after the last fault");
}

TEST(arriving_unpaused_is_noticed) {
        assert_noticed(BUG_ARRIVES_UNPAUSED, "executes on both");
}

TEST(committing_a_copy_that_may_be_stale_is_noticed) {
        /* Few seeds show it, so the search starts at one that has. */
        assert_noticed_from(1398, BUG_ALWAYS_FRESH, "stale memory");
}

TEST(leaving_autostart_on_is_noticed) {
        assert_noticed(BUG_AUTOSTART_ALLOWED, "executes on both");
}

TEST(taking_any_stop_for_the_moves_own_is_noticed) {
        assert_noticed(BUG_ANY_STOP_IS_OURS, "which the operator had stopped");
}

TEST(overlooking_edits_is_noticed) {
        assert_noticed(BUG_EDITS_OVERLOOKED, "lost an edit");
}

TEST(believing_a_restored_journal_is_noticed) {
        assert_noticed(BUG_JOURNAL_BELIEVED, "executes on both");
}

TEST(believing_a_record_of_a_leftover_is_noticed) {
        assert_noticed(BUG_LEFTOVER_BELIEVED, "which the operator had changed");
}

TEST(overlooking_an_overlay_is_noticed) {
        assert_noticed(BUG_OVERLAYS_OVERLOOKED, "which was in use");
}

TEST(removing_disks_that_the_guest_may_have_run_on_is_noticed) {
        assert_noticed(BUG_DISKS_NEVER_KEPT, "the only good copy");
}

TEST(believing_a_failed_fence_is_noticed) {
        assert_noticed(BUG_FENCE_BELIEVED, "executes on both");
}

TEST(ignoring_votes_is_noticed) {
        assert_noticed(BUG_VOTES_IGNORED, "executes on both");
}

TEST(a_guard_that_is_not_strict_is_noticed) {
        assert_noticed(BUG_GUARD_NOT_STRICT, "would start at boot on two hosts");
}

TEST(a_missing_alarm_is_noticed) {
        assert_noticed(BUG_ROSTERS_IGNORED, "there is no alarm");
}

static bool survives_failed_allocations(void) {
        SimulationCounts counts = { 0 };
        Error violation;

        for (uint64_t seed = 1; seed <= MEMORY_SEEDS; seed++)
                if (!simulation_run(
                            seed, (SimulationOptions){ SIMULATION_OUT_OF_MEMORY }, &counts, &violation)) {
                        dprintf(STDOUT_FILENO, "Seed %" PRIu64 ": %s\n", seed, violation.message);
                        return false;
                }

        dprintf(STDOUT_FILENO,
                "%" PRIu64 " allocations failed during %" PRIu64 " handovers\n",
                counts.failed_allocations,
                counts.handovers);
        return counts.failed_allocations > MEMORY_SEEDS && counts.moved[MECHANISM_LIVE] > MEMORY_SEEDS;
}

/* In a child, so that the other tests are still checked for leaks. */
TEST(a_failed_allocation_ends_the_agent_and_the_journal_keeps_the_invariants) {
        int status;

        pid_t child = fork();
        if (child == 0) {
                stderr = fopen("/dev/null", "we"); /* each agent that aborts says so there */
                _exit(!survives_failed_allocations());
        }
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
}

TEST(a_seed_replays_exactly) {
        SimulationCounts first = { 0 }, second = { 0 };
        Error violation;

        assert_true(simulation_run(7, (SimulationOptions){ 0 }, &first, &violation));
        assert_true(simulation_run(7, (SimulationOptions){ 0 }, &second, &violation));
        assert_true(first.handovers > 0);
        assert_memory_equal(&first, &second, sizeof first);
}

int main(int argc, char **argv) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(the_invariants_hold_under_faults_and_all_settles),
                cmocka_unit_test(the_invariants_hold_with_a_model_of_random_weights),
                cmocka_unit_test(a_recovered_vm_runs_once_or_sounds_the_alarm),
                cmocka_unit_test(a_booking_that_is_not_written_is_noticed),
                cmocka_unit_test(arriving_unpaused_is_noticed),
                cmocka_unit_test(committing_a_copy_that_may_be_stale_is_noticed),
                cmocka_unit_test(leaving_autostart_on_is_noticed),
                cmocka_unit_test(taking_any_stop_for_the_moves_own_is_noticed),
                cmocka_unit_test(overlooking_edits_is_noticed),
                cmocka_unit_test(believing_a_restored_journal_is_noticed),
                cmocka_unit_test(believing_a_record_of_a_leftover_is_noticed),
                cmocka_unit_test(overlooking_an_overlay_is_noticed),
                cmocka_unit_test(removing_disks_that_the_guest_may_have_run_on_is_noticed),
                cmocka_unit_test(believing_a_failed_fence_is_noticed),
                cmocka_unit_test(ignoring_votes_is_noticed),
                cmocka_unit_test(a_guard_that_is_not_strict_is_noticed),
                cmocka_unit_test(a_missing_alarm_is_noticed),
                cmocka_unit_test(a_failed_allocation_ends_the_agent_and_the_journal_keeps_the_invariants),
                cmocka_unit_test(a_seed_replays_exactly),
        };
        uint64_t first, count = 1;
        Error error;

        if (argc == 1)
                return cmocka_run_group_tests(tests, NULL, NULL);

        SimulationVariant variant = SIMULATION_PLAIN;
        if (argc > 2 && streq(argv[1], "recovery")) {
                variant = SIMULATION_RECOVERY;
                argc--;
                argv++;
        }
        if (parse_unsigned(argv[1], 0, INT64_MAX, &first, &error) < 0 ||
            (argc > 2 && parse_unsigned(argv[2], 1, INT64_MAX, &count, &error) < 0)) {
                (void) fprintf(stderr, "%s\n", error.message);
                return 2;
        }
        return run_seeds(variant, first, count, &(SimulationCounts){ 0 }) ? 0 : 1;
}
