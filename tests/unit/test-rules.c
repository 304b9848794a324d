/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What limits a move: room, pins, labels and affinity rules, time windows, costs and huge pages. */

#include <errno.h>

#include "base/alloc.h"
#include "policy/agent.h"
#include "policy/fleet/spare-hosts.h"
#include "policy/host/annotations.h"
#include "policy/reasons/decision.h"
#include "policy/rules/rules.h"
#include "policy/settings/window.h"
#include "tests/unit/caps.h"
#include "tests/unit/scenario.h"

/* With this goal no VM moves for consolidation or balance. */
#define STILL "Policy.Goal=maintenance"

static void move(TestFleet *fleet, const char *vm, const char *host) {
        scenario_ask(fleet, scenario_where(fleet, vm), REQUEST_MOVE, vm, host, (RequestOptions){ 0 });
}

static void one_each(TestFleet *fleet) {
        scenario_start(fleet, "a", "vm-a", 2, 8);
        scenario_start(fleet, "b", "vm-b", 2, 8);
        scenario_start(fleet, "c", "vm-c", 2, 8);
}

/* --- Room --- */

TEST(two_offers_cannot_overfill_a_target_together) {
        SCENARIO(3, STILL "; Host.Memory=60G");

        scenario_start(fleet, "a", "one", 1, 40);
        scenario_start(fleet, "b", "two", 1, 40);
        scenario_run(fleet, MINUTES(1));
        move(fleet, "one", "c");
        move(fleet, "two", "c");
        scenario_run(fleet, MINUTES(5));
        assert_int_equal(scenario_count(fleet, "c"), 1);
}

TEST(a_small_host_keeps_its_least_reserve) {
        SCENARIO(2, "Host.Memory=0; Host.MemoryReserve=10%; Host.MemoryReserveMin=4G");

        scenario_step(fleet, "a", &(Event){ EVENT_HOST_UP, .host = { 4, 16 * GIB } }, NULL);
        scenario_step(fleet, "b", &(Event){ EVENT_HOST_UP, .host = { 4, 512 * GIB } }, NULL);
        assert_int_equal(scenario_agent(fleet, "a")->room.memory_bytes, 12 * GIB);
        assert_near((double) scenario_agent(fleet, "b")->room.memory_bytes / GIB, 460.8, 0.01);
}

TEST(a_stopped_autostart_vm_keeps_its_room) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "b", "boots", 1, 40);
        scenario_set_autostart(fleet, "boots");
        scenario_shut_off(fleet, "boots", false);
        scenario_start(fleet, "a", "web", 1, 32);
        scenario_run(fleet, MINUTES(1));
        scenario_refused(fleet, "web", "b", "24G");
}

TEST(a_plan_is_dropped_when_its_vm_is_resized_or_stopped) {
        SCENARIO(2, STILL "; Migration.Slots=1");

        scenario_start(fleet, "a", "first", 1, 30);
        scenario_start(fleet, "a", "stopped", 1, 1);
        TestVm *resized = scenario_start(fleet, "a", "resized", 1, 1);
        scenario_run(fleet, MINUTES(1));
        move(fleet, "first", "b");
        move(fleet, "stopped", "b");
        move(fleet, "resized", "b");
        scenario_run(fleet, SECONDS(5));
        resized->size.vcpus = 2;
        scenario_report(fleet, resized);
        scenario_end(fleet, "stopped");
        scenario_run(fleet, MINUTES(2));
        assert_int_equal(fleet->moves, 1);
        assert_int_equal(scenario_agent(fleet, "b")->booked.vcpus, 0);
}

TEST(consolidation_keeps_room_for_the_loss_of_a_host) {
        for (int spare = 0; spare <= 1; spare++) {
                SCENARIO(4, spare ? "Rules.SpareHosts=1" : "Rules.SpareHosts=0");

                one_each(fleet);
                scenario_start(fleet, "d", "vm-d", 12, 48);
                scenario_run(fleet, HOURS(12));
                /* They fill 1.125 hosts. */
                assert_int_equal(scenario_busy_hosts(fleet), 2 + spare);
        }
}

