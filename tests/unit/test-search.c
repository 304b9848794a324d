/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Plans for many VMs together, in drains and for SpareHosts=; hosts with too few CPUs; and placing a VM
 * twice. */

#include <inttypes.h>

#include "base/alloc.h"
#include "policy/fleet/search.h"
#include "policy/reasons/drain.h"
#include "policy/reasons/repair.h"
#include "policy/reasons/room-search.h"
#include "policy/reasons/score.h"
#include "policy/rules/affinity.h"
#include "tests/unit/small-fleet.h"

#define SEEDS 3000

/* With this goal no VM moves for consolidation or balance. */
#define STILL "Policy.Goal=maintenance"

static int peer_index(const char *name) {
        return name ? name[0] - 'b' : STAYS;
}

static size_t vm_index_of(const char *name) {
        return (size_t) (name[strlen("vm")] - '0');
}

static Drain *preview(const TestFleet *fleet, bool dormant_too) {
        return drain_preview(scenario_agent(fleet, "a"),
                             fleet->now_usec,
                             &(RequestOptions){ .dormant_too = dormant_too });
}

static SmallPlan plan_by_drain(const TestFleet *fleet) {
        _cleanup_record_ Drain *drain = preview(fleet, false), *again = preview(fleet, false);
        SmallPlan small = { 0 };

        assert_true(record_equal(drain, again));
        assert_int_equal(drain->steps->len, scenario_count(fleet, "a"));
        LIST_FOREACH(const DrainStep, step, drain->steps) {
                small.peers[vm_index_of(step->vm_name)] = peer_index(step->target);
                assert_int_equal(step->fate == FATE_BLOCKED, !step->target);
                assert_int_equal(step->refusal != REFUSAL_NONE && !isempty(step->detail), !step->target);
        }
        return small;
}

static int compare_memory(const void *left, const void *right) {
        uint64_t a = (*(const Vm *const *) left)->life.size.memory_bytes,
                 b = (*(const Vm *const *) right)->life.size.memory_bytes;

        return (a < b) - (a > b);
}

/* Each VM takes its best target, the largest first. */
static SmallPlan plan_one_by_one(const TestFleet *fleet) {
        const Agent *agent = scenario_agent(fleet, "a");
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_DRAIN);
        g_autoptr(GPtrArray) vms = g_ptr_array_new();
        SmallPlan small = { 0 };

        g_ptr_array_extend(vms, agent->vms, NULL, NULL);
        g_ptr_array_sort(vms, compare_memory);
        LIST_FOREACH(const Vm, vm, vms) {
                g_autoptr(GPtrArray) group = affinity_group_of(agent, vm, false);
                TargetChoice choice = { plan_assigned(plan, vm) };

                if (!choice.peer &&
                    plan_choose(plan, group, score_default, NULL, &choice, NULL) == REFUSAL_NONE)
                        plan_assign_all(plan, group, choice.peer);
                small.peers[vm_index_of(vm->life.name)] = peer_index(choice.peer ? choice.peer->name : NULL);
        }
        return small;
}

TEST(a_drain_of_a_small_fleet_moves_as_many_vms_as_any_plan_can_and_breaks_no_rule) {
        unsigned n_whole = 0, n_missed_one_by_one = 0;

        for (uint64_t seed = 0; seed < SEEDS; seed++) {
                SmallFleet small = small_fleet_draw(seed);
                _cleanup_(test_fleet_freep) TestFleet *fleet = small_fleet_build(&small);
                SmallPlan plan = plan_by_drain(fleet), greedy = plan_one_by_one(fleet);
                SmallScore score = small_plan_score(&small, &plan), best = small_fleet_best_score(&small);

                if (!small_plan_is_allowed(&small, &plan))
                        fail_msg("Seed %" PRIu64 ": the plan breaks a rule.", seed);
                if (score.n_moved != best.n_moved || score.n_cramped != best.n_cramped)
                        fail_msg("Seed %" PRIu64
                                 ": %u VMs move and %u lack CPUs, against %u and %u at best.",
                                 seed,
                                 score.n_moved,
                                 score.n_cramped,
                                 best.n_moved,
                                 best.n_cramped);

                n_whole += best.n_moved == small.n_vms;
                n_missed_one_by_one += best.n_moved == small.n_vms &&
                                       small_plan_score(&small, &greedy).n_moved < small.n_vms;
        }

        /* The fleets are of both kinds, and hard enough to tell a search from a greedy choice. */
        print_message("%u of %d fleets have a plan for all VMs; choosing one by one misses %u of those.\n",
                      n_whole,
                      SEEDS,
                      n_missed_one_by_one);
        assert_in_range(n_whole, SEEDS / 4, SEEDS * 3 / 4);
        assert_true(n_missed_one_by_one > n_whole / 10);
}

