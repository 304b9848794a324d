/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Making room, relieving overload, and levelling load. */

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/reasons/state.h"
#include "tests/unit/stage.h"

#define STILL "Policy.Goal=maintenance"
#define OVERCOMMITTED STILL "; Host.VCPUs=64"

static const RoomSearch *find_room(Stage *stage, uint64_t gib, RequestOptions terms) {
        terms.size = (Resources){ 1, gib * GIB };
        stage_run(stage, MINUTES(1));

        uint64_t id = stage_ask(stage, "a", REQUEST_ROOM, NULL, NULL, terms);
        for (int i = 0; i < 300 && room_search(stage_agent(stage, "a"), id)->ended_usec == 0; i++)
                stage_run(stage, SECONDS(1));
        return room_search(stage_agent(stage, "a"), id);
}

TEST(free_room_is_held_until_a_vm_takes_it_or_the_time_is_up) {
        STAGE(2, STILL);

        stage_start(stage, "a", "full", 1, 40);
        const RoomSearch *search = find_room(stage, 32, (RequestOptions){ MINUTES(5) });
        assert_int_equal(search->state, SEARCH_HELD);
        assert_string_equal(search->host, "b");
        stage_refused(stage, "full", "b", "32G");
        stage_run(stage, MINUTES(6));
        assert_int_equal(stage_agent(stage, "b")->booked.memory_bytes, 0);

        (void) find_room(stage, 32, (RequestOptions){ 0 });
        stage_start(stage, "b", "new", 1, 32);
        assert_int_equal(stage_agent(stage, "b")->booked.memory_bytes, 0);
        assert_int_equal(stage->moves, 0);
}

TEST(room_is_made_by_the_cheapest_set_of_moves_on_any_host) {
        STAGE(3, STILL "; VM dear*.Priority=10; VM pinned.Pin=yes");

        stage_start(stage, "a", "dear-a", 1, 24);
        stage_start(stage, "a", "dear-b", 1, 24);
        stage_start(stage, "c", "pinned", 1, 40);
        stage_start(stage, "b", "dear-c", 1, 22);
        stage_start(stage, "b", "enough", 1, 14);
        stage_start(stage, "b", "small-1", 1, 5);
        stage_start(stage, "b", "small-2", 1, 5);

        /* b has 18 free. Both small VMs would do too, but two moves cost more than one. */
        const RoomSearch *search = find_room(stage, 28, (RequestOptions){ .dry_run = true });
        assert_int_equal(search->state, SEARCH_QUOTED);
        assert_contains(search->detail, "enough moves to");
        assert_int_equal(stage->moves, 0);

        search = find_room(stage, 28, (RequestOptions){ 0 });
        assert_int_equal(search->state, SEARCH_HELD);
        assert_string_equal(search->host, "b");
        assert_int_equal(stage_actor(stage, "enough")->moves, 1);
        assert_int_equal(stage->moves, 1);
}

static void fill_two_hosts(Stage *stage) {
        stage_start(stage, "a", "batch-1", 1, 32);
        stage_start(stage, "a", "db-1", 1, 32);
        stage_start(stage, "b", "batch-2", 1, 32);
        stage_start(stage, "b", "db-2", 1, 32);
}

TEST(a_preemptible_vm_is_suspended_only_for_a_higher_priority) {
        STAGE(2, STILL "; VM batch-*.Preemptible=yes; VM batch-*.Priority=1");

        fill_two_hosts(stage);
        stage_set_cost(stage, "batch-1", "unsaved work", MINUTES(30), 0);
        const RoomSearch *search = find_room(stage, 32, (RequestOptions){ .priority = 1 });
        assert_int_equal(search->state, SEARCH_FAILED);
        assert_contains(search->detail, "preemptible");

        assert_int_equal(find_room(stage, 32, (RequestOptions){ .priority = 3 })->state, SEARCH_HELD);
        assert_true(stage_actor(stage, "batch-2")->saved);
        /* batch-1 ranks 1 + 30min / 15min. */
        assert_int_equal(find_room(stage, 32, (RequestOptions){ .priority = 3 })->state, SEARCH_FAILED);
        assert_int_equal(find_room(stage, 32, (RequestOptions){ .priority = 4 })->state, SEARCH_HELD);
}

TEST(a_suspended_vm_resumes_when_room_returns_even_after_a_restart) {
        STAGE(2, STILL "; VM batch-2.Preemptible=yes");

        fill_two_hosts(stage);
        (void) find_room(stage, 32, (RequestOptions){ .priority = 1 });
        stage_start(stage, "b", "urgent", 1, 32);
        stage_run(stage, HOURS(2));
        stage_restart_agent(stage, "b");
        stage_run(stage, HOURS(2));
        assert_false(stage_actor(stage, "batch-2")->active);
        stage_end(stage, "urgent");
        stage_run(stage, SECONDS(5));
        assert_true(stage_actor(stage, "batch-2")->active);
}

