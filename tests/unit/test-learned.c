/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The safeguards around a learned model: whatever its weights, a model breaks no rule, and the agent stops
 * trusting a bad one.
 */

#include <float.h>
#include <stdio.h>

#include "base/alloc.h"
#include "policy/agent.h"
#include "tests/unit/last-decision.h"
#include "tests/unit/networks.h"
#include "tests/unit/scenario.h"

#define LEARNED "Policy.Policy=learned"
#define EAGER 1000
#define IDLE (-1000)

/* Gives all hosts the network, and releases the caller's reference. */
static void install(TestFleet *fleet, Network *network, const char *checksum) {
        network->checksum = xstrdup(checksum);
        LIST_FOREACH(TestHost, host, fleet->hosts) {
                _cleanup_record_ Settings *settings = record_copy(host->settings);

                record_assign(&settings->network, network);
                record_assign(&host->settings, settings);
        }
        record_unref(network);
        scenario_configure(fleet, NULL, "");
}

/* The rule empties c, which holds least. */
static void three_lasting_vms(TestFleet *fleet) {
        scenario_start(fleet, "a", "vm-a", 6, 24);
        scenario_start(fleet, "b", "vm-b", 4, 16);
        scenario_start(fleet, "c", "vm-c", 1, 4);
}

static const Decision *decision_on(const TestFleet *fleet, const char *host) {
        return last_decision(scenario_agent(fleet, host));
}

static void assert_rule_decides(const TestFleet *fleet, const char *words) {
        const Decision *decision = decision_on(fleet, "c");

        assert_int_equal(decision->verdict, VERDICT_MOVE);
        assert_int_equal(decision->policy, DECISION_POLICY_RULE);
        assert_contains(decision->model_detail, "The hand-made rule decides");
        assert_contains(decision->model_detail, words);
}

TEST(a_model_that_corrects_nothing_moves_as_the_rule_does) {
        SCENARIO(3, LEARNED "; Agent.Mode=advise");

        install(fleet, network_biased(0), "plain");
        three_lasting_vms(fleet);
        scenario_run(fleet, HOURS(1));
        assert_int_equal(decision_on(fleet, "c")->policy, DECISION_POLICY_LEARNED);
        assert_contains(decision_on(fleet, "c")->explanation, "The model prefers to empty this host");

        scenario_configure(fleet, NULL, "Agent.Mode=act");
        scenario_run(fleet, HOURS(1));
        assert_string_equal(scenario_where(fleet, "vm-c"), "a");
}

TEST(a_model_picks_the_target) {
        SCENARIO(3, LEARNED);
        Network *network = network_biased(0);

        network->weights[layer_offset(LAYER_TARGET_SCORE) + ACTION_UNITS + INPUT_TARGET_MEMORY_LEFT -
                         INPUT_TARGET_RULE] = 1000;
        install(fleet, network, "roomy");
        three_lasting_vms(fleet);
        scenario_run(fleet, HOURS(1));
        assert_string_equal(scenario_where(fleet, "vm-c"), "b");
}

TEST(a_shadow_is_recorded_and_not_followed) {
        SCENARIO(3, "Policy.Policy=shadow; Agent.Mode=advise");

        install(fleet, network_biased(EAGER), "eager");
        three_lasting_vms(fleet);
        scenario_run(fleet, HOURS(1));
        assert_string_equal(((Choice *) decision_on(fleet, "c")->choices->pdata[0])->shadow_target, "a");

        install(fleet, network_biased(IDLE), "idle");
        scenario_run(fleet, HOURS(1));
        assert_int_equal(decision_on(fleet, "c")->verdict, VERDICT_MOVE);
        assert_int_equal(decision_on(fleet, "c")->policy, DECISION_POLICY_RULE);
        assert_string_equal(decision_on(fleet, "c")->model_verdict, "wait");

        scenario_configure(fleet, NULL, "Agent.Mode=act");
        scenario_run(fleet, HOURS(1));
        assert_int_equal(scenario_count(fleet, "c"), 0);
}

TEST(no_weights_get_past_a_rule) {
        static const char *const rules[] = {
                "VM vm-*.Pin=yes",
                "VM vm-*.KeepApart=all",
                "Policy.MinBusyHosts=3",
                "Policy.Threshold=0%",
                "Rules.MoveWindows=Sun 01:00-02:00",
                "Rules.SpareHosts=2",
                "Agent.Mode=advise",
                "Policy.Goal=maintenance",
                "",
        };

        for (size_t i = 0; i < ELEMENTSOF(rules); i++)
                for (uint64_t seed = 0; seed < 4; seed++) {
                        SCENARIO(3, LEARNED);

                        scenario_configure(fleet, NULL, rules[i]);
                        install(fleet, seed > 0 ? network_random(seed, 10) : network_biased(EAGER), "bad");
                        three_lasting_vms(fleet);
                        scenario_run(fleet, HOURS(8));
                        assert_int_equal(fleet->moves, isempty(rules[i]));
                }
}

