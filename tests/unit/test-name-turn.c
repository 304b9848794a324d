/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Several hosts place VMs of one name or UUID at about the same time. Each host is the best for a VM in its
 * own eyes, as if their summaries were out of date, so without turns each would choose itself. */

#include "base/alloc.h"
#include "policy/host/room.h"
#include "policy/reasons/room-search.h"
#include "tests/fleet/daemon.h"
#include "tests/unit/drains.h"

#define MSEC(count) ((count) *USEC_PER_MSEC)
#define HOST(name) scenario_host(fleet, name)
#define N_HOSTS 4
#define SEEDS 100

#define PLAIN ((RequestOptions){ 0 })
#define CREATE ((RequestOptions){ .creates_now = true })
#define DEFINE ((RequestOptions){ .creates_now = true, .define_only = true })

static void cut_link(TestFleet *fleet, const char *host, const char *peer) {
        HOST(host)->cut[HOST(peer)->index] = HOST(peer)->cut[HOST(host)->index] = true;
}

static TestFleet *fleet_new(uint64_t seed) {
        TestFleet *fleet = scenario_new_with_rosters(N_HOSTS, STILL "; Policy.Placement=pack");

        scenario_run(fleet, MINUTES(1));
        fleet->random = (Random){ seed };
        fleet->random_delays = true;
        return fleet;
}
#define FLEET(seed) _cleanup_(test_fleet_freep) TestFleet *fleet = fleet_new(seed)

typedef struct Placing {
        const char *asked;
        uint64_t id;
} Placing;

static Placing ask(TestFleet *fleet,
                   const char *host,
                   const char *name,
                   const char *uuid,
                   uint64_t gib,
                   RequestOptions options) {
        _cleanup_record_ VmInfo *info = record_new(&vm_info_schema);
        Answer answer = { 0 };

        /* An agent believes that its peers are emptier than it is, and packs the VM onto itself. */
        ARRAY_FOREACH(PeerSummary, known, HOST(host)->agent->summaries) {
                _cleanup_record_ Summary *summary = record_copy(known->summary);

                summary->room.memory_bytes = 1024 * GIB;
                summary->room.vcpus = 1024;
                record_assign(&known->summary, summary);
        }

        *info = (VmInfo){ xstrdup(uuid), xstrdup(name), .size = { 1, gib * GIB } };
        (void) scenario_step(
                fleet,
                host,
                &(Event){ EVENT_REQUEST, .record = info, .options = &options, .request = REQUEST_PLACE },
                &answer);
        assert_string_equal(answer.error.message, "");
        return (Placing){ host, answer.job_id };
}

static const RoomSearch *search_of(const TestFleet *fleet, Placing placing) {
        return room_search(HOST(placing.asked)->agent, placing.id);
}

static const char *await_host(TestFleet *fleet, Placing placing, usec_t within_usec) {
        for (usec_t end_usec = fleet->now_usec + within_usec; search_of(fleet, placing)->ended_usec == 0;) {
                assert_true(fleet->now_usec < end_usec);
                scenario_run(fleet, MSEC(1));
        }
        assert_int_not_equal(search_of(fleet, placing)->state, SEARCH_FAILED);
        return HOST(search_of(fleet, placing)->host)->name;
}

static size_t count_bookings(const TestFleet *fleet) {
        size_t count = 0;

        LIST_FOREACH(const TestHost, host, fleet->hosts)
                LIST_FOREACH(const HeldRoom, held, host->agent ? host->agent->held_room : NULL)
                        count += held->size.vcpus > 0;
        return count;
}

/* `hosts` has a letter for each that asks, up to `gap_usec` after the one before. Returns how many different
 * hosts they are given. Creators ask for different sizes, which for other callers would replace a booking.
 */
static size_t race(TestFleet *fleet,
                   const char *hosts,
                   bool one_name,
                   bool one_uuid,
                   usec_t gap_usec,
                   RequestOptions options) {
        g_autoptr(GHashTable) given = g_hash_table_new(g_str_hash, g_str_equal);
        Placing placings[N_HOSTS];
        size_t count = strlen(hosts);

        for (size_t i = 0; i < count; i++) {
                const char *host = HOST(((char[]){ hosts[i], 0 }))->name;

                placings[i] = ask(fleet,
                                  host,
                                  one_name ? "web" : host,
                                  one_uuid ? "1234" : host,
                                  options.creates_now ? 1 + i : 1,
                                  options);
                scenario_run(fleet, random_below(&fleet->random, gap_usec));
        }
        for (size_t i = 0; i < count; i++)
                g_hash_table_add(given, (void *) await_host(fleet, placings[i], MINUTES(1)));
        return g_hash_table_size(given);
}

static usec_t gap_for(uint64_t seed) {
        return MSEC(seed % 5 * 8);
}

TEST(vms_that_have_nothing_in_common_go_where_each_host_thinks_best) {
        FLEET(1);

        assert_int_equal(race(fleet, "abcd", false, false, 0, CREATE), N_HOSTS);
        assert_int_equal(count_bookings(fleet), N_HOSTS);
}

TEST(hosts_that_place_one_name_at_once_get_one_host_and_one_booking) {
        const RequestOptions options[] = { PLAIN, CREATE, DEFINE };

        for (uint64_t seed = 0; seed < SEEDS; seed++) {
                FLEET(seed);
                usec_t began_usec = fleet->now_usec;

                assert_int_equal(race(fleet, "abcd", true, false, gap_for(seed), options[seed % 3]), 1);
                assert_true(fleet->now_usec - began_usec < SECONDS(1));
                scenario_run(fleet, SECONDS(1));
                assert_int_equal(count_bookings(fleet), 1);
        }
}