TEST(a_lack_of_spare_room_is_reported) {
        SCENARIO(2, "Rules.SpareHosts=1");
        Error what;

        scenario_start(fleet, "a", "one", 1, 40);
        scenario_run(fleet, MINUTES(1));
        assert_false(spare_hosts_are_lacking(scenario_agent(fleet, "a"), &what));
        scenario_start(fleet, "b", "two", 1, 40);
        scenario_run(fleet, MINUTES(1));
        assert_true(spare_hosts_are_lacking(scenario_agent(fleet, "a"), &what));
        assert_contains(what.message, "24G");
}

/* --- Pins, labels and ties --- */

TEST(a_pinned_vm_stays_and_another_host_is_emptied) {
        SCENARIO(3, "VM vm-[ab].Pin=yes");

        one_each(fleet);
        scenario_run(fleet, HOURS(12));
        assert_int_equal(scenario_count(fleet, "c"), 0);
        scenario_refused(fleet, "vm-a", "b", "Pin=yes");
}

TEST(a_vm_on_the_wrong_host_is_moved_to_one_with_its_label) {
        SCENARIO(3, STILL "; VM db.Hosts=SSD, z");

        scenario_configure(fleet, "c", "Host.Labels=rack1 ssd");
        scenario_start(fleet, "a", "db", 1, 1);
        scenario_run(fleet, MINUTES(2));
        assert_string_equal(scenario_where(fleet, "db"), "c");
        scenario_refused(fleet, "db", "b", "Hosts=ssd z");
}

TEST(two_vms_kept_apart_cannot_land_on_one_host_at_once) {
        SCENARIO(3, STILL "; VM dns-*.KeepApart=dns");

        scenario_start(fleet, "a", "dns-1", 1, 8);
        scenario_start(fleet, "b", "dns-2", 1, 8);
        scenario_run(fleet, MINUTES(1));
        move(fleet, "dns-1", "c");
        move(fleet, "dns-2", "c");
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(fleet->moves, 1);
}

TEST(consolidation_keeps_hard_and_soft_rules_and_a_drain_only_hard_ones) {
        for (int hard = 0; hard <= 1; hard++) {
                SCENARIO(3, hard ? "VM.KeepApart=all" : "VM.PreferApart=all");

                one_each(fleet);
                scenario_run(fleet, HOURS(12));
                assert_int_equal(fleet->moves, 0);
                scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
                scenario_run(fleet, HOURS(1));
                assert_int_equal(fleet->moves, !hard);
        }
}

TEST(a_broken_rule_is_reported_and_repaired_by_the_cheaper_move) {
        SCENARIO(2, "Agent.Mode=advise; VM dns-*.KeepApart=dns; VM dns-1.Priority=5");

        scenario_start(fleet, "a", "dns-1", 1, 1);
        scenario_start(fleet, "a", "dns-2", 1, 1);
        scenario_run(fleet, MINUTES(5));

        const Decision *decision = decision_in_force(scenario_agent(fleet, "a"), REASON_REPAIR);
        assert_string_equal(decision->outcome, "advised");
        assert_contains(decision->explanation, "KeepApart=dns");
        assert_int_equal(fleet->moves, 0);

        scenario_configure(fleet, NULL, "Agent.Mode=act");
        scenario_run(fleet, HOURS(12));
        assert_string_equal(scenario_where(fleet, "dns-2"), "b");
        assert_int_equal(fleet->moves, 1);
        assert_null(decision_in_force(scenario_agent(fleet, "a"), REASON_REPAIR));
}

TEST(a_soft_rule_is_repaired_only_for_a_vm_that_will_last) {
        SCENARIO(2, STILL "; VM old-*.PreferApart=old; VM new-*.PreferApart=new; Policy.RestartGrace=0");

        for (int i = 0; i < 20; i++) {
                _cleanup_free_ char *name = xasprintf("new-%d", 100 + i);

                scenario_start_aged(fleet, "a", name, 1, 1, 0);
                scenario_run(fleet, MINUTES(5));
                scenario_end(fleet, name);
        }
        scenario_start(fleet, "a", "old-1", 1, 1);
        scenario_start(fleet, "a", "old-2", 1, 1);
        scenario_start_aged(fleet, "a", "new-1", 1, 1, 0);
        scenario_start_aged(fleet, "a", "new-2", 1, 1, 0);
        scenario_run(fleet, MINUTES(3));
        assert_int_equal(scenario_vm(fleet, "old-1")->moves + scenario_vm(fleet, "old-2")->moves, 1);
        assert_int_equal(fleet->moves, 1);
}

