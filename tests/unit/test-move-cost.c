/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a move costs. MigrationCost= is 15 minutes, and an automatic move gets 0.5 GiB a second. */

#include "policy/fleet/forecast.h"
#include "tests/unit/scenario.h"

#define STILL "Policy.Goal=maintenance"

/* In multiples of MigrationCost=. A reload renews the forecast, and the second does so with the figures of
 * the first one's review. */
static double cost_of(TestFleet *fleet, const char *vm) {
        const Agent *agent = scenario_agent(fleet, "a");

        scenario_configure(fleet, "a", STILL);
        scenario_configure(fleet, "a", STILL);
        return forecast_cost_seconds(agent, agent_vm(agent, vm)) / 900;
}

TEST(a_large_vm_costs_little_more_than_a_small_one) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "small", 1, 1);
        scenario_start(fleet, "a", "large", 8, 31);
        scenario_run(fleet, MINUTES(5));

        /* The transfers take 2 s and 62 s, beside the 600 s that any move counts for. */
        assert_near(cost_of(fleet, "large") / cost_of(fleet, "small"), 662.0 / 602, 0.02);
        assert_near(cost_of(fleet, "large") + cost_of(fleet, "small"), 2, 1e-9);
}

TEST(a_long_copy_of_disks_is_dear) {
        SCENARIO(2, STILL "; VM db.CopyDisks=yes");

        for (char name[] = "web-0"; name[4] < '8'; name[4]++)
                scenario_start(fleet, "a", name, 1, 1);
        scenario_start(fleet, "a", "db", 1, 1);
        scenario_run(fleet, MINUTES(5));
        agent_vm(scenario_agent(fleet, "a"), "db")->copy_bytes = 900 * GIB;

        assert_near(cost_of(fleet, "db") / cost_of(fleet, "web-0"), (602.0 + 1800) / 602, 0.2);
}

TEST(a_slow_move_is_dearer_when_new_vms_keep_coming_to_closed_hosts) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "db", 1, 60);
        scenario_run(fleet, MINUTES(5));
        assert_near(cost_of(fleet, "db"), 1, 1e-9);

        /* One comes each minute, so two do during its transfer. */
        scenario_agent(fleet, "a")->status.closed_strays = (StrayArrivals){ 1e6, 60e6 };
        assert_near(cost_of(fleet, "db"), 3, 0.3);
}

TEST(no_figure_from_a_peer_makes_moves_free) {
        SCENARIO(2, STILL);
        _cleanup_record_ Summary *summary = record_new(&summary_schema);

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_run(fleet, MINUTES(5));
        *summary = (Summary){ 1000, HOST_OPEN, .n_vms = 1, .effort_seconds = 1e12 };
        scenario_step(fleet, "a", &(Event){ EVENT_MESSAGE, .peer = "b", .record = summary }, NULL);
        assert_near(cost_of(fleet, "web"), 0.4, 1e-9);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_large_vm_costs_little_more_than_a_small_one),
                cmocka_unit_test(a_long_copy_of_disks_is_dear),
                cmocka_unit_test(a_slow_move_is_dearer_when_new_vms_keep_coming_to_closed_hosts),
                cmocka_unit_test(no_figure_from_a_peer_makes_moves_free),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
