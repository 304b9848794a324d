/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Making room, relieving overload, and levelling load. */

#include "base/alloc.h"
#include "policy/agent.h"
#include "policy/host/annotations.h"
#include "policy/host/load.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/room-search.h"
#include "tests/unit/scenario.h"

/* With this goal no VM moves for consolidation or balance. */
#define STILL "Policy.Goal=maintenance"
#define OVERCOMMITTED STILL "; Host.VCPUs=64"

static const RoomSearch *find_room(TestFleet *fleet, uint64_t gib, RequestOptions options) {
        options.size = (Resources){ 1, gib * GIB };
        scenario_run(fleet, MINUTES(1));

        uint64_t id = scenario_ask(fleet, "a", REQUEST_ROOM, NULL, NULL, options);
        for (int i = 0; i < 300 && room_search(scenario_agent(fleet, "a"), id)->ended_usec == 0; i++)
                scenario_run(fleet, SECONDS(1));
        return room_search(scenario_agent(fleet, "a"), id);
}

TEST(free_room_is_held_until_a_vm_takes_it_or_the_time_is_up) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "full", 1, 40);
        const RoomSearch *search = find_room(fleet, 32, (RequestOptions){ MINUTES(5) });
        assert_int_equal(search->state, SEARCH_HELD);
        assert_string_equal(search->host, "b");
        scenario_refused(fleet, "full", "b", "32G");
        scenario_run(fleet, MINUTES(6));
        assert_int_equal(scenario_agent(fleet, "b")->booked.memory_bytes, 0);

        (void) find_room(fleet, 32, (RequestOptions){ 0 });
        scenario_start(fleet, "b", "new", 1, 32);
        assert_int_equal(scenario_agent(fleet, "b")->booked.memory_bytes, 0);
        assert_int_equal(fleet->moves, 0);
}

TEST(room_is_made_by_the_cheapest_set_of_moves_on_any_host) {
        SCENARIO(3, STILL "; VM dear*.Priority=10; VM pinned.Pin=yes");

        scenario_start(fleet, "a", "dear-a", 1, 24);
        scenario_start(fleet, "a", "dear-b", 1, 24);
        scenario_start(fleet, "c", "pinned", 1, 40);
        scenario_start(fleet, "b", "dear-c", 1, 22);
        scenario_start(fleet, "b", "enough", 1, 14);
        scenario_start(fleet, "b", "small-1", 1, 5);
        scenario_start(fleet, "b", "small-2", 1, 5);

        /* b has 18 free. Both small VMs would do too, but two moves cost more than one. */
        const RoomSearch *search = find_room(fleet, 28, (RequestOptions){ .dry_run = true });
        assert_int_equal(search->state, SEARCH_QUOTED);
        assert_contains(search->detail, "enough moves to");
        assert_int_equal(fleet->moves, 0);

        search = find_room(fleet, 28, (RequestOptions){ 0 });
        assert_int_equal(search->state, SEARCH_HELD);
        assert_string_equal(search->host, "b");
        assert_int_equal(scenario_vm(fleet, "enough")->moves, 1);
        assert_int_equal(fleet->moves, 1);
}

static void fill_two_hosts(TestFleet *fleet) {
        scenario_start(fleet, "a", "batch-1", 1, 32);
        scenario_start(fleet, "a", "db-1", 1, 32);
        scenario_start(fleet, "b", "batch-2", 1, 32);
        scenario_start(fleet, "b", "db-2", 1, 32);
}

TEST(a_preemptible_vm_is_suspended_only_for_a_higher_priority) {
        SCENARIO(2, STILL "; VM batch-*.Preemptible=yes; VM batch-*.Priority=1");

        fill_two_hosts(fleet);
        scenario_set_cost(fleet, "batch-1", "unsaved work", MINUTES(30), 0);
        const RoomSearch *search = find_room(fleet, 32, (RequestOptions){ .priority = 1 });
        assert_int_equal(search->state, SEARCH_FAILED);
        assert_contains(search->detail, "preemptible");

        assert_int_equal(find_room(fleet, 32, (RequestOptions){ .priority = 3 })->state, SEARCH_HELD);
        assert_true(test_vm_is_saved(scenario_vm(fleet, "batch-2")));
        /* batch-1 ranks 1 + 30min / 15min. */
        assert_int_equal(find_room(fleet, 32, (RequestOptions){ .priority = 3 })->state, SEARCH_FAILED);
        assert_int_equal(find_room(fleet, 32, (RequestOptions){ .priority = 4 })->state, SEARCH_HELD);
}