TEST(the_smaller_part_of_a_split_group_joins_the_larger) {
        SCENARIO(2, STILL "; VM app-*.KeepWith=app");

        scenario_start(fleet, "a", "app-1", 1, 1);
        scenario_start(fleet, "b", "app-2", 1, 1);
        scenario_start(fleet, "b", "app-3", 1, 1);
        scenario_run(fleet, HOURS(6));
        assert_int_equal(scenario_count(fleet, "b"), 3);
        assert_int_equal(fleet->moves, 1);
}

TEST(the_larger_part_moves_if_the_smaller_cannot) {
        SCENARIO(2, STILL "; VM app-*.KeepWith=app; VM app-1.Pin=yes");

        scenario_start(fleet, "a", "app-1", 1, 1);
        scenario_start(fleet, "b", "app-2", 1, 1);
        scenario_start(fleet, "b", "app-3", 1, 1);
        scenario_run(fleet, HOURS(6));
        assert_int_equal(scenario_count(fleet, "a"), 3);
}

TEST(a_group_moves_as_one) {
        SCENARIO(4, STILL "; VM app-*.KeepWith=app");

        scenario_start(fleet, "a", "app-1", 1, 16);
        scenario_start(fleet, "a", "app-2", 1, 16);
        scenario_start(fleet, "b", "filler", 1, 40);
        scenario_run(fleet, MINUTES(1));
        move(fleet, "app-1", "d");
        scenario_run(fleet, MINUTES(2));
        assert_int_equal(scenario_count(fleet, "d"), 2);

        scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        scenario_ask(fleet, "d", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, HOURS(6));
        assert_int_equal(scenario_count(fleet, "c"), 2);
        assert_int_equal(fleet->moves, 4);
}

TEST(consolidation_keeps_a_group_together) {
        SCENARIO(3, "VM app-*.KeepWith=app; VM big-*.Pin=yes");

        scenario_start(fleet, "a", "app-1", 1, 8);
        scenario_start(fleet, "a", "app-2", 1, 8);
        scenario_start(fleet, "b", "big-1", 1, 54);
        scenario_start(fleet, "c", "big-2", 1, 20);
        scenario_run(fleet, HOURS(12));
        assert_int_equal(scenario_count(fleet, "c"), 3);
        assert_int_equal(fleet->moves, 2);
}

/* --- Time --- */

static usec_t wait_at(const char *windows, usec_t since_monday_usec) {
        usec_t wait_usec = 1;

        assert_int_equal(windows_wait(windows, SCENARIO_START_USEC + since_monday_usec, &wait_usec, NULL),
                         0);
        return wait_usec;
}

TEST(a_window_belongs_to_the_day_on_which_it_opens) {
        const char *nights = "Mon-Fri 22:00-06:00";

        assert_int_equal(wait_at(nights, HOURS(3)), HOURS(19));
        assert_int_equal(wait_at(nights, HOURS(24 + 3)), 0);
        assert_int_equal(wait_at(nights, HOURS(5 * 24 + 5)), 0);
        assert_int_equal(wait_at(nights, HOURS(5 * 24 + 6)), HOURS(64));
        assert_int_equal(wait_at(" saturday..SUN ,1:30 - 2:00", HOURS(1)), MINUTES(30));
        assert_int_equal(wait_at("Sat-Mon", HOURS(23)), 0);
        assert_int_equal(wait_at("", 0), 0);
}

