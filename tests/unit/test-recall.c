/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A VM's homes, and "undrain --recall" while hosts are drained in turn or at once. */

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/records/homes.h"
#include "tests/unit/drains.h"

static void drain_and_wait(TestFleet *fleet, const char *host) {
        drain(fleet, host, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(2));
        assert_int_equal(drain_state(fleet, host), DRAIN_DONE);
}

static void undrain_and_wait(TestFleet *fleet, const char *host, bool recall) {
        undrain(fleet, host, recall);
        scenario_run(fleet, MINUTES(2));
}

/* Returns a fleet in which a drain has moved "web" from a to b, and a is still in maintenance. */
static TestFleet *drained_to_b(size_t n_hosts) {
        TestFleet *fleet = scenario_new(n_hosts, STILL);

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_start(fleet, "b", "db", 1, 8);
        scenario_run(fleet, MINUTES(1));
        if (n_hosts > 2)
                drain_and_wait(fleet, "c");
        drain_and_wait(fleet, "a");
        if (n_hosts > 2)
                undrain_and_wait(fleet, "c", false);
        return fleet;
}

#define DRAINED_TO_B(n_hosts) _cleanup_(test_fleet_freep) TestFleet *fleet = drained_to_b(n_hosts)

TEST(a_vm_that_a_drain_brings_home_ends_there_whoever_recalls_first) {
        for (int a_first = 0; a_first <= 1; a_first++) {
                DRAINED_TO_B(2);

                undrain_and_wait(fleet, "a", false);
                drain_and_wait(fleet, "b");
                undrain_and_wait(fleet, a_first ? "a" : "b", true);
                assert_string_equal(scenario_where(fleet, "web"), a_first ? "a" : "b");
                undrain_and_wait(fleet, a_first ? "b" : "a", true);
                assert_string_equal(scenario_where(fleet, "web"), "a");
                assert_string_equal(scenario_where(fleet, "db"), "b");
        }
}

TEST(a_host_that_drains_by_a_deadline_sends_recalled_vms_home_at_once) {
        DRAINED_TO_B(3);

        drain(fleet, "b", (RequestOptions){ HOURS(4) });
        undrain_and_wait(fleet, "a", true);
        assert_string_equal(scenario_where(fleet, "web"), "a");
        assert_string_equal(scenario_where(fleet, "db"), "b");
}

TEST(a_recall_at_any_moment_of_the_next_hosts_drain_brings_the_vm_home_for_good) {
        for (size_t n_hosts = 2; n_hosts <= 3; n_hosts++)
                for (usec_t usec = 0; usec < SECONDS(12); usec += 500 * USEC_PER_MSEC) {
                        DRAINED_TO_B(n_hosts);

                        drain(fleet, "b", (RequestOptions){ 0 });
                        scenario_run(fleet, usec);
                        undrain_and_wait(fleet, "a", true);
                        assert_string_equal(scenario_where(fleet, "web"), "a");
                        undrain_and_wait(fleet, "b", true);
                        assert_string_equal(scenario_where(fleet, "web"), "a");
                        assert_string_equal(scenario_where(fleet, "db"), "b");
                }
}

TEST(a_drain_that_interrupts_a_recall_keeps_its_vms_owed) {
        DRAINED_TO_B(2);

        scenario_set_cost(fleet, "web", "backup", COST_HOLD, MINUTES(3));
        undrain_and_wait(fleet, "a", true);
        drain_and_wait(fleet, "a");

        /* The second drain has moved nothing. */
        _cleanup_record_ Drain *shown = drain_describe(scenario_agent(fleet, "a"), fleet->now_usec);
        assert_int_equal(list_length(shown->steps), 0);

        undrain_and_wait(fleet, "a", true);
        assert_string_equal(scenario_where(fleet, "web"), "a");
}

TEST(a_later_home_gets_the_vm_while_the_first_has_no_room) {
        DRAINED_TO_B(3);

        drain_and_wait(fleet, "b");
        scenario_start(fleet, "a", "filler", 1, 64);
        scenario_run(fleet, MINUTES(1));
        undrain_and_wait(fleet, "a", true);
        undrain_and_wait(fleet, "b", true);
        assert_string_equal(scenario_where(fleet, "web"), "b");

        scenario_end(fleet, "filler");
        scenario_run(fleet, MINUTES(5));
        assert_string_equal(scenario_where(fleet, "web"), "a");
}

