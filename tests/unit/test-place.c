/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Ranking hosts, and placing a new VM by what it needs. */

#include "base/alloc.h"
#include "policy/move/leftovers.h"
#include "policy/reasons/placement.h"
#include "policy/reasons/room-search.h"
#include "policy/records/ranked-host.h"
#include "tests/fleet/new-vm.h"
#include "tests/unit/scenario.h"

#define STILL "Policy.Goal=maintenance; Policy.Placement=pack"
#define DISK "/images/new.qcow2"
#define SEED "/boot/seed.iso"
#define SEED_FACTS "local bytes=4096 is=sha256:one mode=384"

#define PLAIN ((RequestOptions){ 0 })
#define DRY ((RequestOptions){ .dry_run = true })
#define CREATE ((RequestOptions){ .creates_now = true, .copy_media = true })
#define DEFINE ((RequestOptions){ .creates_now = true, .copy_media = true, .define_only = true })

/* Hosts of 64 GiB, which rank b, c, d, a for a small VM. It is a that asks. */
static TestFleet *four_hosts(void) {
        TestFleet *fleet = scenario_new(4, STILL);

        scenario_start(fleet, "b", "on-b", 1, 48);
        scenario_start(fleet, "c", "on-c", 1, 32);
        scenario_start(fleet, "d", "on-d", 1, 16);
        scenario_run(fleet, MINUTES(1));
        return fleet;
}
#define FOUR_HOSTS() _cleanup_(test_fleet_freep) TestFleet *fleet = four_hosts()

/* `hosts` has a letter for each. */
static void give(TestFleet *fleet, const char *hosts, const char *name, const char *found) {
        for (; *hosts; hosts++)
                test_host_set_finding(scenario_host(fleet, (char[]){ *hosts, 0 }), name, found);
}

static const char *finding(TestFleet *fleet, const char *host, const char *name) {
        return test_host_finding(scenario_host(fleet, host), name);
}

static void drain(TestFleet *fleet, const char *host) {
        scenario_ask(fleet, host, REQUEST_DRAIN, NULL, NULL, PLAIN);
        scenario_run(fleet, MINUTES(1));
}

static uint64_t ask(TestFleet *fleet,
                    const char *vm,
                    uint64_t gib,
                    NeedKind kind,
                    const char *name,
                    RequestOptions options) {
        _cleanup_record_ VmInfo *info = record_new(&vm_info_schema);
        Answer answer = { 0 };

        *info = (VmInfo){ .name = xstrdup(vm), .size = { 1, gib * GIB } };
        needs_add(&info->needs, kind, name, NULL);
        (void) scenario_step(
                fleet,
                "a",
                &(Event){ EVENT_REQUEST, .record = info, .options = &options, .request = REQUEST_PLACE },
                &answer);
        assert_string_equal(answer.error.message, "");
        return answer.job_id;
}

/* Returns the host, or the refusal. */
static const char *outcome(TestFleet *fleet, uint64_t id, usec_t within_usec) {
        scenario_run(fleet, within_usec);

        const RoomSearch *search = room_search(scenario_agent(fleet, "a"), id);
        assert_true(search->ended_usec > 0);
        return search->state == SEARCH_FAILED ? search->detail : search->host;
}

static const char *place(TestFleet *fleet, NeedKind kind, const char *name, RequestOptions options) {
        return outcome(fleet, ask(fleet, "new", 1, kind, name, options), SECONDS(1));
}

static uint64_t booked_gib(TestFleet *fleet, const char *host) {
        return scenario_agent(fleet, host)->booked.memory_bytes / GIB;
}

static bool was_asked(TestFleet *fleet, const char *host) {
        return scenario_host(fleet, host)->tasks & (1U << TASK_FIND_NEEDS);
}

/* Has a take the host for one of the first release, until its next summary. */
static void make_old(TestFleet *fleet, const char *host) {
        Agent *agent = scenario_agent(fleet, "a");
        PeerSummary *known = agent_peer_summary(agent, agent_peer(agent, host));
        _cleanup_record_ Summary *summary = record_copy(known->summary);

        summary->checks_needs = false;
        record_assign(&known->summary, summary);
}

/* --- Ranking --- */

/* `expected` has a letter for each host, in upper case if it is advised. */
static void assert_ranking(TestFleet *fleet, Resources size, const char *expected) {
        const Agent *agent = scenario_agent(fleet, "a");
        _cleanup_list_ GPtrArray *hosts = NULL;
        g_autoptr(GString) letters = g_string_new(NULL);

        assert_int_equal(placement_rank_all(agent,
                                            agent->now_usec,
                                            &(VmInfo){ .name = (char *) "", .size = size },
                                            &hosts,
                                            NULL),
                         0);
        LIST_FOREACH(const RankedHost, host, hosts)
                g_string_append_c(letters, host->advised ? g_ascii_toupper(host->name[0]) : host->name[0]);
        assert_string_equal(letters->str, expected);
}