/* Returns where a drain of host a would take the VM, or "" if it is blocked. */
static const char *planned(const TestFleet *fleet, const char *vm) {
        _cleanup_record_ Drain *drain = preview(fleet, true);

        LIST_FOREACH(const DrainStep, step, drain->steps)
                if (streq(step->vm_name, vm))
                        return step->target ? scenario_host(fleet, step->target)->name : "";
        abort();
}

static void drain(TestFleet *fleet, bool dormant_too) {
        scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ .dormant_too = dormant_too });
        scenario_run(fleet, HOURS(1));
}

/* app likes b best, which is the only host that db1 can go to. */
static void start_app_and_db(TestFleet *fleet) {
        scenario_start(fleet, "a", "app", 1, 24);
        scenario_start(fleet, "a", "db1", 1, 16);
        scenario_start(fleet, "b", "mail", 1, 36);
        scenario_start(fleet, "c", "db2", 1, 16);
        scenario_run(fleet, MINUTES(1));
}

#define APART "Policy.MinBusyHosts=3; VM db*.KeepApart=db"

TEST(a_vm_leaves_its_best_target_to_one_that_has_no_other) {
        SCENARIO(3, APART);

        start_app_and_db(fleet);
        drain(fleet, false);
        assert_string_equal(scenario_where(fleet, "app"), "c");
        assert_string_equal(scenario_where(fleet, "db1"), "b");
}

TEST(no_alternate_target_can_win_room_that_the_plan_needs) {
        SCENARIO(4, APART "; Policy.MinBusyHosts=4");

        scenario_start(fleet, "d", "db3", 1, 10);
        start_app_and_db(fleet);

        const Agent *agent = scenario_agent(fleet, "a");
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_DRAIN);
        SearchEntry entries[] = { { agent_vm_by_name(agent, "app") }, { agent_vm_by_name(agent, "db1") } };

        assert_int_equal(plan_search(plan, entries, 2, score_default, NULL, 2), 0);
        assert_string_equal(entries[0].choice.peer->name, "c");
        assert_string_equal(entries[0].choice.alternates[0]->name, "d");
        assert_null(entries[0].choice.alternates[1]);
        assert_null(entries[1].choice.alternates[0]);
}

static Refusal refuse_app_on_c(const char *vm_id, const Peer *peer, _unused_ const void *data, Error *why) {
        return streq(vm_id, "app") && streq(peer->name, "c") ? refuse(why, REFUSAL_NETWORK, "c has no br0.")
                                                             : REFUSAL_NONE;
}

TEST(a_pair_that_the_caller_rules_out_is_avoided_and_gives_the_refusal) {
        SCENARIO(3, APART);

        scenario_start(fleet, "b", "dns", 1, 8);
        start_app_and_db(fleet);

        const Agent *agent = scenario_agent(fleet, "a");
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_DRAIN);
        SearchEntry entries[] = { { agent_vm_by_name(agent, "app") }, { agent_vm_by_name(agent, "db1") } };

        plan->filter = refuse_app_on_c;
        assert_int_equal(plan_search(plan, entries, 2, score_default, NULL, 0), 1);
        assert_int_equal(entries[0].refusal, REFUSAL_NETWORK);
        assert_string_equal(entries[0].why.message, "c has no br0.");
        assert_string_equal(entries[1].choice.peer->name, "b");
}