TEST(a_wrong_window_is_an_error) {
        static const char *const texts[] = { "Mon-",   "25:00-26:00", "10:00",    "10:00-10:00",
                                             "Funday", "Mon 9-17",    "Mon,,Tue", "9:60-10:00" };
        Error error;

        for (size_t i = 0; i < ELEMENTSOF(texts); i++) {
                assert_int_equal(windows_wait(texts[i], 0, &(usec_t){ 0 }, &error), -EINVAL);
                assert_contains(error.message, texts[i]);
        }
}

TEST(consolidation_waits_for_its_window_in_local_time) {
        SCENARIO(3, "Rules.MoveWindows=22:00-23:00");

        LIST_FOREACH(const TestHost, host, fleet->hosts)
                scenario_step(fleet,
                              host->name,
                              &(Event){ EVENT_HOST_UP, .host = { .cpus = 16, .utc_offset_seconds = -3600 } },
                              NULL);
        one_each(fleet);
        scenario_run(fleet, HOURS(23) - 1);
        assert_int_equal(fleet->moves, 0);
        scenario_run(fleet, MINUTES(5));
        assert_int_equal(fleet->moves, 1);
}

TEST(a_window_opens_when_the_local_time_is_set_into_it) {
        SCENARIO(3, "Rules.MoveWindows=22:00-23:00");

        one_each(fleet);
        scenario_run(fleet, HOURS(12) + MINUTES(17));
        assert_int_equal(fleet->moves, 0);

        LIST_FOREACH(const TestHost, host, fleet->hosts) {
                HostInfo info = host->agent->host;

                info.utc_offset_seconds = 10 * INT64_C(3600);
                scenario_step(fleet, host->name, &(Event){ EVENT_HOST_UP, .host = info }, NULL);
        }
        scenario_run(fleet, MINUTES(2));
        assert_int_equal(fleet->moves, 1);
}

TEST(no_more_moves_start_in_an_hour_than_the_cap) {
        SCENARIO(3, "Rules.MaxMovesPerHour=2; VM big-*.Pin=yes");

        scenario_start(fleet, "b", "big-1", 1, 8);
        scenario_start(fleet, "c", "big-2", 1, 8);
        for (char name[] = "web-0"; name[4] < '5'; name[4]++)
                scenario_start(fleet, "a", name, 1, 1);
        while (fleet->moves == 0 && fleet->now_usec < SCENARIO_START_USEC + HOURS(12))
                scenario_run(fleet, MINUTES(1));
        for (unsigned moves = 2; moves <= 6; moves += 2) {
                scenario_run(fleet, MINUTES(moves == 2 ? 55 : 60));
                assert_int_equal(fleet->moves, MIN(moves, 5));
        }
}

TEST(a_vm_rests_after_it_arrives_even_across_a_restart) {
        SCENARIO(2, STILL "; Rules.Rest=3h");

        scenario_start(fleet, "a", "db", 1, 1);
        scenario_run(fleet, MINUTES(1));
        move(fleet, "db", "b");
        scenario_run(fleet, MINUTES(1));
        scenario_restart_agent(fleet, "b");
        scenario_configure(fleet, NULL, "VM db.Hosts=a");
        scenario_run(fleet, MINUTES(175));
        assert_string_equal(scenario_where(fleet, "db"), "b");
        scenario_run(fleet, MINUTES(10));
        assert_string_equal(scenario_where(fleet, "db"), "a");
}

/* --- Costs --- */

static double charge_of(const TestFleet *fleet, const char *name) {
        const Agent *agent = scenario_agent(fleet, scenario_where(fleet, name));

        return annotations_charge_seconds(agent, agent_vm(agent, name));
}

TEST(costs_add_up_expire_and_travel) {
        SCENARIO(2, STILL "; VM.Priority=2");

        scenario_start(fleet, "a", "db", 1, 30);
        scenario_run(fleet, MINUTES(1));
        scenario_set_cost(fleet, "db", "one", HOURS(9), 0);
        scenario_set_cost(fleet, "db", "one", HOURS(1), 0);
        move(fleet, "db", "b");
        scenario_run(fleet, SECONDS(10));
        scenario_set_cost(fleet, "db", "two", HOURS(2), MINUTES(10));
        scenario_run(fleet, MINUTES(9));
        scenario_restart_agent(fleet, "b");
        assert_near(charge_of(fleet, "db"), 1800 + 3 * 3600, 0);
        assert_int_equal(annotations_of(scenario_agent(fleet, "b"), "db")->disturbances, 1);
        assert_null(annotations_entry(scenario_agent(fleet, "a"), "db"));

        scenario_run(fleet, MINUTES(2));
        assert_near(charge_of(fleet, "db"), 1800 + 3600, 0);
        scenario_set_cost(fleet, "db", "one", 0, 0);
        assert_near(charge_of(fleet, "db"), 1800, 0);
}