TEST(open_hosts_are_advised_and_full_or_drained_ones_come_last) {
        FOUR_HOSTS();

        assert_ranking(fleet, (Resources){ 1, GIB }, "BCDa");
        assert_ranking(fleet, (Resources){ 1, 60 * GIB }, "Adcb");
        drain(fleet, "a");
        assert_ranking(fleet, (Resources){ 1, 20 * GIB }, "CDba");
}

TEST(a_vm_of_unknown_size_gets_a_host_with_room_for_the_larger_of_the_fleets_vms) {
        FOUR_HOSTS();

        /* Of 16, 32 and 48 GiB, nine in ten don't exceed 48. */
        assert_ranking(fleet, (Resources){ 0 }, "Dacb");

        /* Now the 48 is one in eleven. */
        for (int i = 0; i < 8; i++)
                scenario_start(fleet, "b", (char[]){ 's', (char) ('0' + i), 0 }, 1, 1);
        scenario_run(fleet, MINUTES(1));
        assert_ranking(fleet, (Resources){ 0 }, "CDab");
        make_old(fleet, "c");
        assert_ranking(fleet, (Resources){ 0 }, "DaCb");
}

/* --- Needs --- */

TEST(only_the_best_host_is_asked_if_it_has_everything) {
        FOUR_HOSTS();

        give(fleet, "abcd", "default", "nat");
        assert_string_equal(place(fleet, NEED_NETWORK, "default", PLAIN), "b");
        assert_true(was_asked(fleet, "b"));
        assert_false(was_asked(fleet, "a") || was_asked(fleet, "c") || was_asked(fleet, "d"));
}

TEST(a_vm_goes_where_its_network_is_up_and_has_one_booking_however_often_it_is_placed) {
        FOUR_HOSTS();

        give(fleet, "c", "lan", REACH_DOWN);
        give(fleet, "d", "lan", "isolated");
        assert_string_equal(place(fleet, NEED_NETWORK, "lan", DRY), "d");
        assert_int_equal(booked_gib(fleet, "d"), 0);

        uint64_t first = ask(fleet, "new", 1, NEED_NETWORK, "lan", PLAIN);
        assert_string_equal(place(fleet, NEED_NETWORK, "lan", PLAIN), "d");
        assert_string_equal(outcome(fleet, first, 0), "d");
        give(fleet, "b", "lan", "nat");
        assert_string_equal(place(fleet, NEED_NETWORK, "lan", PLAIN), "d");
        assert_int_equal(booked_gib(fleet, "d"), 1);

        give(fleet, "c", "dmz", "nat");
        assert_string_equal(place(fleet, NEED_NETWORK, "dmz", PLAIN), "c");
        assert_int_equal(booked_gib(fleet, "c"), 1);
        assert_int_equal(booked_gib(fleet, "d"), 0);
}

TEST(a_refusal_gives_each_hosts_reason) {
        FOUR_HOSTS();

        drain(fleet, "a");
        give(fleet, "a", DISK, "local");
        assert_string_equal(outcome(fleet, ask(fleet, "new", 20, NEED_DISK, DISK, PLAIN), SECONDS(1)),
                            "No host can run it. [b] It has too little free room. [a] It is in maintenance. "
                            "[c, d] It lacks the disk " DISK ". a has it.");
}

TEST(a_vm_follows_its_local_disk_past_any_number_of_hosts_in_two_rounds) {
        SCENARIO(TEST_HOSTS_MAX, STILL);
        const char *last = (char[]){ 'a' + TEST_HOSTS_MAX - 1, 0 };

        give(fleet, last, DISK, "local");
        scenario_run(fleet, MINUTES(1));
        usec_t asked_usec = fleet->now_usec;
        assert_string_equal(place(fleet, NEED_DISK, DISK, DRY), last);

        /* Each round is a query, a task with its result, and an answer. */
        usec_t took_usec = room_search_at(scenario_agent(fleet, "a"), 0)->ended_usec - asked_usec;
        assert_true(took_usec <= 8 * test_fleet_latency(fleet));
}

TEST(a_disk_that_no_host_has_is_yet_to_be_made_but_its_pool_must_be_there) {
        FOUR_HOSTS();

        assert_string_equal(place(fleet, NEED_DISK, DISK, DRY), "b");
        give(fleet, "abd", "fast/new", "!there is no active pool fast");
        assert_string_equal(place(fleet, NEED_DISK, "fast/new", DRY), "c");
}