TEST(a_move_that_is_open_keeps_its_room_and_its_rules) {
        SCENARIO(3, STILL "; Agent.Mode=advise; VM db*.KeepApart=db");

        scenario_configure(fleet, "a", "Host.Memory=128G");
        scenario_start(fleet, "a", "db1", 1, 40)->slowness = 100;
        scenario_start(fleet, "a", "db2", 1, 1);
        scenario_start(fleet, "a", "app", 1, 30);
        scenario_start(fleet, "c", "mail", 1, 30);
        scenario_run(fleet, MINUTES(1));
        scenario_ask(fleet, "a", REQUEST_MOVE, "db1", "b", (RequestOptions){ 0 });

        /* Both before and after b has reported the booking. */
        for (int i = 0; i < 2; i++) {
                assert_string_equal(planned(fleet, "db1"), "b");
                assert_string_equal(planned(fleet, "db2"), "c");
                assert_string_equal(planned(fleet, "app"), "c");
                scenario_run(fleet, MINUTES(1));
        }
}

TEST(dormant_vms_take_turns_in_a_gap_that_the_running_ones_leave) {
        SCENARIO(3, STILL);

        /* The roomiest host suits web best, but only that one is large enough for the others. */
        scenario_start(fleet, "a", "off-1", 1, 60);
        scenario_shut_off(fleet, "off-1", false);
        scenario_start(fleet, "a", "off-2", 1, 60);
        scenario_shut_off(fleet, "off-2", false);
        scenario_start(fleet, "a", "web", 1, 8);
        scenario_start(fleet, "c", "mail", 1, 30);
        scenario_run(fleet, MINUTES(1));
        assert_string_equal(planned(fleet, "web"), "c");
        assert_string_equal(planned(fleet, "off-1"), "b");
        assert_string_equal(planned(fleet, "off-2"), "b");

        /* These two would keep their room. */
        scenario_set_autostart(fleet, "off-1");
        scenario_set_autostart(fleet, "off-2");
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(isempty(planned(fleet, "off-1")) + isempty(planned(fleet, "off-2")), 1);
}

TEST(a_large_fleet_with_hardly_any_room_to_spare_is_drained_whole) {
        SCENARIO(21, STILL "; Host.VCPUs=128; Host.Memory=100G");
        Random random = { 1 };

        /* Any three VMs in a row fill 98 GiB of a peer's 100. */
        scenario_configure(fleet, "a", "Host.Memory=2000G");
        for (unsigned peer = 0; peer < 20; peer++) {
                uint64_t gib[3] = { 25 + random_below(&random, 12) };

                gib[1] = 25 + random_below(&random, 12);
                gib[2] = 98 - gib[0] - gib[1];
                for (unsigned i = 0; i < 3; i++) {
                        _cleanup_free_ char *name = xasprintf("vm%u", 3 * peer + i);

                        scenario_start(fleet, "a", name, 1, gib[i]);
                }
        }
        scenario_run(fleet, MINUTES(1));
        scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, HOURS(12));
        assert_int_equal(scenario_count(fleet, "a"), 0);
}

/* --- CPUs --- */

static void set_cpus(TestFleet *fleet, const char *name, uint64_t cpus) {
        TestHost *host = scenario_host(fleet, name);

        host->info.cpus = cpus;
        (void) scenario_step(fleet, name, &(Event){ EVENT_HOST_UP, .host = host->info }, NULL);
}

static uint64_t
ask_place(TestFleet *fleet, const char *host, const char *name, Resources size, bool dry_run) {
        _cleanup_record_ VmInfo *info = record_new(&vm_info_schema);
        RequestOptions options = { .dry_run = dry_run };
        Answer answer = { 0 };

        *info = (VmInfo){ .name = xstrdup(name), .size = size };
        assert_int_equal(scenario_step(fleet,
                                       host,
                                       &(Event){ EVENT_REQUEST,
                                                 .record = info,
                                                 .options = &options,
                                                 .request = REQUEST_PLACE },
                                       &answer),
                         0);
        return answer.job_id;
}