TEST(a_suspended_vm_resumes_when_room_returns_even_after_a_restart) {
        SCENARIO(2, STILL "; VM batch-2.Preemptible=yes");

        fill_two_hosts(fleet);
        (void) find_room(fleet, 32, (RequestOptions){ .priority = 1 });
        scenario_start(fleet, "b", "urgent", 1, 32);
        scenario_run(fleet, HOURS(2));
        scenario_restart_agent(fleet, "b");
        scenario_run(fleet, HOURS(2));
        assert_false(test_vm_is_active(scenario_vm(fleet, "batch-2")));
        scenario_end(fleet, "urgent");
        scenario_run(fleet, SECONDS(5));
        assert_true(test_vm_is_active(scenario_vm(fleet, "batch-2")));
}

TEST(moves_are_preferred_to_suspensions) {
        SCENARIO(2, STILL "; VM.Preemptible=yes");

        scenario_start(fleet, "a", "one", 1, 30);
        scenario_start(fleet, "b", "two", 1, 30);
        assert_int_equal(find_room(fleet, 60, (RequestOptions){ .priority = 9 })->suspensions, 0);
        assert_int_equal(fleet->moves, 1);
}

static void act_at_random(TestFleet *fleet, Random *random) {
        const TestVm *vm = fleet->vms->pdata[random_below(random, fleet->vms->len)];
        RequestOptions options = { MINUTES(1 + random_below(random, 10)),
                                   .size = { 1, (8 + random_below(random, 32)) * GIB },
                                   .priority = (uint32_t) random_below(random, 6) };

        if (test_vm_is_active(vm))
                scenario_set_cost(fleet,
                                  vm->name,
                                  "wild",
                                  random_chance(random, 0.5) ? 0 : random_below(random, HOURS(3)),
                                  0);
        if (random_chance(random, 0.1))
                scenario_ask(fleet, "a", REQUEST_ROOM, NULL, NULL, options);
}

TEST(wild_costs_and_requests_cause_no_flapping_and_no_cycle) {
        unsigned suspensions = 0;

        for (uint64_t seed = 1; seed <= 10; seed++) {
                SCENARIO(3, "VM.Preemptible=yes; VM *-[0-2].Priority=2; Rules.Rest=1h");
                Random random = { seed };

                for (char name[] = "vm-0", host[] = "a"; name[3] <= '8'; name[3]++) {
                        host[0] = (char) ('a' + name[3] % 3);
                        scenario_start(fleet, host, name, 1, 12 + random_below(&random, 9));
                }
                for (int minute = 0; minute < 6 * 60; minute++) {
                        act_at_random(fleet, &random);
                        scenario_run(fleet, MINUTES(1));
                }
                LIST_FOREACH(const TestVm, vm, fleet->vms) {
                        assert_in_range(vm->suspensions, 0, 6);
                        suspensions += vm->suspensions;
                }

                /* Once nobody asks, all are resumed, and nothing disturbs anything else. */
                scenario_run(fleet, HOURS(12));
                unsigned moves = fleet->moves;
                scenario_run(fleet, HOURS(12));
                assert_int_equal(fleet->moves, moves);
                LIST_FOREACH(const TestVm, vm, fleet->vms)
                        assert_true(test_vm_is_active(vm));
        }
        assert_true(suspensions > 10);
}