TEST(a_path_means_the_asking_hosts_file_and_never_what_a_move_has_left) {
        FOUR_HOSTS();

        give(fleet, "ab", DISK, "local");
        assert_string_equal(place(fleet, NEED_DISK, DISK, DRY), "a");
        give(fleet, "c", DISK, "is=nfs:a:/images fs=nfs");
        assert_string_equal(place(fleet, NEED_DISK, DISK, DRY), "c");
        give(fleet, "abc", DISK, "local leftover=unused");
        give(fleet, "d", DISK, "local");
        assert_string_equal(place(fleet, NEED_DISK, DISK, DRY), "d");

        give(fleet, "ac", SEED, SEED_FACTS);
        give(fleet, "b", SEED, "local bytes=4096 is=sha256:two mode=384");
        assert_string_equal(place(fleet, NEED_MEDIUM, SEED, CREATE), "c");
}

TEST(a_definition_goes_to_its_disk_even_on_a_full_or_drained_host) {
        FOUR_HOSTS();

        drain(fleet, "a");
        give(fleet, "a", DISK, "local");
        assert_string_equal(place(fleet, NEED_DISK, DISK, DEFINE), "a");
        give(fleet, "b", "/other", "local");
        assert_string_equal(outcome(fleet, ask(fleet, "big", 100, NEED_DISK, "/other", DEFINE), SECONDS(1)),
                            "b");
        assert_int_equal(booked_gib(fleet, "a") + booked_gib(fleet, "b"), 0);

        /* The tool may define the network next. By then the name no longer leads to the first host. */
        scenario_run(fleet, SECONDS(10));
        give(fleet, "a", "lan", "nat");
        assert_string_equal(place(fleet, NEED_NETWORK, "lan", DEFINE), "b");
        assert_int_equal(booked_gib(fleet, "b"), 1);
}

TEST(a_second_creator_of_a_name_is_not_sent_to_a_second_host) {
        FOUR_HOSTS();

        give(fleet, "c", DISK, "local");
        give(fleet, "d", "/other", "local");
        assert_string_equal(place(fleet, NEED_DISK, DISK, CREATE), "c");
        assert_contains(place(fleet, NEED_DISK, "/other", (RequestOptions){ .creates_now = true }),
                        "Another VM called new is being created on c");
        assert_int_equal(booked_gib(fleet, "c"), 1);
        assert_int_equal(booked_gib(fleet, "d"), 0);

        assert_string_equal(place(fleet, NEED_DISK, "/other", (RequestOptions){ .copy_media = true }), "d");
}

TEST(a_host_that_has_just_fallen_silent_is_passed_over_in_seconds) {
        FOUR_HOSTS();

        give(fleet, "abcd", "lan", "nat");
        scenario_host(fleet, "b")->mute = true;
        assert_string_equal(outcome(fleet, ask(fleet, "new", 1, NEED_NETWORK, "lan", PLAIN), SECONDS(4)),
                            "c");
}

TEST(a_host_of_the_first_release_is_taken_on_trust_but_for_other_hosts_local_files) {
        FOUR_HOSTS();

        make_old(fleet, "b");
        assert_string_equal(place(fleet, NEED_NETWORK, "lan", DRY), "b");
        assert_string_equal(place(fleet, NEED_DISK, DISK, DRY), "b");
        give(fleet, "d", DISK, "local");
        assert_string_equal(place(fleet, NEED_DISK, DISK, DRY), "d");

        give(fleet, "a", SEED, SEED_FACTS);
        assert_string_equal(place(fleet, NEED_MEDIUM, SEED, DRY), "a");
        drain(fleet, "a");
        make_old(fleet, "b");
        assert_string_equal(place(fleet, NEED_MEDIUM, SEED, DRY), "b");
        assert_false(was_asked(fleet, "b"));
}

TEST(ended_placements_make_way_for_new_ones) {
        FOUR_HOSTS();

        give(fleet, "abcd", "lan", "nat");
        for (int i = 0; i < 600; i++) {
                _cleanup_free_ char *name = xasprintf("vm%d", i);
                uint64_t id = ask(fleet, name, 1, NEED_NETWORK, "lan", CREATE);

                assert_string_equal(outcome(fleet, id, 100 * USEC_PER_MSEC), "b");
                scenario_start(fleet, "b", name, 1, 1);
                scenario_end(fleet, name);
        }
        assert_int_equal(booked_gib(fleet, "b"), 0);
}

/* --- Media --- */