static const char *answer_to(TestFleet *fleet, const char *host, uint64_t id) {
        scenario_run(fleet, SECONDS(5));

        const RoomSearch *search = room_search(scenario_agent(fleet, host), id);
        assert_true(search->state == SEARCH_HELD || search->state == SEARCH_QUOTED);
        return scenario_host(fleet, search->host)->name;
}

static const char *
place(TestFleet *fleet, const char *host, const char *name, Resources size, bool dry_run) {
        return answer_to(fleet, host, ask_place(fleet, host, name, size, dry_run));
}

TEST(a_host_with_too_few_cpus_is_only_a_last_resort) {
        SCENARIO(3, "Policy.MinBusyHosts=3; Policy.Placement=nilas; VM wide*.PreferApart=wide");

        /* b is the tighter fit, and c would break a soft rule. */
        set_cpus(fleet, "b", 4);
        set_cpus(fleet, "c", 32);
        scenario_start(fleet, "a", "wide", 12, 8);
        scenario_start(fleet, "b", "db", 4, 40);
        scenario_start(fleet, "c", "wide-twin", 1, 1);
        scenario_run(fleet, MINUTES(1));
        assert_string_equal(planned(fleet, "wide"), "c");
        assert_string_equal(place(fleet, "a", "wide-new", (Resources){ 12, GIB }, true), "c");
        assert_string_equal(place(fleet, "a", "narrow", (Resources){ 3, 24 * GIB }, true), "b");

        RequestOptions room = { .size = { 12, GIB }, .dry_run = true };
        assert_string_equal(answer_to(fleet, "a", scenario_ask(fleet, "a", REQUEST_ROOM, NULL, NULL, room)),
                            "c");

        scenario_start(fleet, "c", "mail", 8, 1);
        scenario_run(fleet, SECONDS(40));
        assert_string_equal(planned(fleet, "wide"), "b");
        assert_string_equal(place(fleet, "a", "wide-new", (Resources){ 12, GIB }, true), "b");
}

TEST(consolidation_leaves_a_vm_where_it_has_its_cpus) {
        for (uint64_t cpus = 4; cpus <= 12; cpus += 8) {
                SCENARIO(2, "Policy.MinBusyHosts=1; VM db.Pin=yes");

                set_cpus(fleet, "b", cpus);
                scenario_start(fleet, "a", "wide", 12, 8);
                scenario_start(fleet, "b", "db", 1, 8);
                scenario_run(fleet, HOURS(12));
                assert_string_equal(scenario_where(fleet, "wide"), cpus == 4 ? "a" : "b");
        }
}

/* --- Placing a VM again --- */

static uint64_t booked_gib(const TestFleet *fleet) {
        uint64_t bytes = 0;

        LIST_FOREACH(const TestHost, host, fleet->hosts)
                bytes += host->agent->booked.memory_bytes;
        return bytes / GIB;
}

TEST(placing_one_name_again_gives_the_same_answer_and_one_booking) {
        SCENARIO(3, STILL "; VM web.KeepApart=web");
        Resources size = { 1, 40 * GIB };

        /* Neither b's room nor the VM's rule would allow a second booking there. */
        scenario_start(fleet, "b", "db", 1, 20);
        scenario_run(fleet, MINUTES(1));
        uint64_t id = ask_place(fleet, "a", "web", size, false);
        assert_int_equal(ask_place(fleet, "a", "web", size, false), id);
        assert_string_equal(answer_to(fleet, "a", id), "b");
        assert_int_equal(ask_place(fleet, "a", "web", size, false), id);
        assert_string_equal(answer_to(fleet, "a", id), "b");
        assert_string_equal(place(fleet, "a", "web", size, true), "b");
        assert_string_equal(place(fleet, "b", "web", size, false), "b");
        assert_string_equal(place(fleet, "c", "web", size, false), "b");
        assert_int_equal(booked_gib(fleet), 40);

        /* Each time, the two minutes begin anew. */
        scenario_run(fleet, SECONDS(100));
        assert_string_equal(place(fleet, "a", "web", size, false), "b");
        scenario_run(fleet, SECONDS(100));
        assert_int_equal(booked_gib(fleet), 40);
        scenario_run(fleet, SECONDS(20));
        assert_int_equal(booked_gib(fleet), 0);
}