TEST(moves_are_preferred_to_suspensions) {
        STAGE(2, STILL "; VM.Preemptible=yes");

        stage_start(stage, "a", "one", 1, 30);
        stage_start(stage, "b", "two", 1, 30);
        assert_int_equal(find_room(stage, 60, (RequestOptions){ .priority = 9 })->suspensions, 0);
        assert_int_equal(stage->moves, 1);
}

static void act_at_random(Stage *stage, Random *random) {
        const Actor *actor = stage->actors->pdata[random_below(random, stage->actors->len)];
        RequestOptions terms = { MINUTES(1 + random_below(random, 10)),
                                 .size = { 1, (8 + random_below(random, 32)) * GIB },
                                 .priority = (uint32_t) random_below(random, 6) };

        if (actor->active)
                stage_set_cost(stage,
                               actor->name,
                               "wild",
                               random_chance(random, 0.5) ? 0 : random_below(random, HOURS(3)),
                               0);
        if (random_chance(random, 0.1))
                stage_ask(stage, "a", REQUEST_ROOM, NULL, NULL, terms);
}

TEST(wild_costs_and_requests_cause_no_flapping_and_no_cycle) {
        unsigned suspensions = 0;

        for (uint64_t seed = 1; seed <= 10; seed++) {
                STAGE(3, "VM.Preemptible=yes; VM *-[0-2].Priority=2; Rules.Rest=1h");
                Random random = { seed };

                for (char name[] = "vm-0", host[] = "a"; name[3] <= '8'; name[3]++) {
                        host[0] = (char) ('a' + name[3] % 3);
                        stage_start(stage, host, name, 1, 12 + random_below(&random, 9));
                }
                for (int minute = 0; minute < 6 * 60; minute++) {
                        act_at_random(stage, &random);
                        stage_run(stage, MINUTES(1));
                }
                LIST_FOREACH(const Actor, actor, stage->actors) {
                        assert_in_range(actor->suspensions, 0, 6);
                        suspensions += actor->suspensions;
                }

                /* Once nobody asks, all are resumed, and nothing disturbs anything else. */
                stage_run(stage, HOURS(12));
                unsigned moves = stage->moves;
                stage_run(stage, HOURS(12));
                assert_int_equal(stage->moves, moves);
                LIST_FOREACH(const Actor, actor, stage->actors)
                        assert_true(actor->active);
        }
        assert_true(suspensions > 10);
}

TEST(wild_costs_alone_make_no_vm_go_back_and_forth) {
        for (uint64_t seed = 1; seed <= 10; seed++) {
                STAGE(4, seed % 2 ? "Policy.Goal=consolidate" : "Policy.Goal=balance");
                Random random = { seed };

                for (char name[] = "vm-0", host[] = "a"; name[3] <= '7'; name[3]++) {
                        host[0] = (char) ('a' + random_below(&random, 4));
                        stage_start(stage, host, name, 1, 8);
                }
                for (int minute = 0; minute < 24 * 60; minute += 2) {
                        const Actor *actor = stage->actors->pdata[random_below(&random, stage->actors->len)];

                        stage_set_cost(stage,
                                       actor->name,
                                       "wild",
                                       random_chance(&random, 0.7) ? 0 : 30 * USEC_PER_DAY,
                                       0);
                        stage_run(stage, MINUTES(2));
                }
                LIST_FOREACH(const Actor, actor, stage->actors)
                        assert_in_range(actor->moves, 0, 2);
        }
}

/* --- Overload --- */

static void load_host_a(Stage *stage, usec_t hog_age_usec) {
        stage_start(stage, "a", "idle", 8, 4)->cpus = 0.1;
        stage_start_aged(stage, "a", "hog-1", 8, 4, hog_age_usec)->cpus = 8;
        stage_start_aged(stage, "a", "hog-2", 8, 4, hog_age_usec)->cpus = 7.5;
        stage_start(stage, "a", "light", 2, 4)->cpus = 0.4;
}

TEST(sustained_overload_moves_the_vm_that_relieves_most_to_an_empty_host) {
        STAGE(2, "Host.VCPUs=64; VM hog-1.Priority=1");

        load_host_a(stage, USEC_PER_YEAR);
        stage_run(stage, MINUTES(5));
        assert_int_equal(stage->moves, 0);
        stage_run(stage, MINUTES(2));
        assert_string_equal(stage_where(stage, "hog-2"), "b");

        /* Consolidation doesn't put it back. */
        stage_configure(stage, NULL, "Policy.MinBusyHosts=1");
        stage_run(stage, HOURS(24));
        assert_int_equal(stage->moves, 1);
}

