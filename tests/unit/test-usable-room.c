/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Usable room, and the targets and placements that keep it. Hosts have 16 vCPUs and 64 GiB. */

#include "policy/fleet/usable-room.h"
#include "policy/reasons/placement.h"
#include "tests/unit/scenario.h"

#define STILL "Policy.Goal=maintenance"

static Resources size_of(uint64_t vcpus, uint64_t gib) {
        return (Resources){ vcpus, gib * GIB };
}

static double misfit(const SizeMix *mix, Resources free, Resources size) {
        return misfit_of(
                mix, &(Target){ .summary = &(Summary){ .room = size_of(16, 64) }, .free = free }, size);
}

/* Half of the demand is one VM of half a host, and the rest is four of an eighth. */
static SizeMix halves_and_eighths(void) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "db", 8, 32);
        for (char name[] = "web-0"; name[4] < '4'; name[4]++)
                scenario_start(fleet, "b", name, 2, 8);
        scenario_run(fleet, MINUTES(1));
        return size_mix_of_fleet(scenario_agent(fleet, "a"));
}

TEST(room_counts_as_far_as_the_fleets_sizes_would_fill_it) {
        SizeMix mix = halves_and_eighths();

        assert_near(usable_room(&mix, size_of(16, 64)), 1, 1e-9);
        assert_near(usable_room(&mix, size_of(8, 32)), 0.5, 1e-9);
        /* Three small VMs fit, and no large one. */
        assert_near(usable_room(&mix, size_of(7, 28)), (3.0 / 8 + 0) / 2, 1e-9);
        assert_near(usable_room(&mix, size_of(16, 7)), 0, 0);
        assert_near(usable_room(&mix, size_of(1, 64)), 0, 0);
}

TEST(a_fleet_without_vms_has_no_sizes_to_keep_room_for) {
        SCENARIO(2, STILL);
        SizeMix mix = size_mix_of_fleet(scenario_agent(fleet, "a"));

        assert_near(usable_room(&mix, size_of(16, 64)), 0, 0);
        assert_near(misfit(&mix, size_of(8, 32), size_of(4, 16)), 0.25, 1e-9);
}

TEST(a_vm_suits_a_gap_that_it_fills_and_not_one_that_it_spoils) {
        SizeMix mix = halves_and_eighths();
        Resources small = size_of(2, 8);
        double exact = misfit(&mix, small, small);

        assert_true(exact < misfit(&mix, size_of(2, 24), small));
        assert_true(exact < misfit(&mix, size_of(6, 8), small));
        /* The tighter of these is the last that takes a large VM. */
        assert_true(misfit(&mix, size_of(10, 40), small) < misfit(&mix, size_of(8, 32), small));
}

/* --- Placement=lars --- */

static const char *place(TestFleet *fleet, uint64_t vcpus, uint64_t gib, Declaration declared) {
        const char *host = NULL;

        scenario_run(fleet, MINUTES(5));
        assert_int_equal(placement_rank_hosts(scenario_agent(fleet, "a"),
                                              fleet->now_usec,
                                              size_of(vcpus, gib),
                                              "new",
                                              declared,
                                              &host,
                                              1),
                         1);
        return host;
}

TEST(a_new_vm_strands_neither_memory_nor_vcpus) {
        SCENARIO(2, STILL);

        /* Free are 4 vCPUs and 48 GiB on a, and 12 vCPUs and 16 GiB on b. */
        scenario_start(fleet, "a", "compute", 12, 16);
        scenario_start(fleet, "b", "cache", 4, 48);
        assert_string_equal(place(fleet, 4, 4, (Declaration){ 0 }), "b");
        assert_string_equal(place(fleet, 1, 16, (Declaration){ 0 }), "a");
}

TEST(a_new_vm_goes_to_the_host_that_is_dearer_to_empty) {
        for (const char *const *dear = (const char *const[]){ "a", "b", NULL }; *dear; dear++) {
                SCENARIO(2, STILL);

                scenario_start(fleet, "a", "a", 8, 32);
                scenario_start(fleet, "b", "b", 8, 32);
                scenario_set_cost(fleet, *dear, "dear", HOURS(1), 0);
                assert_string_equal(place(fleet, 2, 8, (Declaration){ 0 }), *dear);
        }
}

TEST(a_new_vm_avoids_a_host_that_it_would_outlive) {
        for (unsigned i = 0; i < 2; i++) {
                SCENARIO(2, STILL "; VM job.Lifetime=12h");
                const char *ending = i == 0 ? "a" : "b", *lasting = i == 0 ? "b" : "a";

                /* Each is emptied by one move. The job's host is the slightly better fit. */
                scenario_start_aged(fleet, ending, "job", 8, 33, 0);
                scenario_start(fleet, lasting, "db", 8, 32);
                assert_string_equal(
                        place(fleet,
                              2,
                              8,
                              (Declaration){ fleet->now_usec, fleet->now_usec + HOURS(24 * 30) }),
                        lasting);
        }
}

/* --- The targets of consolidation --- */

static char target_for(uint64_t vcpus, uint64_t gib) {
        SCENARIO(3, STILL);

        scenario_start(fleet, "a", "web", vcpus, gib);
        scenario_start(fleet, "b", "compute", 10, 16);
        scenario_start(fleet, "c", "cache", 4, 40);
        scenario_set_cost(fleet, "compute", "dear", HOURS(1), 0);
        scenario_set_cost(fleet, "cache", "dear", HOURS(1), 0);
        scenario_run(fleet, HOURS(1));
        scenario_configure(fleet, NULL, "Policy.Goal=consolidate");
        scenario_run(fleet, HOURS(1));
        return scenario_where(fleet, "web")[0];
}

TEST(a_moved_vm_strands_neither_memory_nor_vcpus) {
        assert_int_equal(target_for(6, 4), 'c');
        assert_int_equal(target_for(1, 24), 'b');
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(room_counts_as_far_as_the_fleets_sizes_would_fill_it),
                cmocka_unit_test(a_fleet_without_vms_has_no_sizes_to_keep_room_for),
                cmocka_unit_test(a_vm_suits_a_gap_that_it_fills_and_not_one_that_it_spoils),
                cmocka_unit_test(a_new_vm_strands_neither_memory_nor_vcpus),
                cmocka_unit_test(a_new_vm_goes_to_the_host_that_is_dearer_to_empty),
                cmocka_unit_test(a_new_vm_avoids_a_host_that_it_would_outlive),
                cmocka_unit_test(a_moved_vm_strands_neither_memory_nor_vcpus),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