TEST(placing_one_name_with_another_size_replaces_its_booking) {
        SCENARIO(3, STILL);

        scenario_start(fleet, "b", "db", 1, 20);
        scenario_run(fleet, MINUTES(1));
        assert_string_equal(place(fleet, "a", "web", (Resources){ 1, 30 * GIB }, false), "b");
        assert_string_equal(place(fleet, "a", "web", (Resources){ 1, 40 * GIB }, false), "b");
        assert_int_equal(booked_gib(fleet), 40);
        assert_string_equal(place(fleet, "c", "web", (Resources){ 1, 50 * GIB }, false), "a");
        assert_int_equal(booked_gib(fleet), 50);

        /* VMs without a name are different VMs. */
        (void) place(fleet, "a", "", (Resources){ 1, GIB }, false);
        (void) place(fleet, "a", "", (Resources){ 1, GIB }, false);
        assert_int_equal(booked_gib(fleet), 52);
}

TEST(a_vm_that_starts_takes_the_booking_with_its_name) {
        SCENARIO(1, STILL);

        (void) place(fleet, "a", "small", (Resources){ 1, 8 * GIB }, false);
        (void) place(fleet, "a", "web", (Resources){ 1, 16 * GIB }, false);
        scenario_start(fleet, "a", "web", 1, 4);
        assert_int_equal(booked_gib(fleet), 8);
}

/* --- SpareHosts= --- */

static Error lack_on(const TestFleet *fleet, const char *host) {
        Error what = { "" };

        (void) repair_lacks_spare_hosts(scenario_agent(fleet, host), &what);
        return what;
}

#define assert_lack(fleet, host, words)               \
        do {                                          \
                Error lack = lack_on(fleet, host);    \
                assert_contains(lack.message, words); \
        } while (0)

static bool lacks(const TestFleet *fleet, const char *host) {
        return lack_on(fleet, host).message[0] != '\0';
}

TEST(spare_hosts_are_judged_vm_by_vm) {
        SCENARIO(3, STILL "; Rules.SpareHosts=1");

        scenario_start(fleet, "a", "one", 1, 40);
        scenario_start(fleet, "b", "two", 1, 36);
        scenario_start(fleet, "c", "three", 1, 36);
        scenario_run(fleet, MINUTES(1));
        assert_lack(fleet, "a", "one (1 vCPU, 40G) couldn't start elsewhere");
        assert_lack(fleet, "b", "two");

        scenario_end(fleet, "three");
        scenario_run(fleet, MINUTES(1));
        assert_false(lacks(fleet, "a") || lacks(fleet, "b") || lacks(fleet, "c"));
}

TEST(spare_hosts_count_rules_and_plans_but_not_whether_a_vm_could_move) {
        SCENARIO(3, APART "; Rules.SpareHosts=1; VM app.Pin=yes; VM db1.Mechanisms=none");

        start_app_and_db(fleet);
        assert_false(lacks(fleet, "a"));

        scenario_start(fleet, "b", "db3", 1, 1);
        scenario_run(fleet, MINUTES(1));
        assert_lack(fleet, "a", "KeepApart=db");
}

