/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What emptying a host promises, and how the host counts what it saved. */

#include <math.h>

#include "tests/fleet/store.h"
#include "tests/unit/last-decision.h"
#include "tests/unit/scenario.h"

/* The sums decay over months, and a move takes a moment. */
#define TOLERANCE_HOURS 0.05

/* Returns once host a has been emptied of "web-1" and "web-2". */
static TestFleet *emptied_fleet(void) {
        TestFleet *fleet = scenario_new(3, "Policy.Goal=maintenance");

        scenario_start(fleet, "a", "web-1", 1, 1);
        scenario_start(fleet, "a", "web-2", 1, 1);
        scenario_start(fleet, "b", "db-1", 8, 1);
        scenario_start(fleet, "c", "db-2", 8, 1);
        scenario_set_cost(fleet, "db-1", "dear", HOURS(100), 0);
        scenario_set_cost(fleet, "db-2", "dear", HOURS(100), 0);
        scenario_run(fleet, HOURS(1));
        scenario_configure(fleet, NULL, "Policy.Goal=consolidate");
        for (unsigned i = 0; i < 600 && scenario_count(fleet, "a") > 0; i++)
                scenario_run(fleet, SECONDS(1));
        scenario_run(fleet, SECONDS(30));
        assert_int_equal(scenario_count(fleet, "a"), 0);
        return fleet;
}
#define EMPTIED_FLEET() _cleanup_(test_fleet_freep) TestFleet *fleet = emptied_fleet()

/* A reload brings a review about, and that counts the saving up to now. */
static PastSavings savings(TestFleet *fleet) {
        scenario_configure(fleet, "a", "Agent.Mode=act");
        return scenario_agent(fleet, "a")->status.savings;
}

static double saved_hours(TestFleet *fleet) {
        return savings(fleet).saved_seconds / 3600;
}

TEST(a_fleet_with_no_record_promises_the_benefit) {
        EMPTIED_FLEET();
        PastSavings past = savings(fleet);

        assert_true(past.benefit_seconds > 2 * 900);
        assert_near(past.promised_seconds, past.benefit_seconds, 1e-6);
}

TEST(the_saving_ends_with_the_last_of_the_moved_vms) {
        EMPTIED_FLEET();

        scenario_run(fleet, HOURS(2));
        scenario_end(fleet, "web-1");
        scenario_run(fleet, HOURS(1));
        assert_near(saved_hours(fleet), 3, TOLERANCE_HOURS);
        scenario_end(fleet, "web-2");
        scenario_run(fleet, HOURS(5));
        assert_near(saved_hours(fleet), 3, TOLERANCE_HOURS);
}

TEST(the_saving_ends_when_the_host_is_refilled) {
        EMPTIED_FLEET();

        scenario_run(fleet, HOURS(2));
        scenario_start(fleet, "a", "big", 16, 1);
        scenario_run(fleet, HOURS(1));
        scenario_end(fleet, "big");
        scenario_run(fleet, HOURS(5));
        assert_near(saved_hours(fleet), 2, TOLERANCE_HOURS);
}

TEST(an_open_promise_survives_a_restart) {
        EMPTIED_FLEET();

        scenario_run(fleet, HOURS(1));
        scenario_restart_agent(fleet, "a");
        scenario_run(fleet, HOURS(2));
        assert_near(saved_hours(fleet), 3, TOLERANCE_HOURS);
}

TEST(a_restart_brings_back_no_promise_that_has_ended) {
        EMPTIED_FLEET();

        scenario_run(fleet, HOURS(1));
        scenario_end(fleet, "web-1");
        scenario_end(fleet, "web-2");
        scenario_run(fleet, MINUTES(1));
        scenario_restart_agent(fleet, "a");
        scenario_run(fleet, HOURS(5));
        assert_near(saved_hours(fleet), 1, TOLERANCE_HOURS);
}

TEST(a_host_goes_on_saving_while_it_is_powered_off) {
        EMPTIED_FLEET();

        scenario_configure(
                fleet, NULL, "Power.Sleep=poweroff; Power.WakeMAC=00:00:5e:00:53:01; Power.SpareRoom=10%");
        scenario_run(fleet, HOURS(5));
        assert_false(scenario_host(fleet, "a")->powered);
        scenario_restart_agent(fleet, "a");
        assert_near(saved_hours(fleet), 5, TOLERANCE_HOURS);
}

TEST(after_a_quick_refill_the_whole_fleet_promises_less) {
        EMPTIED_FLEET();

        scenario_start(fleet, "a", "big", 16, 1);
        scenario_run(fleet, HOURS(1));

        /* Next to nothing was saved of a benefit that is well above the 4 h that are taken on trust. */
        assert_true(savings(fleet).benefit_seconds > 4 * 3600);
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                assert_true(promises_kept_share(host->agent) < 0.5);

        scenario_end(fleet, "big");
        scenario_configure(fleet, NULL, "Agent.Mode=advise");
        scenario_start(fleet, "a", "web-3", 1, 1);
        scenario_run(fleet, HOURS(12));

        const Decision *decision = last_decision(scenario_agent(fleet, "a"));
        assert_int_equal(decision->verdict, VERDICT_MOVE);
        assert_true(decision->promise_seconds > 0 &&
                    decision->promise_seconds < decision->benefit_seconds / 2);
}

TEST(a_damaged_record_of_savings_is_forgotten) {
        EMPTIED_FLEET();
        GHashTable *rows = test_store_rows(scenario_host(fleet, "a"), TABLE_CONSOLIDATION);

        ((ConsolidationRecord *) g_hash_table_lookup(rows, "memo"))->savings.saved_seconds = NAN;
        scenario_restart_agent(fleet, "a");
        scenario_run(fleet, HOURS(1));
        assert_near(saved_hours(fleet), 0, 0);
        assert_near(promises_kept_share(scenario_agent(fleet, "b")), 1, 1e-9);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_fleet_with_no_record_promises_the_benefit),
                cmocka_unit_test(the_saving_ends_with_the_last_of_the_moved_vms),
                cmocka_unit_test(the_saving_ends_when_the_host_is_refilled),
                cmocka_unit_test(an_open_promise_survives_a_restart),
                cmocka_unit_test(a_restart_brings_back_no_promise_that_has_ended),
                cmocka_unit_test(a_host_goes_on_saving_while_it_is_powered_off),
                cmocka_unit_test(after_a_quick_refill_the_whole_fleet_promises_less),
                cmocka_unit_test(a_damaged_record_of_savings_is_forgotten),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