TEST(costs_choose_who_is_disturbed_and_can_outweigh_the_gain) {
        SCENARIO(3, "");

        one_each(fleet);
        scenario_set_cost(fleet, "vm-a", "x", 30 * USEC_PER_DAY, 0);
        scenario_set_cost(fleet, "vm-b", "x", 30 * USEC_PER_DAY, 2 * USEC_PER_DAY);
        scenario_set_cost(fleet, "vm-c", "x", 30 * USEC_PER_DAY, 0);
        scenario_run(fleet, HOURS(47));
        assert_int_equal(fleet->moves, 0);
        scenario_run(fleet, HOURS(12));
        assert_int_equal(scenario_count(fleet, "b"), 0);
}

TEST(costs_are_bounded_and_a_hold_can_come_too_late) {
        SCENARIO(2, STILL);
        RequestOptions options = { .cost_name = "one too many", .cost_usec = 1 };
        Event event = { EVENT_REQUEST, "db", .options = &options, .request = REQUEST_COST };

        scenario_start(fleet, "a", "db", 1, 30);
        for (int i = 0; i < COSTS_PER_VM_MAX; i++) {
                _cleanup_free_ char *name = xasprintf("cost-%d", i);

                scenario_set_cost(fleet, "db", name, 1, 0);
        }
        Answer reply;
        assert_int_equal(scenario_step(fleet, "a", &event, &reply), -EINVAL);
        assert_contains(reply.error.message, "64");

        g_autofree char *long_name = g_strnfill(COST_NAME_MAX + 1, 'x');
        options.cost_name = long_name;
        assert_int_equal(scenario_step(fleet, "a", &event, &reply), -EINVAL);
        assert_contains(reply.error.message, "128");

        move(fleet, "db", "b");
        scenario_run(fleet, SECONDS(5));
        options = (RequestOptions){ .cost_name = "cost-0", .cost_usec = COST_HOLD };
        assert_int_equal(scenario_step(fleet, "a", &event, NULL), -EBUSY);
}

static void set_memory(TestFleet *fleet, const char *name, uint64_t gib, uint64_t huge_gib) {
        TestHost *host = scenario_host(fleet, name);

        host->info.memory_bytes = gib * GIB;
        host->info.huge_page_bytes = huge_gib * GIB;
        (void) scenario_step(fleet, name, &(Event){ EVENT_HOST_UP, .host = host->info }, NULL);
}

static void start_in_huge_pages(TestFleet *fleet, const char *name, uint64_t gib) {
        _cleanup_free_ char *bytes = xasprintf("%" G_GUINT64_FORMAT, (guint64) (gib * GIB));
        TestVm *vm = scenario_start(fleet, "a", name, 1, gib);

        needs_add(&vm->needs, NEED_HUGE_PAGES, "2048", bytes);
        scenario_report(fleet, vm);
}

static bool could_go_to_b(TestFleet *fleet, const char *vm) {
        uint64_t id = scenario_ask(fleet, "a", REQUEST_TRIAL, vm, "b", (RequestOptions){ 0 });

        scenario_run(fleet, SECONDS(5));
        return agent_move(scenario_agent(fleet, "a"), id)->outcome == OUTCOME_POSSIBLE;
}