TEST(wild_costs_alone_make_no_vm_go_back_and_forth) {
        for (uint64_t seed = 1; seed <= 10; seed++) {
                SCENARIO(4, seed % 2 ? "Policy.Goal=consolidate" : "Policy.Goal=balance");
                Random random = { seed };

                for (char name[] = "vm-0", host[] = "a"; name[3] <= '7'; name[3]++) {
                        host[0] = (char) ('a' + random_below(&random, 4));
                        scenario_start(fleet, host, name, 1, 8);
                }
                for (int minute = 0; minute < 24 * 60; minute += 2) {
                        const TestVm *vm = fleet->vms->pdata[random_below(&random, fleet->vms->len)];

                        scenario_set_cost(fleet,
                                          vm->name,
                                          "wild",
                                          random_chance(&random, 0.7) ? 0 : 30 * USEC_PER_DAY,
                                          0);
                        scenario_run(fleet, MINUTES(2));
                }
                LIST_FOREACH(const TestVm, vm, fleet->vms)
                        assert_in_range(vm->moves, 0, 2);
        }
}

/* --- Overload --- */

static void load_host_a(TestFleet *fleet, usec_t hog_age_usec) {
        scenario_start(fleet, "a", "idle", 8, 4)->cpus = 0.1;
        scenario_start_aged(fleet, "a", "hog-1", 8, 4, hog_age_usec)->cpus = 8;
        scenario_start_aged(fleet, "a", "hog-2", 8, 4, hog_age_usec)->cpus = 7.5;
        scenario_start(fleet, "a", "light", 2, 4)->cpus = 0.4;
}

TEST(sustained_overload_moves_the_vm_that_relieves_most_to_an_empty_host) {
        SCENARIO(2, "Host.VCPUs=64; VM hog-1.Priority=1");

        load_host_a(fleet, USEC_PER_YEAR);
        scenario_run(fleet, MINUTES(5));
        assert_int_equal(fleet->moves, 0);
        scenario_run(fleet, MINUTES(2));
        assert_string_equal(scenario_where(fleet, "hog-2"), "b");

        /* Consolidation doesn't put it back. */
        scenario_configure(fleet, NULL, "Policy.MinBusyHosts=1");
        scenario_run(fleet, HOURS(24));
        assert_int_equal(fleet->moves, 1);
}

TEST(spikes_move_nothing) {
        SCENARIO(2, OVERCOMMITTED);

        load_host_a(fleet, USEC_PER_YEAR);
        for (int i = 0; i < 20; i++) {
                scenario_vm(fleet, "hog-1")->cpus = i % 2 == 0 ? 8 : 1;
                scenario_run(fleet, MINUTES(4));
        }
        assert_int_equal(fleet->moves, 0);
}

TEST(vms_that_are_about_to_end_move_nothing) {
        SCENARIO(2, OVERCOMMITTED);

        for (int i = 0; i < 100; i++) {
                _cleanup_free_ char *name = xasprintf("hog-%d", 10 + i);

                scenario_start_aged(fleet, "b", name, 8, 4, 0);
                scenario_run(fleet, MINUTES(8));
                scenario_end(fleet, name);
        }
        scenario_run(fleet, MINUTES(20));
        load_host_a(fleet, 0);
        scenario_run(fleet, MINUTES(7));
        assert_true(load_is_overloaded(scenario_agent(fleet, "a")));
        assert_contains(decision_in_force(scenario_agent(fleet, "a"), REASON_RELIEVE)->explanation,
                        "long enough to pay");
        assert_int_equal(fleet->moves, 0);
}

TEST(memory_pressure_is_overload_too) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "small", 1, 1);
        scenario_start(fleet, "a", "large", 1, 40);
        scenario_step(fleet, "a", &(Event){ EVENT_MEMORY_PRESSURE, .share = 0.3 }, NULL);
        scenario_run(fleet, MINUTES(7));
        assert_string_equal(scenario_where(fleet, "large"), "b");
}

/* --- Goals --- */

TEST(balance_levels_the_load_and_comes_to_rest) {
        SCENARIO(3, "Policy.Goal=balance");

        for (char name[] = "vm-0"; name[3] <= '5'; name[3]++)
                scenario_start(fleet, "a", name, 1, 8);
        scenario_run(fleet, HOURS(24));
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                assert_int_equal(scenario_count(fleet, host->name), 2);
        assert_int_equal(fleet->moves, 4);
}