TEST(a_second_lost_host_brings_its_own_vms) {
        SCENARIO(4, STILL "; Rules.SpareHosts=2");

        /* With a and b lost, c and d have 44 and 24 GiB free. */
        scenario_start(fleet, "a", "one", 1, 30);
        scenario_start(fleet, "c", "three", 1, 20);
        scenario_start(fleet, "d", "four", 1, 40);
        scenario_start(fleet, "b", "small", 1, 24);
        scenario_run(fleet, MINUTES(1));
        assert_false(lacks(fleet, "a"));

        scenario_end(fleet, "small");
        scenario_start(fleet, "b", "two", 1, 25);
        scenario_run(fleet, MINUTES(1));
        assert_lack(fleet, "a", "with this host and b lost");
}

/* With VMs of 33 GiB, three hosts have 93 free, which is more than one host has, and holds none of them. */
static void start_three_of(TestFleet *fleet, uint64_t gib) {
        scenario_start(fleet, "a", "one", 1, gib);
        scenario_start(fleet, "b", "two", 1, gib);
        scenario_start(fleet, "c", "three", 1, gib);
}

TEST(consolidation_empties_no_host_whose_gap_the_spare_needs) {
        for (uint64_t gib = 30; gib <= 33; gib += 3) {
                SCENARIO(4, "Rules.SpareHosts=1");

                start_three_of(fleet, gib);
                scenario_start(fleet, "d", "small", 1, 1);
                scenario_run(fleet, HOURS(12));
                assert_int_equal(scenario_busy_hosts(fleet), gib == 33 ? 4 : 3);
        }
}

TEST(a_host_is_awake_while_the_spare_needs_its_gap) {
        SCENARIO(4,
                 STILL "; Rules.SpareHosts=1; Power.Sleep=poweroff; Power.WakeMAC=00:00:5e:00:53:01; "
                       "Power.SpareRoom=0");

        start_three_of(fleet, 33);
        scenario_run(fleet, HOURS(12));
        assert_int_equal(scenario_host(fleet, "d")->sleep_attempts, 0);

        scenario_end(fleet, "three");
        scenario_start(fleet, "c", "smaller", 1, 30);
        scenario_run(fleet, HOURS(12));
        assert_false(scenario_host(fleet, "d")->powered);

        scenario_start(fleet, "c", "more", 1, 3);
        scenario_run(fleet, HOURS(12));
        assert_true(scenario_host(fleet, "d")->powered);
        assert_int_equal(scenario_host(fleet, "d")->sleep_attempts, 1);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(
                        a_drain_of_a_small_fleet_moves_as_many_vms_as_any_plan_can_and_breaks_no_rule),
                cmocka_unit_test(a_vm_leaves_its_best_target_to_one_that_has_no_other),
                cmocka_unit_test(no_alternate_target_can_win_room_that_the_plan_needs),
                cmocka_unit_test(a_pair_that_the_caller_rules_out_is_avoided_and_gives_the_refusal),
                cmocka_unit_test(a_move_that_is_open_keeps_its_room_and_its_rules),
                cmocka_unit_test(dormant_vms_take_turns_in_a_gap_that_the_running_ones_leave),
                cmocka_unit_test(a_large_fleet_with_hardly_any_room_to_spare_is_drained_whole),
                cmocka_unit_test(a_host_with_too_few_cpus_is_only_a_last_resort),
                cmocka_unit_test(consolidation_leaves_a_vm_where_it_has_its_cpus),
                cmocka_unit_test(placing_one_name_again_gives_the_same_answer_and_one_booking),
                cmocka_unit_test(placing_one_name_with_another_size_replaces_its_booking),
                cmocka_unit_test(a_vm_that_starts_takes_the_booking_with_its_name),
                cmocka_unit_test(spare_hosts_are_judged_vm_by_vm),
                cmocka_unit_test(spare_hosts_count_rules_and_plans_but_not_whether_a_vm_could_move),
                cmocka_unit_test(a_second_lost_host_brings_its_own_vms),
                cmocka_unit_test(consolidation_empties_no_host_whose_gap_the_spare_needs),
                cmocka_unit_test(a_host_is_awake_while_the_spare_needs_its_gap),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
