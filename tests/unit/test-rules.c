/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include <errno.h>

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "policy/rules/rules.h"
#include "policy/settings/window.h"
#include "tests/unit/caps.h"
#include "tests/unit/stage.h"

#define STILL "Policy.Goal=maintenance"

static void move(Stage *stage, const char *vm, const char *host) {
        stage_ask(stage, stage_where(stage, vm), REQUEST_MOVE, vm, host, (RequestOptions){ 0 });
}

static void one_each(Stage *stage) {
        stage_start(stage, "a", "vm-a", 2, 8);
        stage_start(stage, "b", "vm-b", 2, 8);
        stage_start(stage, "c", "vm-c", 2, 8);
}

/* --- Room --- */

TEST(two_offers_cannot_overfill_a_target_together) {
        STAGE(3, STILL "; Host.Memory=60G");

        stage_start(stage, "a", "one", 1, 40);
        stage_start(stage, "b", "two", 1, 40);
        stage_run(stage, MINUTES(1));
        move(stage, "one", "c");
        move(stage, "two", "c");
        stage_run(stage, MINUTES(5));
        assert_int_equal(stage_count(stage, "c"), 1);
}

TEST(a_small_host_keeps_its_least_reserve) {
        STAGE(2, "Host.Memory=0; Host.MemoryReserve=10%; Host.MemoryReserveMin=4G");

        stage_step(stage, "a", &(Event){ EVENT_HOST_UP, .host = { 4, 16 * GIB } }, NULL);
        stage_step(stage, "b", &(Event){ EVENT_HOST_UP, .host = { 4, 512 * GIB } }, NULL);
        assert_int_equal(stage_agent(stage, "a")->room.memory_bytes, 12 * GIB);
        assert_near((double) stage_agent(stage, "b")->room.memory_bytes / GIB, 460.8, 0.01);
}

TEST(a_stopped_autostart_vm_keeps_its_room) {
        STAGE(2, STILL);

        stage_start(stage, "b", "boots", 1, 40)->autostart = true;
        stage_shut_off(stage, "boots", false);
        stage_start(stage, "a", "web", 1, 32);
        stage_run(stage, MINUTES(1));
        stage_refused(stage, "web", "b", "24G");
}

TEST(a_plan_is_dropped_when_its_vm_is_resized_or_stopped) {
        STAGE(2, STILL "; Migration.Slots=1");

        stage_start(stage, "a", "first", 1, 30);
        stage_start(stage, "a", "stopped", 1, 1);
        Actor *resized = stage_start(stage, "a", "resized", 1, 1);
        stage_run(stage, MINUTES(1));
        move(stage, "first", "b");
        move(stage, "stopped", "b");
        move(stage, "resized", "b");
        stage_run(stage, SECONDS(5));
        resized->size.vcpus = 2;
        stage_report(stage, resized);
        stage_end(stage, "stopped");
        stage_run(stage, MINUTES(2));
        assert_int_equal(stage->moves, 1);
        assert_int_equal(stage_agent(stage, "b")->booked.vcpus, 0);
}

TEST(consolidation_keeps_room_for_the_loss_of_a_host) {
        for (int spare = 0; spare <= 1; spare++) {
                STAGE(4, spare ? "Rules.SpareHosts=1" : "Rules.SpareHosts=0");

                one_each(stage);
                stage_start(stage, "d", "vm-d", 12, 48);
                stage_run(stage, HOURS(12));
                /* They fill 1.125 hosts. */
                assert_int_equal(stage_busy_hosts(stage), 2 + spare);
        }
}

TEST(a_lack_of_spare_room_is_reported) {
        STAGE(2, "Rules.SpareHosts=1");
        Error what;

        stage_start(stage, "a", "one", 1, 40);
        stage_run(stage, MINUTES(1));
        assert_false(rules_lack_spare(stage_agent(stage, "a"), &what));
        stage_start(stage, "b", "two", 1, 40);
        stage_run(stage, MINUTES(1));
        assert_true(rules_lack_spare(stage_agent(stage, "a"), &what));
        assert_contains(what.message, "24G");
}

/* --- Pins, labels and ties --- */

TEST(a_pinned_vm_stays_and_another_host_is_emptied) {
        STAGE(3, "VM vm-[ab].Pin=yes");

        one_each(stage);
        stage_run(stage, HOURS(12));
        assert_int_equal(stage_count(stage, "c"), 0);
        stage_refused(stage, "vm-a", "b", "Pin=yes");
}