TEST(an_eager_model_keeps_to_the_cap_on_moves) {
        SCENARIO(3, LEARNED "; Rules.MaxMovesPerHour=1");

        install(fleet, network_biased(EAGER), "eager");
        scenario_start(fleet, "a", "vm-a", 8, 32);
        scenario_start(fleet, "b", "vm-b", 8, 32);
        scenario_start(fleet, "c", "one", 1, 1);
        scenario_start(fleet, "c", "two", 1, 1);
        scenario_run(fleet, MINUTES(59));
        assert_int_equal(fleet->moves, 1);
}

TEST(without_a_model_the_rule_decides) {
        SCENARIO(3, LEARNED "; Agent.Mode=advise");

        three_lasting_vms(fleet);
        scenario_run(fleet, HOURS(1));
        assert_rule_decides(fleet, "there is no model");
}

TEST(outside_its_range_the_model_gives_way_and_comes_back) {
        SCENARIO(3, LEARNED "; Agent.Mode=advise; Policy.MigrationCost=1min");
        Network *network = network_biased(IDLE);

        /* ln(900 s) / 8 */
        network->low[INPUT_FLEET_MIGRATION_COST] = network->high[INPUT_FLEET_MIGRATION_COST] = 0.85;
        install(fleet, network, "narrow");
        three_lasting_vms(fleet);
        scenario_run(fleet, HOURS(1));
        assert_rule_decides(fleet, "input migration-cost is 0.51");

        scenario_configure(fleet, NULL, "Policy.MigrationCost=15min");
        scenario_run(fleet, HOURS(1));
        assert_int_equal(decision_on(fleet, "c")->policy, DECISION_POLICY_LEARNED);
}

TEST(a_score_that_overflows_bars_the_model_until_there_is_another) {
        SCENARIO(3, LEARNED "; Agent.Mode=advise");
        Network *network = network_biased(DBL_MAX);

        network->weights[layer_offset(LAYER_EMPTY_SCORE) + ACTION_UNITS + INPUT_EMPTY_COST -
                         INPUT_EMPTY_RULE] = DBL_MAX;
        install(fleet, network, "huge");
        three_lasting_vms(fleet);
        scenario_run(fleet, HOURS(1));
        assert_rule_decides(fleet, "no finite number");

        install(fleet, network_biased(0), "plain");
        scenario_run(fleet, HOURS(1));
        assert_int_equal(decision_on(fleet, "c")->policy, DECISION_POLICY_LEARNED);
}

/* By waiting, a model may waste 24 times MigrationCost= of host time, which is six hours. */
TEST(a_model_that_never_moves_is_overruled) {
        SCENARIO(3, LEARNED);

        install(fleet, network_biased(IDLE), "idle");
        three_lasting_vms(fleet);
        scenario_run(fleet, HOURS(5));
        assert_int_equal(fleet->moves, 0);
        assert_contains(decision_on(fleet, "c")->explanation, "The model prefers to wait");
        scenario_run(fleet, HOURS(2));
        assert_int_equal(fleet->moves, 1);
}

/* Each job would have ended within ten minutes, and its move costs more than that. */
static unsigned moves_of_jobs(TestFleet *fleet, unsigned n_rounds) {
        unsigned before = fleet->moves;

        for (unsigned round = 0; round < n_rounds; round++) {
                char names[4][32];

                for (unsigned i = 0; i < ELEMENTSOF(names); i++) {
                        (void) snprintf(names[i], sizeof(names[i]), "job-%u", fleet->vms->len);
                        scenario_start_aged(fleet, "c", names[i], 1, 1, 0);
                }
                scenario_run(fleet, MINUTES(10));
                for (unsigned i = 0; i < ELEMENTSOF(names); i++)
                        scenario_end(fleet, names[i]);
                scenario_run(fleet, MINUTES(20));
        }
        return fleet->moves - before;
}

TEST(a_model_whose_moves_cost_more_than_they_save_is_barred_for_a_week) {
        SCENARIO(3, LEARNED "; Policy.RestartGrace=0; VM vm-*.Mechanisms=none");

        install(fleet, network_biased(EAGER), "eager");
        scenario_start(fleet, "a", "vm-a", 8, 32);
        scenario_start(fleet, "b", "vm-b", 8, 32);
        assert_true(moves_of_jobs(fleet, 40) >= 24);
        assert_contains(decision_on(fleet, "c")->model_detail, "more than they saved");

        scenario_restart_agent(fleet, "c");
        assert_int_equal(moves_of_jobs(fleet, 4), 0);
        scenario_run(fleet, HOURS(7 * 24));
        assert_true(moves_of_jobs(fleet, 1) > 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_model_that_corrects_nothing_moves_as_the_rule_does),
                cmocka_unit_test(a_model_picks_the_target),
                cmocka_unit_test(a_shadow_is_recorded_and_not_followed),
                cmocka_unit_test(no_weights_get_past_a_rule),
                cmocka_unit_test(an_eager_model_keeps_to_the_cap_on_moves),
                cmocka_unit_test(without_a_model_the_rule_decides),
                cmocka_unit_test(outside_its_range_the_model_gives_way_and_comes_back),
                cmocka_unit_test(a_score_that_overflows_bars_the_model_until_there_is_another),
                cmocka_unit_test(a_model_that_never_moves_is_overruled),
                cmocka_unit_test(a_model_whose_moves_cost_more_than_they_save_is_barred_for_a_week),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