TEST(a_move_that_would_only_swap_the_loads_is_never_made) {
        for (int balance = 0; balance <= 1; balance++) {
                SCENARIO(2, balance ? "Host.Memory=100G; Policy.Goal=balance" : "Host.Memory=100G");

                scenario_start(fleet, "a", "small", 1, 12);
                scenario_start(fleet, "a", "large", 1, 62);
                scenario_start(fleet, "b", "other", 1, 70);
                scenario_run(fleet, HOURS(48));
                assert_int_equal(fleet->moves, 0);
        }
}

TEST(the_maintenance_goal_empties_no_host) {
        SCENARIO(3, STILL);

        scenario_start(fleet, "a", "one", 1, 1);
        scenario_start(fleet, "b", "two", 1, 1);
        scenario_start(fleet, "c", "three", 1, 1);
        scenario_run(fleet, HOURS(24));
        assert_int_equal(fleet->moves, 0);
        scenario_configure(fleet, NULL, "Policy.Goal=consolidate");
        scenario_run(fleet, HOURS(12));
        assert_int_equal(fleet->moves, 1);
}

TEST(an_old_error_gets_no_second_vm_suspended) {
        SCENARIO(2, STILL "; VM *-1.Preemptible=yes");

        fill_two_hosts(fleet);
        scenario_set_cost(fleet, "batch-1", "work", SECONDS(1), 0);
        scenario_set_cost(fleet, "db-1", "work", SECONDS(2), 0);
        set_string(&annotations_entry(scenario_agent(fleet, "a"), "batch-1")->error, "The disk was full.");

        assert_int_equal(find_room(fleet, 32, (RequestOptions){ .priority = 1 })->state, SEARCH_HELD);
        assert_int_equal(scenario_vm(fleet, "batch-1")->suspensions, 1);
        assert_int_equal(scenario_vm(fleet, "db-1")->suspensions, 0);
}

TEST(a_claim_that_comes_after_its_release_holds_no_room) {
        SCENARIO(2, STILL);
        _cleanup_record_ RoomRequest *late = record_new(&room_request_schema);

        scenario_start(fleet, "a", "full", 1, 40);
        const RoomSearch *search = find_room(fleet, 32, (RequestOptions){ HOURS(1) });
        *late = (RoomRequest){ search->id, ROOM_STEP_CLAIM, search->size, .hold_usec = HOURS(1) };
        assert_int_equal(scenario_step(fleet,
                                       "a",
                                       &(Event){ EVENT_REQUEST, .request = REQUEST_RELEASE, .id = late->id },
                                       NULL),
                         0);
        scenario_run(fleet, SECONDS(1));

        (void) scenario_step(fleet, "b", &(Event){ EVENT_MESSAGE, .peer = "a", .record = late }, NULL);
        assert_int_equal(scenario_agent(fleet, "b")->booked.memory_bytes, 32 * GIB);
        scenario_run(fleet, SECONDS(1));
        assert_int_equal(scenario_agent(fleet, "b")->booked.memory_bytes, 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(free_room_is_held_until_a_vm_takes_it_or_the_time_is_up),
                cmocka_unit_test(room_is_made_by_the_cheapest_set_of_moves_on_any_host),
                cmocka_unit_test(a_preemptible_vm_is_suspended_only_for_a_higher_priority),
                cmocka_unit_test(a_suspended_vm_resumes_when_room_returns_even_after_a_restart),
                cmocka_unit_test(moves_are_preferred_to_suspensions),
                cmocka_unit_test(wild_costs_and_requests_cause_no_flapping_and_no_cycle),
                cmocka_unit_test(wild_costs_alone_make_no_vm_go_back_and_forth),
                cmocka_unit_test(sustained_overload_moves_the_vm_that_relieves_most_to_an_empty_host),
                cmocka_unit_test(spikes_move_nothing),
                cmocka_unit_test(vms_that_are_about_to_end_move_nothing),
                cmocka_unit_test(memory_pressure_is_overload_too),
                cmocka_unit_test(balance_levels_the_load_and_comes_to_rest),
                cmocka_unit_test(a_move_that_would_only_swap_the_loads_is_never_made),
                cmocka_unit_test(the_maintenance_goal_empties_no_host),
                cmocka_unit_test(an_old_error_gets_no_second_vm_suspended),
                cmocka_unit_test(a_claim_that_comes_after_its_release_holds_no_room),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