TEST(the_operators_move_gives_a_vm_a_new_home) {
        DRAINED_TO_B(3);

        scenario_ask(fleet, "b", REQUEST_MOVE, "web", "c", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        drain_and_wait(fleet, "c");
        undrain_and_wait(fleet, "a", true);
        assert_string_equal(scenario_where(fleet, "web"), "b");
        undrain_and_wait(fleet, "c", true);
        assert_string_equal(scenario_where(fleet, "web"), "c");
}

static void shuffle(Random *random, const char **hosts, size_t count) {
        for (size_t i = count; i > 1; i--) {
                size_t j = random_u64(random) % i;
                const char *swapped = hosts[j];

                hosts[j] = hosts[i - 1];
                hosts[i - 1] = swapped;
        }
}

/* Each host is drained once and recalls once, with any overlap, and agents restart meanwhile. */
TEST(every_vm_ends_at_home_in_whatever_order_hosts_drain_and_recall) {
        for (uint64_t seed = 1; seed <= 40; seed++) {
                SCENARIO(4, STILL);
                const char *hosts[] = { "a", "b", "c", "d" };
                Random random = { seed };

                for (size_t i = 0; i < ELEMENTSOF(hosts); i++)
                        scenario_start(fleet, hosts[i], hosts[i], 1, 4);
                scenario_run(fleet, MINUTES(1));

                shuffle(&random, hosts, ELEMENTSOF(hosts));
                for (size_t i = 0; i < ELEMENTSOF(hosts); i++) {
                        drain(fleet, hosts[i], (RequestOptions){ 0 });
                        scenario_run(fleet, random_u64(&random) % SECONDS(30));
                        scenario_restart_agent(fleet, hosts[random_u64(&random) % ELEMENTSOF(hosts)]);
                        if (random_u64(&random) % 3 > 0)
                                undrain(fleet, hosts[i], random_u64(&random) % 2);
                }

                shuffle(&random, hosts, ELEMENTSOF(hosts));
                for (size_t i = 0; i < ELEMENTSOF(hosts); i++) {
                        undrain(fleet, hosts[i], true);
                        scenario_run(fleet, random_u64(&random) % SECONDS(30));
                }
                scenario_run(fleet, MINUTES(10));
                for (size_t i = 0; i < ELEMENTSOF(hosts); i++)
                        if (!streq(scenario_where(fleet, hosts[i]), hosts[i]))
                                fail_msg("seed %d: the VM of %s is on %s",
                                         (int) seed,
                                         hosts[i],
                                         scenario_where(fleet, hosts[i]));
        }
}

TEST(the_first_home_outlasts_drains_through_a_thousand_hosts_with_long_names) {
        SCENARIO(1, STILL);
        _cleanup_record_ VmAnnotations *annotations = record_new(&annotations_schema);

        for (int i = 0; i < 1000; i++) {
                _cleanup_free_ char *source = xasprintf("%0250d", i), *here = xasprintf("%0250d", i + 1);
                _cleanup_record_ VmAnnotations *sent = TAKE_PTR(annotations);

                annotations = annotations_unpack(scenario_agent(fleet, "a"), sent);
                homes_note_arrival(annotations, HOME_IS_SOURCE, source, here);

                g_auto(GStrv) homes = homes_list(annotations);
                assert_int_equal(g_ascii_strtoull(homes[0], NULL, 10), 0);
                assert_string_equal(annotations->home, source);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_vm_that_a_drain_brings_home_ends_there_whoever_recalls_first),
                cmocka_unit_test(a_host_that_drains_by_a_deadline_sends_recalled_vms_home_at_once),
                cmocka_unit_test(a_recall_at_any_moment_of_the_next_hosts_drain_brings_the_vm_home_for_good),
                cmocka_unit_test(a_drain_that_interrupts_a_recall_keeps_its_vms_owed),
                cmocka_unit_test(a_later_home_gets_the_vm_while_the_first_has_no_room),
                cmocka_unit_test(the_operators_move_gives_a_vm_a_new_home),
                cmocka_unit_test(every_vm_ends_at_home_in_whatever_order_hosts_drain_and_recall),
                cmocka_unit_test(the_first_home_outlasts_drains_through_a_thousand_hosts_with_long_names),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