TEST(spikes_move_nothing) {
        STAGE(2, OVERCOMMITTED);

        load_host_a(stage, USEC_PER_YEAR);
        for (int i = 0; i < 20; i++) {
                stage_actor(stage, "hog-1")->cpus = i % 2 == 0 ? 8 : 1;
                stage_run(stage, MINUTES(4));
        }
        assert_int_equal(stage->moves, 0);
}

TEST(vms_that_are_about_to_end_move_nothing) {
        STAGE(2, OVERCOMMITTED);

        for (int i = 0; i < 100; i++) {
                _cleanup_free_ char *name = xasprintf("hog-%d", 10 + i);

                stage_start_aged(stage, "b", name, 8, 4, 0);
                stage_run(stage, MINUTES(8));
                stage_end(stage, name);
        }
        stage_run(stage, MINUTES(20));
        load_host_a(stage, 0);
        stage_run(stage, MINUTES(7));
        assert_true(overload_is_sustained(stage_agent(stage, "a")));
        assert_contains(reasons_decision(stage_agent(stage, "a"), REASON_RELIEVE)->explanation,
                        "long enough to pay");
        assert_int_equal(stage->moves, 0);
}

TEST(memory_pressure_is_overload_too) {
        STAGE(2, STILL);

        stage_start(stage, "a", "small", 1, 1);
        stage_start(stage, "a", "large", 1, 40);
        stage_step(stage, "a", &(Event){ EVENT_MEMORY_PRESSURE, .share = 0.3 }, NULL);
        stage_run(stage, MINUTES(7));
        assert_string_equal(stage_where(stage, "large"), "b");
}

/* --- Goals --- */

TEST(balance_levels_the_load_and_comes_to_rest) {
        STAGE(3, "Policy.Goal=balance");

        for (char name[] = "vm-0"; name[3] <= '5'; name[3]++)
                stage_start(stage, "a", name, 1, 8);
        stage_run(stage, HOURS(24));
        LIST_FOREACH(const StageHost, host, stage->hosts)
                assert_int_equal(stage_count(stage, host->name), 2);
        assert_int_equal(stage->moves, 4);
}

TEST(a_move_that_would_only_swap_the_loads_is_never_made) {
        for (int balance = 0; balance <= 1; balance++) {
                STAGE(2, balance ? "Host.Memory=100G; Policy.Goal=balance" : "Host.Memory=100G");

                stage_start(stage, "a", "small", 1, 12);
                stage_start(stage, "a", "large", 1, 62);
                stage_start(stage, "b", "other", 1, 70);
                stage_run(stage, HOURS(48));
                assert_int_equal(stage->moves, 0);
        }
}

TEST(the_maintenance_goal_empties_no_host) {
        STAGE(3, STILL);

        stage_start(stage, "a", "one", 1, 1);
        stage_start(stage, "b", "two", 1, 1);
        stage_start(stage, "c", "three", 1, 1);
        stage_run(stage, HOURS(24));
        assert_int_equal(stage->moves, 0);
        stage_configure(stage, NULL, "Policy.Goal=consolidate");
        stage_run(stage, HOURS(12));
        assert_int_equal(stage->moves, 1);
}

TEST(an_old_error_gets_no_second_vm_suspended) {
        STAGE(2, STILL "; VM *-1.Preemptible=yes");

        fill_two_hosts(stage);
        stage_set_cost(stage, "batch-1", "work", SECONDS(1), 0);
        stage_set_cost(stage, "db-1", "work", SECONDS(2), 0);
        set_string(&annotations_entry(stage_agent(stage, "a"), "batch-1")->error, "The disk was full.");

        assert_int_equal(find_room(stage, 32, (RequestOptions){ .priority = 1 })->state, SEARCH_HELD);
        assert_int_equal(stage_actor(stage, "batch-1")->suspensions, 1);
        assert_int_equal(stage_actor(stage, "db-1")->suspensions, 0);
}

TEST(a_claim_that_comes_after_its_release_holds_no_room) {
        STAGE(2, STILL);
        _cleanup_record_ RoomRequest *late = record_new(&room_request_schema);

        stage_start(stage, "a", "full", 1, 40);
        const RoomSearch *search = find_room(stage, 32, (RequestOptions){ HOURS(1) });
        *late = (RoomRequest){ search->id, ROOM_STEP_CLAIM, search->size, .hold_usec = HOURS(1) };
        assert_int_equal(stage_step(stage,
                                    "a",
                                    &(Event){ EVENT_REQUEST, .request = REQUEST_RELEASE, .id = late->id },
                                    NULL),
                         0);
        stage_run(stage, SECONDS(1));

        (void) stage_step(stage, "b", &(Event){ EVENT_MESSAGE, .peer = "a", .record = late }, NULL);
        assert_int_equal(stage_agent(stage, "b")->booked.memory_bytes, 32 * GIB);
        stage_run(stage, SECONDS(1));
        assert_int_equal(stage_agent(stage, "b")->booked.memory_bytes, 0);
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