TEST(a_vm_on_the_wrong_host_is_moved_to_one_with_its_label) {
        STAGE(3, STILL "; VM db.Hosts=SSD, z");

        stage_configure(stage, "c", "Host.Labels=rack1 ssd");
        stage_start(stage, "a", "db", 1, 1);
        stage_run(stage, MINUTES(2));
        assert_string_equal(stage_where(stage, "db"), "c");
        stage_refused(stage, "db", "b", "Hosts=ssd z");
}

TEST(two_vms_kept_apart_cannot_land_on_one_host_at_once) {
        STAGE(3, STILL "; VM dns-*.KeepApart=dns");

        stage_start(stage, "a", "dns-1", 1, 8);
        stage_start(stage, "b", "dns-2", 1, 8);
        stage_run(stage, MINUTES(1));
        move(stage, "dns-1", "c");
        move(stage, "dns-2", "c");
        stage_run(stage, MINUTES(1));
        assert_int_equal(stage->moves, 1);
}

TEST(consolidation_keeps_hard_and_soft_rules_and_a_drain_only_hard_ones) {
        for (int hard = 0; hard <= 1; hard++) {
                STAGE(3, hard ? "VM.KeepApart=all" : "VM.PreferApart=all");

                one_each(stage);
                stage_run(stage, HOURS(12));
                assert_int_equal(stage->moves, 0);
                stage_ask(stage, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
                stage_run(stage, HOURS(1));
                assert_int_equal(stage->moves, !hard);
        }
}

TEST(a_broken_rule_is_reported_and_repaired_by_the_cheaper_move) {
        STAGE(2, "Agent.Mode=advise; VM dns-*.KeepApart=dns; VM dns-1.Priority=5");

        stage_start(stage, "a", "dns-1", 1, 1);
        stage_start(stage, "a", "dns-2", 1, 1);
        stage_run(stage, MINUTES(5));

        const Decision *decision = reasons_decision(stage_agent(stage, "a"), REASON_REPAIR);
        assert_string_equal(decision->outcome, "advised");
        assert_contains(decision->explanation, "KeepApart=dns");
        assert_int_equal(stage->moves, 0);

        stage_configure(stage, NULL, "Agent.Mode=act");
        stage_run(stage, HOURS(12));
        assert_string_equal(stage_where(stage, "dns-2"), "b");
        assert_int_equal(stage->moves, 1);
        assert_null(reasons_decision(stage_agent(stage, "a"), REASON_REPAIR));
}

TEST(a_soft_rule_is_repaired_only_for_a_vm_that_will_last) {
        STAGE(2, STILL "; VM old-*.PreferApart=old; VM new-*.PreferApart=new");

        stage_start(stage, "a", "old-1", 1, 1);
        stage_start(stage, "a", "old-2", 1, 1);
        stage_start_aged(stage, "a", "new-1", 1, 1, 0);
        stage_start_aged(stage, "a", "new-2", 1, 1, 0);
        stage_run(stage, MINUTES(3));
        assert_int_equal(stage_actor(stage, "old-1")->moves + stage_actor(stage, "old-2")->moves, 1);
        assert_int_equal(stage->moves, 1);
}

TEST(the_smaller_part_of_a_split_group_joins_the_larger) {
        STAGE(2, STILL "; VM app-*.KeepWith=app");

        stage_start(stage, "a", "app-1", 1, 1);
        stage_start(stage, "b", "app-2", 1, 1);
        stage_start(stage, "b", "app-3", 1, 1);
        stage_run(stage, HOURS(6));
        assert_int_equal(stage_count(stage, "b"), 3);
        assert_int_equal(stage->moves, 1);
}

TEST(the_larger_part_moves_if_the_smaller_cannot) {
        STAGE(2, STILL "; VM app-*.KeepWith=app; VM app-1.Pin=yes");

        stage_start(stage, "a", "app-1", 1, 1);
        stage_start(stage, "b", "app-2", 1, 1);
        stage_start(stage, "b", "app-3", 1, 1);
        stage_run(stage, HOURS(6));
        assert_int_equal(stage_count(stage, "a"), 3);
}

TEST(a_group_moves_as_one) {
        STAGE(4, STILL "; VM app-*.KeepWith=app");

        stage_start(stage, "a", "app-1", 1, 16);
        stage_start(stage, "a", "app-2", 1, 16);
        stage_start(stage, "b", "filler", 1, 40);
        stage_run(stage, MINUTES(1));
        move(stage, "app-1", "d");
        stage_run(stage, MINUTES(2));
        assert_int_equal(stage_count(stage, "d"), 2);

        stage_ask(stage, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        stage_run(stage, MINUTES(1));
        stage_ask(stage, "d", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        stage_run(stage, HOURS(6));
        assert_int_equal(stage_count(stage, "c"), 2);
        assert_int_equal(stage->moves, 4);
}

TEST(consolidation_keeps_a_group_together) {
        STAGE(3, "VM app-*.KeepWith=app; VM big-*.Pin=yes");

        stage_start(stage, "a", "app-1", 1, 8);
        stage_start(stage, "a", "app-2", 1, 8);
        stage_start(stage, "b", "big-1", 1, 54);
        stage_start(stage, "c", "big-2", 1, 20);
        stage_run(stage, HOURS(12));
        assert_int_equal(stage_count(stage, "c"), 3);
        assert_int_equal(stage->moves, 2);
}

/* --- Time --- */

static usec_t wait_at(const char *windows, usec_t since_monday_usec) {
        usec_t wait_usec = 1;

        assert_int_equal(windows_wait(windows, STAGE_BEGINS_USEC + since_monday_usec, &wait_usec, NULL), 0);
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
        STAGE(3, "Rules.MoveWindows=22:00-23:00");

        LIST_FOREACH(const StageHost, host, stage->hosts)
                stage_step(stage,
                           host->name,
                           &(Event){ EVENT_HOST_UP, .host = { .cpus = 16, .utc_offset_seconds = -3600 } },
                           NULL);
        one_each(stage);
        stage_run(stage, HOURS(23) - 1);
        assert_int_equal(stage->moves, 0);
        stage_run(stage, MINUTES(5));
        assert_int_equal(stage->moves, 1);
}

TEST(no_more_moves_start_in_an_hour_than_the_cap) {
        STAGE(3, "Rules.MaxMovesPerHour=2; VM big-*.Pin=yes");

        stage_start(stage, "b", "big-1", 1, 8);
        stage_start(stage, "c", "big-2", 1, 8);
        for (char name[] = "web-0"; name[4] < '5'; name[4]++)
                stage_start(stage, "a", name, 1, 1);
        while (stage->moves == 0 && stage->now_usec < STAGE_BEGINS_USEC + HOURS(12))
                stage_run(stage, MINUTES(1));
        for (unsigned moves = 2; moves <= 6; moves += 2) {
                stage_run(stage, MINUTES(moves == 2 ? 55 : 60));
                assert_int_equal(stage->moves, MIN(moves, 5));
        }
}

TEST(a_vm_rests_after_it_arrives_even_across_a_restart) {
        STAGE(2, STILL "; Rules.Rest=3h");

        stage_start(stage, "a", "db", 1, 1);
        stage_run(stage, MINUTES(1));
        move(stage, "db", "b");
        stage_run(stage, MINUTES(1));
        stage_restart_agent(stage, "b");
        stage_configure(stage, NULL, "VM db.Hosts=a");
        stage_run(stage, MINUTES(175));
        assert_string_equal(stage_where(stage, "db"), "b");
        stage_run(stage, MINUTES(10));
        assert_string_equal(stage_where(stage, "db"), "a");
}

/* --- Costs --- */

static double charge_of(const Stage *stage, const char *name) {
        const Agent *agent = stage_agent(stage, stage_where(stage, name));

        return annotations_charge_seconds(agent, agent_vm(agent, name));
}

TEST(costs_add_up_expire_and_travel) {
        STAGE(2, STILL "; VM.Priority=2");

        stage_start(stage, "a", "db", 1, 30);
        stage_run(stage, MINUTES(1));
        stage_set_cost(stage, "db", "one", HOURS(9), 0);
        stage_set_cost(stage, "db", "one", HOURS(1), 0);
        move(stage, "db", "b");
        stage_run(stage, SECONDS(10));
        stage_set_cost(stage, "db", "two", HOURS(2), MINUTES(10));
        stage_run(stage, MINUTES(9));
        stage_restart_agent(stage, "b");
        assert_near(charge_of(stage, "db"), 1800 + 3 * 3600, 0);
        assert_int_equal(annotations_of(stage_agent(stage, "b"), "db")->disturbances, 1);
        assert_null(annotations_entry(stage_agent(stage, "a"), "db"));

        stage_run(stage, MINUTES(2));
        assert_near(charge_of(stage, "db"), 1800 + 3600, 0);
        stage_set_cost(stage, "db", "one", 0, 0);
        assert_near(charge_of(stage, "db"), 1800, 0);
}

TEST(costs_choose_who_is_disturbed_and_can_outweigh_the_gain) {
        STAGE(3, "");

        one_each(stage);
        stage_set_cost(stage, "vm-a", "x", 30 * USEC_PER_DAY, 0);
        stage_set_cost(stage, "vm-b", "x", 30 * USEC_PER_DAY, 2 * USEC_PER_DAY);
        stage_set_cost(stage, "vm-c", "x", 30 * USEC_PER_DAY, 0);
        stage_run(stage, HOURS(47));
        assert_int_equal(stage->moves, 0);
        stage_run(stage, HOURS(12));
        assert_int_equal(stage_count(stage, "b"), 0);
}

TEST(costs_are_bounded_and_a_hold_can_come_too_late) {
        STAGE(2, STILL);
        RequestOptions terms = { .cost_name = "one too many", .cost_usec = 1 };
        Event event = { EVENT_REQUEST, "db", .options = &terms, .request = REQUEST_COST };

        stage_start(stage, "a", "db", 1, 30);
        for (int i = 0; i < COSTS_PER_VM_MAX; i++) {
                _cleanup_free_ char *name = xasprintf("cost-%d", i);

                stage_set_cost(stage, "db", name, 1, 0);
        }
        Answer reply;
        assert_int_equal(stage_step(stage, "a", &event, &reply), -EINVAL);
        assert_contains(reply.error.message, "64");

        g_autofree char *long_name = g_strnfill(COST_NAME_MAX + 1, 'x');
        terms.cost_name = long_name;
        assert_int_equal(stage_step(stage, "a", &event, &reply), -EINVAL);
        assert_contains(reply.error.message, "128");

        move(stage, "db", "b");
        stage_run(stage, SECONDS(5));
        terms = (RequestOptions){ .cost_name = "cost-0", .cost_usec = COST_HOLD };
        assert_int_equal(stage_step(stage, "a", &event, NULL), -EBUSY);
}

static void set_memory(Stage *stage, const char *name, uint64_t gib, uint64_t huge_gib) {
        StageHost *host = stage_host(stage, name);

        host->info.memory_bytes = gib * GIB;
        host->info.huge_page_bytes = huge_gib * GIB;
        (void) stage_step(stage, name, &(Event){ EVENT_HOST_UP, .host = host->info }, NULL);
}

static void start_in_huge_pages(Stage *stage, const char *name, uint64_t gib) {
        _cleanup_free_ char *bytes = xasprintf("%" G_GUINT64_FORMAT, (guint64) (gib * GIB));
        Actor *actor = stage_start(stage, "a", name, 1, gib);

        needs_add(&actor->needs, NEED_HUGE_PAGES, "2048", bytes);
        stage_report(stage, actor);
}

static bool could_go_to_b(Stage *stage, const char *vm) {
        uint64_t id = stage_ask(stage, "a", REQUEST_TRIAL, vm, "b", (RequestOptions){ 0 });

        stage_run(stage, SECONDS(5));
        return agent_move(stage_agent(stage, "a"), id)->outcome == OUTCOME_POSSIBLE;
}

TEST(a_hosts_huge_pages_are_room_only_for_vms_that_use_them) {
        STAGE(2, STILL);

        /* 40 GiB, less 32 of huge pages and a reserve of 5%, leave 6. */
        stage_configure(stage, "b", "Host.Memory=0");
        set_memory(stage, "b", 40, 32);
        stage_start(stage, "a", "small", 1, 6);
        stage_start(stage, "a", "large", 1, 7);
        start_in_huge_pages(stage, "huge", 32);
        stage_run(stage, MINUTES(1));

        assert_true(could_go_to_b(stage, "small"));
        assert_true(could_go_to_b(stage, "huge"));
        stage_refused(stage, "large", "b", "room for 6G beside its 32G of huge pages");
}

TEST(huge_pages_are_not_booked_twice) {
        STAGE(2, STILL);

        set_memory(stage, "b", 128, 24);
        start_in_huge_pages(stage, "first", 16);
        start_in_huge_pages(stage, "second", 16);
        stage_run(stage, MINUTES(1));
        move(stage, "first", "b");
        stage_run(stage, SECONDS(1));
        stage_refused(stage, "second", "b", "8G of huge pages that are neither used nor booked");
}

TEST(a_configured_link_speed_replaces_the_kernels_until_it_is_removed) {
        STAGE(2, STILL);
        const Peer *peer = agent_peer(stage_agent(stage, "a"), "b");

        stage_configure(stage, "a", "Migration.LinkSpeed=119M");
        assert_int_equal(peer->link.bytes_per_sec, 119 * MIB);
        (void) stage_step(
                stage, "a", &(Event){ EVENT_PEER_LINK, .peer = "b", .link = { true, 5 * GIB } }, NULL);
        assert_int_equal(peer->link.bytes_per_sec, 119 * MIB);
        stage_configure(stage, "a", "Migration.LinkSpeed=0");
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