TEST(so_do_two_names_with_one_uuid) {
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
                FLEET(seed);

                assert_int_equal(race(fleet, "abcd", false, true, gap_for(seed), CREATE), 1);
        }
}

/* With much more loss a host would miss all repeats of a round now and then, and count as silent. */
static void lose_messages(TestFleet *fleet, const TestEvent *event) {
        event->host->mute = random_chance(&fleet->random, 0.05);
        test_schedule(fleet, MSEC(1), (TestEvent){ lose_messages, event->host });
}

TEST(lost_messages_only_take_time) {
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
                FLEET(seed);

                LIST_FOREACH(TestHost, host, fleet->hosts)
                        lose_messages(fleet, &(TestEvent){ .host = host });
                assert_int_equal(race(fleet, "abcd", true, false, gap_for(seed), CREATE), 1);
        }
}

/* As in a large fleet, where two hosts need not be neighbours. */
TEST(two_hosts_without_a_link_agree_through_a_third) {
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
                FLEET(seed);

                cut_link(fleet, "a", "b");
                scenario_run(fleet, seed % 2 ? SECONDS(20) : 0);
                assert_int_equal(race(fleet, "ab", true, false, gap_for(seed), CREATE), 1);
                assert_int_equal(count_bookings(fleet), 1);
        }
}

TEST(the_two_sides_of_a_partition_each_place_the_name) {
        FLEET(1);

        for (size_t i = 0; i < 4; i++)
                cut_link(fleet, i % 2 ? "a" : "c", i / 2 ? "b" : "d");
        scenario_run(fleet, SECONDS(20));
        assert_int_equal(race(fleet, "ab", true, false, 0, CREATE), 2);
}

TEST(a_creator_is_sent_to_the_vm_however_soon_after_its_start) {
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
                FLEET(seed);
                bool linked = seed % 2;

                if (!linked)
                        cut_link(fleet, "a", "b");
                scenario_run(fleet, SECONDS(20));
                assert_string_equal(await_host(fleet, ask(fleet, "a", "web", NULL, 1, CREATE), SECONDS(1)),
                                    "a");
                scenario_run(fleet, SECONDS(linked ? seed % 60 : seed % 9));

                /* The start falls before, among or after the second host's questions. */
                Placing second = { 0 };
                if (seed % 4 < 2)
                        second = ask(fleet, "b", "web", NULL, 1, CREATE);
                scenario_run(fleet, random_below(&fleet->random, MSEC(20)));
                scenario_start(fleet, "a", "web", 1, 1);
                scenario_run(fleet, random_below(&fleet->random, MSEC(300)));
                if (!second.asked)
                        second = ask(fleet, "b", "web", NULL, 1, CREATE);
                assert_string_equal(await_host(fleet, second, SECONDS(1)), "a");
        }
}

TEST(a_name_is_free_again_once_its_vm_is_gone_or_its_room_released) {
        FLEET(1);

        assert_string_equal(await_host(fleet, ask(fleet, "a", "web", NULL, 1, CREATE), SECONDS(1)), "a");
        scenario_start(fleet, "a", "web", 1, 1);
        scenario_end(fleet, "web");
        scenario_run(fleet, SECONDS(1));

        Placing second = ask(fleet, "b", "web", NULL, 1, CREATE);
        assert_string_equal(await_host(fleet, second, SECONDS(1)), "b");
        (void) scenario_step(
                fleet, "b", &(Event){ EVENT_REQUEST, .request = REQUEST_RELEASE, .id = second.id }, NULL);
        scenario_run(fleet, SECONDS(1));
        assert_string_equal(await_host(fleet, ask(fleet, "c", "web", NULL, 1, CREATE), SECONDS(1)), "c");
}

TEST(larsctl_place_is_not_bound_to_a_vm_that_has_the_name) {
        FLEET(1);

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_shut_off(fleet, "web", false);
        scenario_run(fleet, MINUTES(1));
        assert_string_equal(await_host(fleet, ask(fleet, "b", "web", NULL, 1, PLAIN), SECONDS(1)), "b");
}

TEST(a_host_that_has_just_fallen_silent_delays_one_placement_by_half_a_second) {
        FLEET(1);

        HOST("d")->mute = true;
        (void) await_host(fleet, ask(fleet, "a", "one", NULL, 1, CREATE), MSEC(550));
        (void) await_host(fleet, ask(fleet, "a", "two", NULL, 1, CREATE), MSEC(50));
}

TEST(a_host_that_dies_in_its_turn_holds_the_name_for_ten_seconds) {
        FLEET(1);

        (void) ask(fleet, "a", "web", NULL, 1, CREATE);
        scenario_run(fleet, MSEC(6));
        test_daemon_kill(HOST("a"));
        (void) await_host(fleet, ask(fleet, "b", "web", NULL, 1, CREATE), SECONDS(11));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(vms_that_have_nothing_in_common_go_where_each_host_thinks_best),
                cmocka_unit_test(hosts_that_place_one_name_at_once_get_one_host_and_one_booking),
                cmocka_unit_test(so_do_two_names_with_one_uuid),
                cmocka_unit_test(lost_messages_only_take_time),
                cmocka_unit_test(two_hosts_without_a_link_agree_through_a_third),
                cmocka_unit_test(the_two_sides_of_a_partition_each_place_the_name),
                cmocka_unit_test(a_creator_is_sent_to_the_vm_however_soon_after_its_start),
                cmocka_unit_test(a_name_is_free_again_once_its_vm_is_gone_or_its_room_released),
                cmocka_unit_test(larsctl_place_is_not_bound_to_a_vm_that_has_the_name),
                cmocka_unit_test(a_host_that_has_just_fallen_silent_delays_one_placement_by_half_a_second),
                cmocka_unit_test(a_host_that_dies_in_its_turn_holds_the_name_for_ten_seconds),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