TEST(a_hosts_huge_pages_are_room_only_for_vms_that_use_them) {
        SCENARIO(2, STILL);

        /* 40 GiB, less 32 of huge pages and a reserve of 5%, leave 6. */
        scenario_configure(fleet, "b", "Host.Memory=0");
        set_memory(fleet, "b", 40, 32);
        scenario_start(fleet, "a", "small", 1, 6);
        scenario_start(fleet, "a", "large", 1, 7);
        start_in_huge_pages(fleet, "huge", 32);
        scenario_run(fleet, MINUTES(1));

        assert_true(could_go_to_b(fleet, "small"));
        assert_true(could_go_to_b(fleet, "huge"));
        scenario_refused(fleet, "large", "b", "room for 6G beside its 32G of huge pages");
}

TEST(huge_pages_are_not_booked_twice) {
        SCENARIO(2, STILL);

        set_memory(fleet, "b", 128, 24);
        start_in_huge_pages(fleet, "first", 16);
        start_in_huge_pages(fleet, "second", 16);
        scenario_run(fleet, MINUTES(1));
        move(fleet, "first", "b");
        scenario_run(fleet, SECONDS(1));
        scenario_refused(fleet, "second", "b", "8G of huge pages that are neither used nor booked");
}

TEST(a_configured_link_speed_replaces_the_kernels_until_it_is_removed) {
        SCENARIO(2, STILL);
        const Peer *peer = agent_peer(scenario_agent(fleet, "a"), "b");

        scenario_configure(fleet, "a", "Migration.LinkSpeed=119M");
        assert_int_equal(peer->link.bytes_per_sec, 119 * MIB);
        (void) scenario_step(
                fleet, "a", &(Event){ EVENT_PEER_LINK, .peer = "b", .link = { true, 5 * GIB } }, NULL);
        assert_int_equal(peer->link.bytes_per_sec, 119 * MIB);
        scenario_configure(fleet, "a", "Migration.LinkSpeed=0");
        assert_int_equal(peer->link.bytes_per_sec, 5 * GIB);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(two_offers_cannot_overfill_a_target_together),
                cmocka_unit_test(a_small_host_keeps_its_least_reserve),
                cmocka_unit_test(a_stopped_autostart_vm_keeps_its_room),
                cmocka_unit_test(a_plan_is_dropped_when_its_vm_is_resized_or_stopped),
                cmocka_unit_test(consolidation_keeps_room_for_the_loss_of_a_host),
                cmocka_unit_test(a_lack_of_spare_room_is_reported),
                cmocka_unit_test(a_pinned_vm_stays_and_another_host_is_emptied),
                cmocka_unit_test(a_vm_on_the_wrong_host_is_moved_to_one_with_its_label),
                cmocka_unit_test(two_vms_kept_apart_cannot_land_on_one_host_at_once),
                cmocka_unit_test(consolidation_keeps_hard_and_soft_rules_and_a_drain_only_hard_ones),
                cmocka_unit_test(a_broken_rule_is_reported_and_repaired_by_the_cheaper_move),
                cmocka_unit_test(a_soft_rule_is_repaired_only_for_a_vm_that_will_last),
                cmocka_unit_test(the_smaller_part_of_a_split_group_joins_the_larger),
                cmocka_unit_test(the_larger_part_moves_if_the_smaller_cannot),
                cmocka_unit_test(a_group_moves_as_one),
                cmocka_unit_test(consolidation_keeps_a_group_together),
                cmocka_unit_test(a_window_belongs_to_the_day_on_which_it_opens),
                cmocka_unit_test(a_wrong_window_is_an_error),
                cmocka_unit_test(consolidation_waits_for_its_window_in_local_time),
                cmocka_unit_test(a_window_opens_when_the_local_time_is_set_into_it),
                cmocka_unit_test(no_more_moves_start_in_an_hour_than_the_cap),
                cmocka_unit_test(a_vm_rests_after_it_arrives_even_across_a_restart),
                cmocka_unit_test(costs_add_up_expire_and_travel),
                cmocka_unit_test(costs_choose_who_is_disturbed_and_can_outweigh_the_gain),
                cmocka_unit_test(costs_are_bounded_and_a_hold_can_come_too_late),
                cmocka_unit_test(a_hosts_huge_pages_are_room_only_for_vms_that_use_them),
                cmocka_unit_test(huge_pages_are_not_booked_twice),
                cmocka_unit_test(a_configured_link_speed_replaces_the_kernels_until_it_is_removed),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