TEST(a_small_medium_is_copied_only_on_request) {
        FOUR_HOSTS();

        give(fleet, "a", SEED, SEED_FACTS);
        give(fleet, "a", "/large.iso", "local bytes=5000000000");
        assert_string_equal(place(fleet, NEED_MEDIUM, SEED, DRY), "a");
        assert_string_equal(place(fleet,
                                  NEED_MEDIUM,
                                  "/large.iso",
                                  (RequestOptions){ .dry_run = true, .copy_media = true }),
                            "a");
        assert_string_equal(
                place(fleet, NEED_MEDIUM, SEED, (RequestOptions){ .dry_run = true, .copy_media = true }),
                "b");
        assert_null(finding(fleet, "b", SEED));

        scenario_host(fleet, "b")->disk_full = true;
        assert_string_equal(place(fleet, NEED_MEDIUM, SEED, CREATE), "c");
        assert_non_null(finding(fleet, "c", SEED));
}

TEST(a_host_that_takes_no_remote_changes_takes_no_copy) {
        FOUR_HOSTS();

        give(fleet, "a", SEED, SEED_FACTS);
        drain(fleet, "a");
        scenario_configure(fleet, NULL, "Peers.RemoteChanges=no");
        assert_contains(place(fleet, NEED_MEDIUM, SEED, CREATE), "RemoteChanges=no");
        assert_null(finding(fleet, "b", SEED));

        give(fleet, "c", SEED, SEED_FACTS);
        assert_string_equal(place(fleet, NEED_MEDIUM, SEED, CREATE), "c");
}

TEST(a_medium_behind_a_link_is_not_copied) {
        FOUR_HOSTS();

        give(fleet, "a", SEED, SEED_FACTS " indirect");
        assert_string_equal(place(fleet, NEED_MEDIUM, SEED, CREATE), "a");
        assert_null(finding(fleet, "b", SEED));
}

TEST(a_copy_lasts_as_long_as_its_original_even_across_a_restart) {
        FOUR_HOSTS();

        give(fleet, "a", SEED, SEED_FACTS);
        assert_string_equal(place(fleet, NEED_MEDIUM, SEED, CREATE), "b");
        scenario_start(fleet, "b", "new", 1, 1);
        scenario_run(fleet, HOURS(1));
        scenario_host(fleet, "a")->mute = true;
        scenario_run(fleet, HOURS(1));
        scenario_host(fleet, "a")->mute = false;
        scenario_restart_agent(fleet, "b");
        scenario_run(fleet, SECONDS(5));
        assert_non_null(finding(fleet, "b", SEED));

        give(fleet, "a", SEED, NULL);
        scenario_run(fleet, SECONDS(1));
        assert_null(finding(fleet, "b", SEED));
        assert_int_equal(list_length(leftovers_list(scenario_agent(fleet, "b"))), 0);
}

TEST(a_copy_goes_if_its_vm_never_comes) {
        FOUR_HOSTS();

        give(fleet, "a", SEED, SEED_FACTS);
        assert_string_equal(place(fleet, NEED_MEDIUM, SEED, CREATE), "b");
        scenario_run(fleet, MINUTES(9));
        assert_non_null(finding(fleet, "b", SEED));
        scenario_run(fleet, MINUTES(2));
        assert_null(finding(fleet, "b", SEED));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(open_hosts_are_advised_and_full_or_drained_ones_come_last),
                cmocka_unit_test(
                        a_vm_of_unknown_size_gets_a_host_with_room_for_the_larger_of_the_fleets_vms),
                cmocka_unit_test(only_the_best_host_is_asked_if_it_has_everything),
                cmocka_unit_test(
                        a_vm_goes_where_its_network_is_up_and_has_one_booking_however_often_it_is_placed),
                cmocka_unit_test(a_refusal_gives_each_hosts_reason),
                cmocka_unit_test(a_vm_follows_its_local_disk_past_any_number_of_hosts_in_two_rounds),
                cmocka_unit_test(a_disk_that_no_host_has_is_yet_to_be_made_but_its_pool_must_be_there),
                cmocka_unit_test(a_path_means_the_asking_hosts_file_and_never_what_a_move_has_left),
                cmocka_unit_test(a_definition_goes_to_its_disk_even_on_a_full_or_drained_host),
                cmocka_unit_test(a_second_creator_of_a_name_is_not_sent_to_a_second_host),
                cmocka_unit_test(a_host_that_has_just_fallen_silent_is_passed_over_in_seconds),
                cmocka_unit_test(
                        a_host_of_the_first_release_is_taken_on_trust_but_for_other_hosts_local_files),
                cmocka_unit_test(ended_placements_make_way_for_new_ones),
                cmocka_unit_test(a_small_medium_is_copied_only_on_request),
                cmocka_unit_test(a_host_that_takes_no_remote_changes_takes_no_copy),
                cmocka_unit_test(a_medium_behind_a_link_is_not_copied),
                cmocka_unit_test(a_copy_lasts_as_long_as_its_original_even_across_a_restart),
                cmocka_unit_test(a_copy_goes_if_its_vm_never_comes),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
